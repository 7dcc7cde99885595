// Gaussian elimination with threshold pivoting.
//
// Duff, Erisman and Reid, "Direct Methods for Sparse Matrices", section 5.4. An exchange in one
// lane costs all lanes a pass over both rows, so rows stay put while their pivot is large enough.
#pragma once

#include "linalg/triangular.h"

namespace safegap::SAFEGAP_ISA {

constexpr double kPivotThreshold = 0.25;  // no multiplier exceeds 4

template <class T, int N> class LU {
 public:
  SAFEGAP_PRIMITIVE explicit LU(const Matrix<T, N>& matrix) : factors_(matrix), source_(matrix.rows(), 1) {
    Matrix<T, N>& a = factors_;
    const int n = a.rows();
    over<N>(0, n, SAFEGAP_BODY(k) {
      Narrow<T> largest = 0.0;
      over<N>(k + 1, n, SAFEGAP_BODY(i) { largest = max(largest, magnitude(a(i, k))); });
      source_[k] = k;
      const Flags<T> weak = magnitude(a(k, k)) < kPivotThreshold * largest;
      if (k + 1 < n && any(weak)) choose_pivot(k, weak, largest);
      const T inverse = T(1.0) / a(k, k);
      put(a(k, k), inverse);
      for_each<N>(k + 1, n, SAFEGAP_BODY(i) {
        const T multiplier = a(i, k) = -(a(i, k) * inverse);
        add_multiple(&a(i, 0), multiplier, &a(k, 0), k + 1, n);
      });
    });
  }

  template <int C> SAFEGAP_PRIMITIVE Matrix<T, N, C> solve(const Matrix<T, N, C>& right) const {
    // In registers, a choice between two addresses would force both matrices into memory.
    Matrix<T, N, C> ordered;
    if (exchanged_ || kInRegisters) ordered = right;
    if (exchanged_) over<N>(0, right.rows() - 1, SAFEGAP_BODY(k) { exchange(ordered, k); });
    return substitute<kBothWays>(factors_, exchanged_ || kInRegisters ? ordered : right);
  }

  Matrix<T, N> inverse() const { return solve(identity<T, N>(factors_.rows())); }

 private:
  SAFEGAP_PRIMITIVE void choose_pivot(int k, Flags<T> weak, Narrow<T> largest) {
    Narrow<T> source = k;
    over<N>(k + 1, factors_.rows(), SAFEGAP_BODY(i) {
      source = select(weak & (magnitude(factors_(i, k)) == largest), Narrow<T>(i), source);
    });
    put(source_[k], source);
    exchange(factors_, k);
    exchanged_ = true;
  }

  template <int C> SAFEGAP_INLINE void exchange(Matrix<T, N, C>& a, int k) const {
    if (!any(source_[k] > k)) return;
    over<N>(k + 1, a.rows(), SAFEGAP_BODY(i) {
      const Flags<T> here = source_[k] == i;
      if (!kInRegisters && !any(here)) return;
      for_each<N * C>(0, a.cols(), SAFEGAP_BODY(j) {
        const T upper = a(k, j), lower = a(i, j);
        a(k, j) = select(here, lower, upper), a(i, j) = select(here, upper, lower);
      });
    });
  }

  Matrix<T, N> factors_;         // as triangular.h takes them
  Vector<Narrow<T>, N> source_;  // the row that was exchanged with each
  bool exchanged_ = false;
};

template <class T, int N, int C>
SAFEGAP_INLINE Matrix<T, N, C> solve(const Matrix<T, N>& matrix, const Matrix<T, N, C>& right) {
  return LU<T, N>(matrix).solve(right);
}
template <class T, int N> SAFEGAP_INLINE Matrix<T, N> inverse(const Matrix<T, N>& matrix) {
  return LU<T, N>(matrix).inverse();
}

}  // namespace safegap::SAFEGAP_ISA
