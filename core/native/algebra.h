// Products, linear solves and definiteness, lane by lane.
#pragma once

#include "lanes.h"

namespace safegap::SAFEGAP_ISA {
namespace {

enum Mode { kSet, kAdd, kSubtract };

template <class V> INLINE void combine(Mode mode, V& to, V value) {
  to = mode == kSet ? value : mode == kAdd ? to + value : to - value;
}

template <class V> struct Strided {
  const V* data;
  int64_t row_step, col_step;
};

// A tile of the product stays in registers: 2 by 5 needs 13 of the 16 that AVX2 has.
template <int Rows, int Cols, class V>
INLINE void multiply_tile(Mode mode, V* out, int width, Strided<V> a, Strided<V> b, int depth) {
  V sum[Rows][Cols] = {};
  for (int k = 0; k < depth; ++k, a.data += a.col_step, b.data += b.row_step) {
    V left[Rows];
    UNROLL for (int i = 0; i < Rows; ++i) left[i] = a.data[i * a.row_step];
    UNROLL for (int j = 0; j < Cols; ++j) {
      V right = b.data[j * b.col_step];
#ifdef __AVX2__
      asm("" : "+v"(right));  // or GCC loads it again for each row, and the loads are the limit
#endif
      UNROLL for (int i = 0; i < Rows; ++i) sum[i][j] += left[i] * right;
    }
  }
  UNROLL for (int i = 0; i < Rows; ++i)
    UNROLL for (int j = 0; j < Cols; ++j) combine(mode, out[i * width + j], sum[i][j]);
}

template <int Cols, class V>
void multiply_panel(Mode mode, V* out, int width, Strided<V> a, Strided<V> b, int rows, int depth) {
  for (; rows >= 2; rows -= 2, out += 2 * width, a.data += 2 * a.row_step)
    multiply_tile<2, Cols>(mode, out, width, a, b, depth);
  if (rows) multiply_tile<1, Cols>(mode, out, width, a, b, depth);
}

// Splits columns into the fewest panels of at most `most`, of nearly equal widths.
INLINE int panel_width(int remaining, int most) {
  if (remaining <= most) return remaining;
  return remaining < 2 * most ? (remaining + 1) / 2 : most;
}

template <class V>
void multiply_panels(Mode mode, bool lower, V* out, int rows, int cols, int depth, Strided<V> a,
                     Strided<V> b) {
  static constexpr decltype(&multiply_panel<1, V>) panels[] = {
      multiply_panel<1, V>, multiply_panel<2, V>, multiply_panel<3, V>, multiply_panel<4, V>,
      multiply_panel<5, V>};
  for (int j = 0, width; j < cols; j += width) {
    width = panel_width(cols - j, 5);
    const int top = lower ? j : 0;
    panels[width - 1](mode, out + top * cols + j, cols,
                      {a.data + top * a.row_step, a.row_step, a.col_step},
                      {b.data + j * b.col_step, b.row_step, b.col_step}, rows - top, depth);
  }
}

// out = a b, out += a b or out -= a b. Of a symmetric result, half is computed and mirrored.
template <Mode mode = kSet, bool symmetric = false, class V, class Rows, class Cols, class A, class B>
void multiply(Matrix<V, Rows, Cols> out, A a, B b) {
  if constexpr (kFixed<Rows> && kFixed<Cols> && kFixed<decltype(a.cols)>) {
    V* __restrict to = out.data;
    EACH(out, if (!symmetric || j <= i) {
      V sum = a(i, 0) * b(0, j);
      UNROLL for (int k = 1; k < decltype(a.cols)::value; ++k) sum += a(i, k) * b(k, j);
      combine(mode, to[i * out.cols + j], sum);
      if (symmetric) to[j * out.cols + i] = to[i * out.cols + j];
    });
  } else {
    multiply_panels<V>(mode, symmetric, out.data, out.rows, out.cols, a.cols,
                       {a.data, a.row_step(), a.col_step()}, {b.data, b.row_step(), b.col_step()});
    if (symmetric)
      for (int i = 1; i < out.rows; ++i)
        for (int j = 0; j < i; ++j) out(j, i) = out(i, j);
  }
}

template <Mode mode = kSet, class Out, class A, class B> void multiply_symmetric(Out out, A a, B b) {
  multiply<mode, true>(out, a, b);
}

template <class V, class A, class B> auto product(Arena<V>& arena, A a, B b) {
  const auto out = arena.matrix(a.rows, b.cols);
  multiply(out, a, b);
  return out;
}

template <class M> INLINE auto trace(M m) {
  auto sum = m(0, 0);
  for (int i = 1; i < m.rows; ++i) sum += m(i, i);
  return sum;
}

// The sum of f over the entries, in two chains because one would wait on each addition.
template <class V, class Rows, class Cols, class F> INLINE V total(Matrix<V, Rows, Cols> m, F f) {
  V even{}, odd{};
  const int size = m.rows * m.cols;
  _Pragma("GCC unroll 2") for (int e = 0; e + 1 < size; e += 2)
    even += f(m.data[e]), odd += f(m.data[e + 1]);
  if (size % 2) even += f(m.data[size - 1]);
  return even + odd;
}
template <class M> INLINE auto squared_norm(M m) { return total(m, [](auto x) { return x * x; }); }
template <class M> INLINE auto absolute_sum(M m) { return total(m, [](auto x) { return abs(x); }); }

template <class A, class B> INLINE auto inner(A a, B b) {
  decltype(+a(0, 0)) sum{};
  EACH(a, sum += a(i, j) * b(i, j));
  return sum;
}

// Replaces m by its symmetric part, and returns the relative size of what that removed.
template <class V, class Size> V symmetrize(Matrix<V, Size, Size> m) {
  V removed{};
  for (int i = 0; i < m.rows; ++i)
    for (int j = 0; j <= i; ++j) {
      const V half = (m(i, j) - m(j, i)) / 2;
      removed += abs(half);
      m(i, j) = m(j, i) = m(j, i) + half;
    }
  return 2 * removed / (absolute_sum(m) + Number<V>::tiny);
}

// Whether m + shift I is positive definite: its pivots are positive.
template <class V, class M> Mask<V> positive(Arena<V> arena, M m, V shift) {
  const auto w = arena.copy(m);
  Mask<V> ok = ~Mask<V>{};
  for (int k = 0; k < w.rows; ++k) {
    const V pivot = w(k, k) + shift, inverse = 1 / pivot;
    ok &= pivot > 0;
    for (int i = k + 1; i < w.rows; ++i) {
      const V factor = w(i, k) * inverse;
      for (int j = k + 1; j <= i; ++j) w(i, j) -= factor * w(j, k);
    }
  }
  return ok;
}

template <class V, class M> Mask<V> semidefinite(Arena<V> arena, M m) {
  return positive(arena, m, Number<V>::root_eps * absolute_sum(m) + Number<V>::tiny);
}

template <int Cols, class V, class Size>
void substitute_panel(Matrix<V, Size, Size> lu, V* x, int width) {
  V row[Cols];
  repeat(lu.rows, [&](int i) __attribute__((always_inline)) {
    UNROLL for (int j = 0; j < Cols; ++j) row[j] = x[i * width + j];
    for (int k = 0; k < i; ++k) {
      const V factor = lu(i, k);
      UNROLL for (int j = 0; j < Cols; ++j) row[j] -= factor * x[k * width + j];
    }
    UNROLL for (int j = 0; j < Cols; ++j) x[i * width + j] = row[j];
  });
  repeat(lu.rows, [&](int from_end) __attribute__((always_inline)) {
    const int i = lu.rows - 1 - from_end;
    UNROLL for (int j = 0; j < Cols; ++j) row[j] = x[i * width + j];
    for (int k = lu.rows - 1; k > i; --k) {
      const V factor = lu(i, k);
      UNROLL for (int j = 0; j < Cols; ++j) row[j] -= factor * x[k * width + j];
    }
    const V inverse = lu(i, i);
    UNROLL for (int j = 0; j < Cols; ++j) x[i * width + j] = row[j] * inverse;
  });
}

// LU in place, with the pivots' inverses on the diagonal. Rows are exchanged only for a pivot over
// twice as large, which bounds the growth and is rare enough for the branch to pay.
template <class V, class Size> class Factors {
 public:
  Factors(Arena<V>& arena, Matrix<V, Size, Size> m)
      : lu_(m), exchanges_(reinterpret_cast<Exchange*>(arena.matrix(m.rows, m.cols).data)) {
    const int size = m.rows;
    repeat(m.rows, [&](int k) __attribute__((always_inline)) {
      V bar = 2 * abs(m(k, k));
      for (int i = k + 1; i < m.rows; ++i) {
        const Mask<V> better = abs(m(i, k)) > bar;
        if (__builtin_expect(any(better), 0)) {
          exchange(m, exchanges_[count_++] = {better, k, i});
          bar = 2 * abs(m(k, k));
        }
      }
      const V inverse = m(k, k) = 1 / m(k, k);
      for (int i = k + 1; i < m.rows; ++i) {
        const V factor = m(i, k) *= inverse;
        _Pragma("GCC unroll 4") for (int j = k + 1; j < size; ++j) m(i, j) -= factor * m(k, j);
      }
    });
  }

  // Replaces x by m⁻¹ x.
  template <class Cols> void solve(Matrix<V, Size, Cols> x) const {
    for (int e = 0; e < count_; ++e) exchange(x, exchanges_[e]);
    if constexpr (kFixed<Cols>) {
      substitute_panel<Cols::value>(lu_, x.data, x.cols);
    } else {
      static constexpr decltype(&substitute_panel<1, V, Size>) panels[] = {
          substitute_panel<1, V, Size>, substitute_panel<2, V, Size>, substitute_panel<3, V, Size>,
          substitute_panel<4, V, Size>, substitute_panel<5, V, Size>, substitute_panel<6, V, Size>,
          substitute_panel<7, V, Size>, substitute_panel<8, V, Size>, substitute_panel<9, V, Size>,
          substitute_panel<10, V, Size>};
      for (int j = 0, width; j < x.cols; j += width) {
        width = panel_width(x.cols - j, 10);
        panels[width - 1](lu_, x.data + j, x.cols);
      }
    }
  }

  template <class M> auto solved(Arena<V>& arena, M right) const {
    const auto x = arena.copy(right);
    solve(x);
    return x;
  }

 private:
  struct __attribute__((may_alias)) Exchange {  // two vectors each, and fewer than n²/2 of them
    Mask<V> lanes;
    int first, second;
  };

  template <class M> static __attribute__((noinline)) void exchange(M m, const Exchange& e) {
    for (int j = 0; j < m.cols; ++j) {
      const V a = m(e.first, j), b = m(e.second, j);
      m(e.first, j) = e.lanes ? b : a;
      m(e.second, j) = e.lanes ? a : b;
    }
  }

  Matrix<V, Size, Size> lu_;
  Exchange* exchanges_;
  int count_ = 0;
};

}  // namespace
}  // namespace safegap::SAFEGAP_ISA
