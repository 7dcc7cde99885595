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
  SAFEGAP_OUTLINE explicit LU(const Matrix<T, N>& matrix) : factors_(matrix), source_(matrix.rows(), 1) {
    Matrix<T, N>& a = factors_;
    const int n = a.rows();
    for (int k = 0; k < n; ++k) {
      Narrow<T> largest = 0.0;
      for (int i = k + 1; i < n; ++i) largest = max(largest, magnitude(a(i, k)));
      source_[k] = k;
      const Flags<T> weak = magnitude(a(k, k)) < kPivotThreshold * largest;
      if (k + 1 < n && any(weak)) choose_pivot(k, weak, largest);
      const T inverse = a(k, k) = T(1.0) / a(k, k);
      for (int i = k + 1; i < n; ++i) {
        const T multiplier = a(i, k) = -(a(i, k) * inverse);
        add_multiple(&a(i, 0), multiplier, &a(k, 0), k + 1, n);
      }
    }
  }

  template <int C> SAFEGAP_OUTLINE Matrix<T, N, C> solve(const Matrix<T, N, C>& right) const {
    Matrix<T, N, C> ordered;
    if (exchanged_) {
      ordered = right;
      for (int k = 0; k + 1 < right.rows(); ++k) exchange(ordered, k);
    }
    return substitute<kBothWays>(factors_, exchanged_ ? ordered : right);
  }

  Matrix<T, N> inverse() const { return solve(identity<T, N>(factors_.rows())); }

 private:
  SAFEGAP_OUTLINE void choose_pivot(int k, Flags<T> weak, Narrow<T> largest) {
    for (int i = k + 1; i < factors_.rows(); ++i)
      source_[k] = select(weak & (magnitude(factors_(i, k)) == largest), Narrow<T>(i), source_[k]);
    exchange(factors_, k);
    exchanged_ = true;
  }

  template <int C> SAFEGAP_INLINE void exchange(Matrix<T, N, C>& a, int k) const {
    if (!any(source_[k] > k)) return;
    for (int i = k + 1; i < a.rows(); ++i) {
      const Flags<T> here = source_[k] == i;
      if (!any(here)) continue;
      for (int j = 0; j < a.cols(); ++j) {
        const T upper = a(k, j), lower = a(i, j);
        a(k, j) = select(here, lower, upper), a(i, j) = select(here, upper, lower);
      }
    }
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
