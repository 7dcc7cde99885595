// Tests of symmetry and definiteness.
#pragma once

#include "linalg/matrix.h"

namespace safegap::SAFEGAP_ISA {

// Whether a symmetric matrix is positive definite: all pivots of its LDLᵀ form are positive.
// Higham, "Accuracy and Stability of Numerical Algorithms", section 10.1.
template <class T, int N> SAFEGAP_OUTLINE Flags<T> positive(Matrix<T, N> a) {
  const int n = a.rows();
  Flags<T> holds = Flags<T>::all(true);
  for (int k = 0; k < n; ++k) {
    holds &= (narrow(a(k, k)) > 0.0) & finite(narrow(a(k, k)));
    if (k + 1 == n) break;
    const T inverse = T(-1.0) / a(k, k);
    for (int i = k + 1; i < n; ++i) {
      const T multiplier = a(k, i) * inverse;
      SAFEGAP_APART for (int j = i; j < n; ++j)
        a(i, j) = fma(multiplier, a(k, j), a(i, j));
    }
  }
  return holds;
}

// Whether no eigenvalue is below −tolerance times the matrix's size.
template <class T, int N> Flags<T> semidefinite(const Matrix<T, N>& a, double tolerance) {
  return positive(shifted(a, T(fma(size(a), tolerance, T::kTiny))));
}

// ‖a − aᵀ‖/2‖a‖, in sums of magnitudes.
template <class T, int N> SAFEGAP_OUTLINE Narrow<T> asymmetry(const Matrix<T, N>& a) {
  Narrow<T> skew = 0.0;
  for (int i = 1; i < a.rows(); ++i)
    for (int j = 0; j < i; ++j) skew = skew + magnitude(a(i, j) - a(j, i));
  return any(skew > 0.0) ? select(skew > 0.0, skew / size(a), skew) : skew;
}

}  // namespace safegap::SAFEGAP_ISA
