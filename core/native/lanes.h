// Matrices whose entries are vectors, with one task in each lane.
//
// No operation mixes lanes, and a branch only skips work whose result no lane keeps. So a task's
// result does not depend on its neighbours. Everything has internal linkage: see job.h.
#pragma once

#include <cfloat>

#include "job.h"

#define INLINE inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

namespace safegap::SAFEGAP_ISA {
namespace {

typedef double Doubles __attribute__((vector_size(SAFEGAP_BYTES)));
typedef float Floats __attribute__((vector_size(SAFEGAP_BYTES)));

// The caps on doubling allow poles within about 30 rounding errors of the unit circle.
template <class V> struct Number;
template <> struct Number<Doubles> {
  using Type = double;
  static constexpr double eps = DBL_EPSILON, root_eps = 0x1p-26, tiny = DBL_MIN;
  static constexpr int doublings = 52;
};
template <> struct Number<Floats> {
  using Type = float;
  static constexpr float eps = FLT_EPSILON, root_eps = 3.4526698e-4f, tiny = FLT_MIN;
  static constexpr int doublings = 22;
};

template <class V> using Scalar = typename Number<V>::Type;
template <class V> using Mask = decltype(V{} < V{});
template <class V> constexpr int kLanes = sizeof(V) / sizeof(Scalar<V>);

template <class V> INLINE V splat(double x) { return static_cast<Scalar<V>>(x) - V{}; }
template <class V> INLINE V flag(Mask<V> mask) { return mask ? splat<V>(1) : V{}; }
template <class V> INLINE V abs(V x) { return (V)((Mask<V>)x & ~(Mask<V>)(-V{})); }
template <class V> INLINE V larger(V a, V b) { return a > b ? a : b; }

template <class V> INLINE V sqrt(V x) {
  UNROLL for (int lane = 0; lane < kLanes<V>; ++lane) {
    if constexpr (sizeof(x[0]) == 8) x[lane] = __builtin_sqrt(x[lane]);
    else x[lane] = __builtin_sqrtf(x[lane]);
  }
  return x;
}

template <class M> INLINE bool any(M mask) {
#if defined(__AVX2__) && SAFEGAP_BYTES == 32
  return __builtin_ia32_movmskps256((Floats)mask);
#else
  typedef int64_t Words __attribute__((vector_size(SAFEGAP_BYTES)));
  int64_t bits = 0;
  UNROLL for (int i = 0; i < SAFEGAP_BYTES / 8; ++i) bits |= ((Words)mask)[i];
  return bits;
#endif
}

// A size is an int, or Fixed<N> where the compiler should unroll.
template <int N> struct Fixed {
  static constexpr int value = N;
  constexpr operator int() const { return N; }
};
template <class Size> constexpr bool kFixed = false;
template <int N> constexpr bool kFixed<Fixed<N>> = true;

template <class V, class Rows, class Cols, bool Transposed = false> struct Matrix {
  V* data;
  Rows rows;
  Cols cols;

  INLINE int row_step() const { return Transposed ? 1 : int{cols}; }
  INLINE int col_step() const { return Transposed ? int{rows} : 1; }
  INLINE V& operator()(int i, int j) const { return data[i * row_step() + j * col_step()]; }
  INLINE Matrix<V, Cols, Rows, !Transposed> t() const { return {data, cols, rows}; }
};

template <class Size, class F> INLINE void repeat(Size count, F f) {
  if constexpr (kFixed<Size>) {
    UNROLL for (int i = 0; i < Size::value; ++i) f(i);
  } else {
    for (int i = 0; i < count; ++i) f(i);
  }
}

#define EACH(M, ...)                                              \
  repeat((M).rows, [&](int i) __attribute__((always_inline)) {    \
    repeat((M).cols, [&](int j) __attribute__((always_inline)) { __VA_ARGS__; }); \
  })

// Scratch memory. Passed by value, so that a function's matrices are freed when it returns.
template <class V> struct Arena {
  V* next;

  template <class Rows, class Cols> INLINE Matrix<V, Rows, Cols> matrix(Rows rows, Cols cols) {
    V* data = next;
    next += rows * cols;
    return {data, rows, cols};
  }
  template <class M> INLINE auto copy(M from) {
    auto to = matrix(from.rows, from.cols);
    EACH(to, to(i, j) = from(i, j));
    return to;
  }
};

// The tasks that share a vector. Spare lanes repeat the last task.
template <class V> struct Group {
  const Job& job;
  int64_t task[kLanes<V>];

  template <class Rows, class Cols> auto load(Arena<V>& arena, int input, Rows rows, Cols cols) const {
    const Stack& stack = job.in[input];
    const auto to = arena.matrix(rows, cols);
    const auto* from = static_cast<const Scalar<V>*>(stack.data);
    const int size = rows * cols;
    if (stack.stride == 0) {
      for (int e = 0; e < size; ++e) to.data[e] = from[e] - V{};
      return to;
    }
    const Scalar<V>* source[kLanes<V>];
    UNROLL for (int lane = 0; lane < kLanes<V>; ++lane) source[lane] = from + task[lane] * stack.stride;
    for (int e = 0; e < size; ++e) {
      V entry{};
      UNROLL for (int lane = 0; lane < kLanes<V>; ++lane) entry[lane] = source[lane][e];
      to.data[e] = entry;
    }
    return to;
  }

  auto load(Arena<V>& arena, int input) const {
    return load(arena, input, job.in[input].rows, job.in[input].cols);
  }

  void store(int output, const V* from, Mask<V> wanted = ~Mask<V>{}) const {
    const Stack& stack = job.out[output];
    const int size = stack.rows * stack.cols;
    for (int lane = 0; lane < kLanes<V>; ++lane) {
      if (!wanted[lane]) continue;
      auto* to = static_cast<Scalar<V>*>(stack.data) + task[lane] * stack.stride;
      _Pragma("GCC unroll 4") for (int e = 0; e < size; ++e) to[e] = from[e][lane];
    }
  }
};

}  // namespace
}  // namespace safegap::SAFEGAP_ISA
