// The form L D Lᴴ of a Hermitian matrix, without pivoting.
//
// It is stable for a definite matrix, and its pivots tell whether the matrix is one. Higham,
// "Accuracy and Stability of Numerical Algorithms", section 10.1.
#pragma once

#include "linalg/triangular.h"

namespace safegap::SAFEGAP_ISA {

// Turn the upper triangle into factors, in place, and return where all pivots are positive.
template <class T, int N> SAFEGAP_INLINE Flags<T> eliminate(Matrix<T, N>& a) {
  const int n = a.rows();
  Flags<T> definite = Flags<T>::all(true);
  over<N>(0, n, SAFEGAP_BODY(k) {
    const auto inverse = 1.0 / real(a(k, k));
    definite &= (narrow(inverse) > 0.0) & (narrow(inverse) < kInfinity);
    put(a(k, k), inverse);
    for_each<N>(k + 1, n, SAFEGAP_BODY(i) {
      const T multiplier = a(i, k) = conj(a(k, i)) * -inverse;
      if constexpr (N == kAny) add_multiple(&a(i, 0), multiplier, &a(k, 0), i, n);
      else over<N>(i, n, SAFEGAP_BODY(j) { a(i, j) = fma(multiplier, a(k, j), a(i, j)); });
    });
  });
  return definite;
}

template <class T, int N> struct LDL {
  Matrix<T, N> factors;
  Flags<T> definite;

  SAFEGAP_PRIMITIVE explicit LDL(const Matrix<T, N>& matrix) : factors(matrix), definite(eliminate(factors)) {}

  template <int C> SAFEGAP_PRIMITIVE Matrix<T, N, C> solve(const Matrix<T, N, C>& right) const {
    return substitute<kBothWays>(factors, right);
  }

  // bᵀ matrix⁻¹ b, of real matrices. It is exactly symmetric.
  template <int C> SAFEGAP_PRIMITIVE Matrix<T, C> inverse_between(const Matrix<T, N, C>& b) const {
    const Matrix<T, N, C> reduced = substitute<kForward>(factors, b);
    Matrix<T, N, C> divided(b.rows(), b.cols());
    for_entries<N, C>(b.rows(), b.cols(), SAFEGAP_ENTRY(i, j) { divided(i, j) = reduced(i, j) * factors(i, i); });
    return inline_product<C, C, kFlipped, kAsIs, true>(reduced, divided);
  }

  Matrix<T, N> inverse() const { return inverse_between(identity<T, N>(factors.rows())); }
};

}  // namespace safegap::SAFEGAP_ISA
