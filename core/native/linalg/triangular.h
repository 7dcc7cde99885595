// Forward and back substitution, on several columns at once.
//
// The factors of L U are kept in one matrix: minus L's entries below the diagonal, the inverses of
// U's pivots on it, and U's other entries above it.
#pragma once

#include "linalg/product.h"

namespace safegap::SAFEGAP_ISA {

enum Sweep { kForward, kBothWays };

// row += multiplier · pivot, from column `begin` on.
template <class T>
SAFEGAP_INLINE void add_multiple(T* __restrict row, T multiplier, const T* __restrict pivot, int begin, int end) {
  int j = begin;
  if constexpr (Run<T>::kLength > 1) {
    using V = typename Run<T>::Type;
    for (; j + Run<T>::kLength <= end; j += Run<T>::kLength)
      write_run(row + j, fma(repeated<V>(multiplier), read_run<V>(pivot + j), read_run<V>(row + j)));
  }
  for (; j < end; ++j) row[j] = fma(multiplier, pivot[j], row[j]);
}

// J runs V of the columns.
template <Sweep kSweep, class V, int J, class T, int N>
SAFEGAP_INLINE void substitute_runs(const Matrix<T, N>& factors, const T* __restrict right, T* __restrict x, int cols) {
  constexpr int kStep = sizeof(V) / sizeof(T);
  const int n = factors.rows();
  V sums[J];
  const auto gather = [&](T factor, int k) __attribute__((always_inline)) {
    const V left = repeated<V>(factor);
    over<J>(0, J, SAFEGAP_BODY(j) { sums[j] = fma(left, read_run<V>(x + k * cols + j * kStep), sums[j]); });
  };
  over<N>(0, n, SAFEGAP_BODY(i) {
    over<J>(0, J, SAFEGAP_BODY(j) { sums[j] = read_run<V>(right + i * cols + j * kStep); });
    over<N>(0, i, SAFEGAP_BODY(k) { gather(factors(i, k), k); });
    over<J>(0, J, SAFEGAP_BODY(j) { write_run(x + i * cols + j * kStep, sums[j]); });
  });
  if constexpr (kSweep == kBothWays)
    over<N>(1, n + 1, SAFEGAP_BODY(from_end) {
      const int i = n - from_end;
      over<J>(0, J, SAFEGAP_BODY(j) { sums[j] = read_run<V>(x + i * cols + j * kStep); });
      over<N>(1, from_end, SAFEGAP_BODY(k) { gather(-factors(i, n - k), n - k); });
      const V inverse = repeated<V>(factors(i, i));
      over<J>(0, J, SAFEGAP_BODY(j) { write_run(x + i * cols + j * kStep, sums[j] * inverse); });
    });
}

// A last run that would overhang is moved back, and repeats some columns.
template <Sweep kSweep, class V, class T, int N>
SAFEGAP_PRIMITIVE void substitute_columns(const Matrix<T, N>& factors, const T* right, T* x, int cols) {
  constexpr int kStep = sizeof(V) / sizeof(T);
  int j = 0;
  const auto take = [&](auto runs) {
    for (; j + runs.value * kStep <= cols; j += runs.value * kStep)
      substitute_runs<kSweep, V, runs.value>(factors, right + j, x + j, cols);
  };
  if constexpr (kPlain<T>) {
    if (cols != 8 * kStep) take(Size<6>());
    take(Size<4>()), take(Size<3>());
  }
  take(Size<2>());
  for (; j < cols; j += kStep) {
    const int start = j + kStep <= cols ? j : cols - kStep;
    substitute_runs<kSweep, V, 1>(factors, right + start, x + start, cols);
  }
}

// L⁻¹ right, or U⁻¹L⁻¹ right.
template <Sweep kSweep, class T, int N, int C>
SAFEGAP_INLINE Matrix<T, N, C> substitute(const Matrix<T, N>& factors, const Matrix<T, N, C>& right) {
  Matrix<T, N, C> x(right.rows(), right.cols());
  if constexpr (N * C != 0) {
    substitute_runs<kSweep, T, C>(factors, right.data, x.data, C);
  } else if constexpr (kTeam > 1) {
    for_each<kAny>(0, x.cols(), SAFEGAP_BODY(j) { substitute_runs<kSweep, T, 1>(factors, right.data + j, x.data + j, x.cols()); });
  } else if (Run<T>::kLength > 1 && x.cols() >= Run<T>::kLength) {
    substitute_columns<kSweep, typename Run<T>::Type>(factors, right.data, x.data, x.cols());
  } else {
    substitute_columns<kSweep, T>(factors, right.data, x.data, x.cols());
  }
  return x;
}

}  // namespace safegap::SAFEGAP_ISA
