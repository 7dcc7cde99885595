// Moving tasks between XLA's buffers and the lanes of a vector.
#pragma once

#include "tasks/lanes.h"

namespace safegap::SAFEGAP_ISA {

// With a task in every lane, as loading needs. The first lane must be busy.
template <int W> Lanes<W> padded(Lanes<W> lanes) {
  for_bits(~lanes.busy & ((1U << W) - 1), [&](int lane) { lanes.task[lane] = lanes.task[0]; });
  return lanes;
}

// Lane i of the result is lane `picks[i]` of a, or of b if that is W or more.
template <class Raw, class Picks> SAFEGAP_INLINE Raw shuffled(Raw a, Raw b, Picks picks) {
#if defined(__clang__)
  constexpr int kWidth = sizeof a / sizeof a[0];
  Raw made;
  for (int i = 0; i < kWidth; ++i) made[i] = picks[i] < kWidth ? a[picks[i]] : b[picks[i] - kWidth];
  return made;
#else
  return __builtin_shuffle(a, b, picks);
#endif
}

// Exchange lanes with entries in a square of vectors, in log₂ W rounds of perfect shuffles.
template <class T> SAFEGAP_INLINE void exchange_axes(typename T::Raw (&square)[T::kLanes]) {
  constexpr int W = T::kLanes;
  typename Flags<T>::Raw low, high;
  SAFEGAP_UNROLL for (int i = 0; i < W; ++i) low[i] = i / 2 + i % 2 * W, high[i] = low[i] + W / 2;
  SAFEGAP_UNROLL for (int span = 1; span < W; span *= 2) {
    typename T::Raw next[W];
    SAFEGAP_UNROLL for (int i = 0; i < W / 2; ++i)
      next[2 * i] = shuffled(square[i], square[i + W / 2], low), next[2 * i + 1] = shuffled(square[i], square[i + W / 2], high);
    SAFEGAP_UNROLL for (int i = 0; i < W; ++i) square[i] = next[i];
  }
}

// Whether a matrix can move a square at a time. A last square that would overhang is moved back.
template <class S, class T, int R, int C> bool by_squares(const Stack& stack, const Matrix<T, R, C>& a) {
  return kSame<S, typename T::Scalar> && a.count() == stack.rows * stack.cols && a.count() >= T::kLanes;
}

template <class T, int R, int C, class S>
SAFEGAP_INLINE void gather(const S* data, const Stack& stack, const Lanes<T::kLanes>& lanes, Matrix<T, R, C>& a) {
  constexpr int W = T::kLanes;
  const int rows = stack.rows, cols = stack.cols;
  const S* from[W];
  for (int lane = 0; lane < W; ++lane) from[lane] = data + lanes.task[lane] * stack.stride;
  if constexpr (W > 1)
    if (stack.stride && by_squares<S>(stack, a)) {
      for (int next = 0; next < a.count(); next += W) {
        const int k = next + W <= a.count() ? next : a.count() - W;
        typename T::Raw square[W];
        SAFEGAP_UNROLL for (int lane = 0; lane < W; ++lane) {
          __builtin_memcpy(&square[lane], from[lane] + k, sizeof square[lane]);
          __builtin_prefetch(from[lane] + k + W * stack.stride);
        }
        exchange_axes<T>(square);
        SAFEGAP_UNROLL for (int i = 0; i < W; ++i) a[k + i].raw = square[i];
      }
      return;
    }
  for (int i = 0; i < rows; ++i)
    for (int j = 0; j < cols; ++j) {
      const int k = i * cols + j;
      if constexpr (T::kLanes > 1) {
        if (stack.stride) {
          typename T::Raw raw;
          SAFEGAP_UNROLL for (int lane = 0; lane < T::kLanes; ++lane) raw[lane] = from[lane][k];
          a(i, j) = T::of(raw);
          continue;
        }
      }
      a(i, j) = static_cast<double>(from[0][k]);
    }
}

// A matrix of fixed size that is larger is padded with zeros.
template <class T, int R, int C>
SAFEGAP_PRIMITIVE Matrix<T, R, C> load(const Job& job, int index, const Lanes<T::kLanes>& lanes) {
  const Stack& stack = job.in[index];
  Matrix<T, R, C> a(stack.rows, stack.cols);
  if (a.count() != stack.rows * stack.cols)
    for (int k = 0; k < a.count(); ++k) a[k] = 0.0;
  if (job.single) gather(static_cast<const float*>(stack.data), stack, lanes, a);
  else gather(static_cast<const double*>(stack.data), stack, lanes, a);
  return a;
}

template <class S, class T, int R, int C>
SAFEGAP_INLINE void scatter(const Stack& stack, const Lanes<T::kLanes>& lanes, const Matrix<T, R, C>& a, Flags<T> kept,
                            S otherwise) {
  constexpr int W = T::kLanes;
  const int rows = stack.rows, cols = stack.cols;
  if constexpr (W > 1)
    if (any(kept) && by_squares<S>(stack, a)) {
      for (int next = 0; next < a.count(); next += W) {
        const int k = next + W <= a.count() ? next : a.count() - W;
        typename T::Raw square[W];
        SAFEGAP_UNROLL for (int i = 0; i < W; ++i) square[i] = select(kept, a[k + i], T(otherwise)).raw;
        exchange_axes<T>(square);
        SAFEGAP_UNROLL for (int lane = 0; lane < W; ++lane)
          if (lanes.busy >> lane & 1)
            __builtin_memcpy(static_cast<S*>(stack.data) + lanes.task[lane] * stack.stride + k, &square[lane], sizeof square[lane]);
      }
      return;
    }
  for (int lane = 0; lane < T::kLanes; ++lane) {
    if (!(lanes.busy >> lane & 1)) continue;
    S* __restrict to = static_cast<S*>(stack.data) + lanes.task[lane] * stack.stride;
    if (!kept[lane]) {
      for (int k = 0; k < rows * cols; ++k) to[k] = otherwise;
    } else if (cols == a.cols() || rows == 1) {
      for (int k = 0; k < rows * cols; ++k) to[k] = static_cast<S>(a[k][lane]);
    } else {
      for (int i = 0; i < rows; ++i)
        for (int j = 0; j < cols; ++j) to[i * cols + j] = static_cast<S>(a(i, j)[lane]);
    }
  }
}

template <class T, int R, int C>
SAFEGAP_PRIMITIVE void store(const Job& job, int index, const Lanes<T::kLanes>& lanes, const Matrix<T, R, C>& a,
                           Flags<T> kept, double otherwise) {
  if (job.single) scatter<float>(job.out[index], lanes, a, kept, otherwise);
  else scatter<double>(job.out[index], lanes, a, kept, otherwise);
}

}  // namespace safegap::SAFEGAP_ISA
