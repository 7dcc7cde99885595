// Tests of symmetry and definiteness.
#pragma once

#include "linalg/ldl.h"

namespace safegap::SAFEGAP_ISA {

// Whether a symmetric matrix is positive definite.
template <class T, int N> SAFEGAP_PRIMITIVE Flags<T> positive(const Matrix<T, N>& a) {
  Matrix<T, N> factors = a;
  return eliminate(factors);
}

// Whether no eigenvalue is below −tolerance times the matrix's size.
template <class T, int N> Flags<T> semidefinite(const Matrix<T, N>& a, double tolerance) {
  return positive(shifted(a, T(fma(size(a), tolerance, T::kTiny))));
}

// ‖a − aᵀ‖/2‖a‖, in sums of magnitudes.
template <class T, int N> SAFEGAP_PRIMITIVE Narrow<T> asymmetry(const Matrix<T, N>& a) {
  Narrow<T> skew = 0.0;
  for (int i = 1; i < a.rows(); ++i)
    for (int j = 0; j < i; ++j) skew = skew + magnitude(a(i, j) - a(j, i));
  return any(skew > 0.0) ? select(skew > 0.0, skew / size(a), skew) : skew;
}

}  // namespace safegap::SAFEGAP_ISA
