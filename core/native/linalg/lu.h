// Gaussian elimination with threshold pivoting.
//
// Duff, Erisman and Reid, "Direct Methods for Sparse Matrices", section 5.4. An exchange in one
// lane costs all lanes a pass over both rows, so rows stay put while their pivot is large enough.
#pragma once

#include "linalg/product.h"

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
        T* __restrict row = &a(i, 0);
        const T* __restrict pivot = &a(k, 0);
        int j = k + 1;
        if constexpr (Run<T>::kLength > 1) {
          using V = typename Run<T>::Type;
          for (; j + Run<T>::kLength <= n; j += Run<T>::kLength)
            write_run(row + j, fma(repeated<V>(multiplier), read_run<V>(pivot + j), read_run<V>(row + j)));
        }
        for (; j < n; ++j) row[j] = fma(multiplier, pivot[j], row[j]);
      }
    }
  }

  template <int C> SAFEGAP_OUTLINE Matrix<T, N, C> solve(const Matrix<T, N, C>& right) const {
    Matrix<T, N, C> x(right.rows(), right.cols());
    if (exchanged_) {
      Matrix<T, N, C> ordered = right;
      for (int k = 0; k + 1 < x.rows(); ++k) exchange(ordered, k);
      substitute_all(ordered, x);
    } else {
      substitute_all(right, x);
    }
    return x;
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

  template <int C> SAFEGAP_INLINE void substitute_all(const Matrix<T, N, C>& right, Matrix<T, N, C>& x) const {
    if constexpr (N * C != 0) return substitute<T, C>(right.data, x.data, C);
    else {
      if constexpr (Run<T>::kLength > 1)
        if (x.cols() >= Run<T>::kLength) return columns<typename Run<T>::Type>(right.data, x.data, x.cols());
      columns<T>(right.data, x.data, x.cols());
    }
  }

  // A last run that would overhang is moved back, and repeats some columns.
  template <class V> SAFEGAP_OUTLINE void columns(const T* right, T* x, int cols) const {
    constexpr int kStep = sizeof(V) / sizeof(T);
    int j = 0;
    const auto take = [&](auto runs) {
      constexpr int kRuns = sizeof(*runs);
      for (; j + kRuns * kStep <= cols; j += kRuns * kStep) substitute<V, kRuns>(right + j, x + j, cols);
    };
    if constexpr (kPlain<T>) {
      if (cols != 8 * kStep) take(static_cast<char(*)[6]>(nullptr));
      take(static_cast<char(*)[4]>(nullptr));
      take(static_cast<char(*)[3]>(nullptr));
    }
    take(static_cast<char(*)[2]>(nullptr));
    for (; j < cols; j += kStep) {
      const int start = j + kStep <= cols ? j : cols - kStep;
      substitute<V, 1>(right + start, x + start, cols);
    }
  }

  template <class V, int J>
  SAFEGAP_INLINE void substitute(const T* __restrict right, T* __restrict x, int cols) const {
    constexpr int kStep = sizeof(V) / sizeof(T);
    const int n = factors_.rows();
    V sums[J];
    const auto gather = [&](T factor, int k) __attribute__((always_inline)) {
      const V left = repeated<V>(factor);
      SAFEGAP_UNROLL for (int j = 0; j < J; ++j) sums[j] = fma(left, read_run<V>(x + k * cols + j * kStep), sums[j]);
    };
    const auto forward = [&](int i) __attribute__((always_inline)) {
      SAFEGAP_UNROLL for (int j = 0; j < J; ++j) sums[j] = read_run<V>(right + i * cols + j * kStep);
      if constexpr (N != 0) {
        SAFEGAP_UNROLL for (int k = 0; k < i; ++k) gather(factors_(i, k), k);
      } else {
        for (int k = 0; k < i; ++k) gather(factors_(i, k), k);
      }
      SAFEGAP_UNROLL for (int j = 0; j < J; ++j) write_run(x + i * cols + j * kStep, sums[j]);
    };
    const auto backward = [&](int i) __attribute__((always_inline)) {
      SAFEGAP_UNROLL for (int j = 0; j < J; ++j) sums[j] = read_run<V>(x + i * cols + j * kStep);
      if constexpr (N != 0) {
        SAFEGAP_UNROLL for (int k = n - 1; k > i; --k) gather(-factors_(i, k), k);
      } else {
        for (int k = n - 1; k > i; --k) gather(-factors_(i, k), k);
      }
      const V inverse = repeated<V>(factors_(i, i));
      SAFEGAP_UNROLL for (int j = 0; j < J; ++j) write_run(x + i * cols + j * kStep, sums[j] * inverse);
    };
    if constexpr (N != 0) {
      SAFEGAP_UNROLL for (int i = 0; i < n; ++i) forward(i);
      SAFEGAP_UNROLL for (int i = n - 1; i >= 0; --i) backward(i);
    } else {
      for (int i = 0; i < n; ++i) forward(i);
      for (int i = n - 1; i >= 0; --i) backward(i);
    }
  }

  Matrix<T, N> factors_;         // minus the multipliers, the pivots' inverses, and U above them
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
