// Matrix products, in blocks that stay in registers.
//
// With many lanes every entry is a vector. With one, a vector holds neighbouring columns instead.
// In a team each thread takes an entry. All sum over the inner index in order, and agree to the bit.
#pragma once

#include "linalg/matrix.h"

namespace safegap::SAFEGAP_ISA {

// How to read neighbouring entries of a row as one number. Only plain numbers can be.
template <class T> struct Run {
  static constexpr int kLength = 1;
  using Type = T;
};
template <class S> struct Run<Pack<S, 1>> {
  static constexpr int kLength = SAFEGAP_BYTES > sizeof(S) ? SAFEGAP_BYTES / sizeof(S) : 1;
  using Type = Pack<S, kLength>;
};

template <class V, class T> SAFEGAP_INLINE V read_run(const T* from) {
  if constexpr (kSame<V, T>) return *from;
  else {
    V run;
    __builtin_memcpy(&run.raw, from, sizeof run);
    return run;
  }
}
template <class V, class T> SAFEGAP_INLINE void write_run(T* to, V run) {
  if constexpr (kSame<V, T>) *to = run;
  else __builtin_memcpy(static_cast<void*>(to), &run.raw, sizeof run);
}
template <class V, class T> SAFEGAP_INLINE V repeated(T value) {
  if constexpr (kSame<V, T>) return value;
  else return V::of(value.raw - typename V::Raw{});
}

// The operands of c = a b. Entry (i, k) of a is at `i * a_row + k * a_inner`.
template <class T> struct Operands {
  const T *a, *b;
  T* c;
  int a_row, a_inner, depth, cols;
};

// An I by J block of runs V, whose corner is entry (i0, j0).
template <class V, int I, int J, class T> SAFEGAP_INLINE void block(const Operands<T>& p, int i0, int j0) {
  constexpr int kStep = sizeof(V) / sizeof(T);
  V sums[I][J];
  const T *a = p.a + i0 * p.a_row, *b = p.b + j0;
  SAFEGAP_UNROLL for (int i = 0; i < I; ++i) {
    const V left = repeated<V>(a[i * p.a_row]);
    SAFEGAP_UNROLL for (int j = 0; j < J; ++j) sums[i][j] = left * read_run<V>(b + j * kStep);
  }
  for (int k = 1; k < p.depth; ++k) {
    a += p.a_inner, b += p.cols;
    V right[J];
    SAFEGAP_UNROLL for (int j = 0; j < J; ++j) right[j] = read_run<V>(b + j * kStep);
    SAFEGAP_UNROLL for (int i = 0; i < I; ++i) {
      const V left = repeated<V>(a[i * p.a_row]);
      SAFEGAP_UNROLL for (int j = 0; j < J; ++j) sums[i][j] = fma(left, right[j], sums[i][j]);
    }
  }
  T* c = p.c + i0 * p.cols + j0;
  SAFEGAP_UNROLL for (int i = 0; i < I; ++i)
    SAFEGAP_UNROLL for (int j = 0; j < J; ++j) write_run(c + i * p.cols + j * kStep, sums[i][j]);
}

// Blocks fill about half of the registers. Wide and complex numbers take two each.
template <class T> constexpr bool kPlain = kSame<T, Narrow<T>>;
template <class T> constexpr int kBlockRows = kPlain<T> ? 4 : 2;
template <class T> constexpr int kBlockRuns = SAFEGAP_BYTES == 64 && kPlain<T> ? 4 : 2;

// I rows of the product, up to column `end`. A last run that would overhang is moved back.
template <class V, int I, class T> SAFEGAP_PRIMITIVE void strip(const Operands<T>& operands, int i0, int end) {
  constexpr int kStep = sizeof(V) / sizeof(T), kRuns = kBlockRuns<T>;
  const Operands<T> p = operands;
  int j = 0;
  const auto fits = [&](int runs) { return j + (runs - 1) * kStep < end && j + runs * kStep <= p.cols; };
  for (; fits(kRuns); j += kRuns * kStep) block<V, I, kRuns>(p, i0, j);
  if constexpr (kRuns > 2) {
    if (fits(3)) block<V, I, 3>(p, i0, j), j += 3 * kStep;
    if (fits(2)) block<V, I, 2>(p, i0, j), j += 2 * kStep;
  }
  for (; j < end; j += kStep) block<V, I, 1>(p, i0, j + kStep <= p.cols ? j : p.cols - kStep);
}

template <class V, class T> SAFEGAP_INLINE void strips(const Operands<T>& p, int rows, bool lower) {
  constexpr int kRows = kBlockRows<T>;
  int i = 0;
  for (; i + kRows <= rows; i += kRows) strip<V, kRows>(p, i, lower ? i + kRows : p.cols);
  if (i + 2 <= rows) strip<V, 2>(p, i, lower ? i + 2 : p.cols), i += 2;
  if (i < rows) strip<V, 1>(p, i, p.cols);
}

// With `lower`, entries above the diagonal may be left out.
template <class T> SAFEGAP_PRIMITIVE void multiply(const Operands<T>& p, int rows, bool lower) {
  if constexpr (Run<T>::kLength > 1)
    if (p.cols >= Run<T>::kLength) return strips<typename Run<T>::Type>(p, rows, lower);
  strips<T>(p, rows, lower);
}

// Entry (k, j) of b is at `k * b_inner + j * b_column`. A symmetric product is always mirrored.
template <class T>
SAFEGAP_PRIMITIVE void multiply_in_team(const Operands<T> p, int rows, int b_inner, int b_column, bool symmetric) {
  const auto entry = SAFEGAP_ENTRY(i, j) {
    const T *a = p.a + i * p.a_row, *b = p.b + j * b_column;
    T sum = *a * *b;
    for (int k = 1; k < p.depth; ++k) sum = fma(a[k * p.a_inner], b[k * b_inner], sum);
    if (symmetric) p.c[j * p.cols + i] = conj(sum);
    p.c[i * p.cols + j] = sum;
  };
  if (symmetric) for_upper<kAny>(rows, SAFEGAP_ENTRY(i, j) { entry(j, i); });
  else for_entries<kAny, kAny>(rows, p.cols, entry);
}

enum Side { kAsIs, kFlipped };

// op(a) op(b), where op may transpose. A product known to be symmetric is computed once per pair, and
// unless it is mirrored only its lower triangle is set.
template <int R, int C, Side kLeft, Side kRight, bool kSymmetric, bool kMirrored = kSymmetric, class T, int RA, int CA, int RB, int CB>
SAFEGAP_INLINE Matrix<T, R, C> inline_product(const Matrix<T, RA, CA>& a, const Matrix<T, RB, CB>& b) {
  forget();
  const int rows = kLeft ? a.cols() : a.rows(), depth = kLeft ? a.rows() : a.cols();
  const int cols = kRight ? b.rows() : b.cols();
  if constexpr (RA * CA * RB * CB != 0) {
    Matrix<T, R, C> c;
    T* __restrict out = c.data;
    const auto row = [&](int i) __attribute__((always_inline)) {
      T sums[C];
      SAFEGAP_UNROLL for (int k = 0; k < depth; ++k) {
        const T left = kLeft ? a(k, i) : a(i, k);
        SAFEGAP_UNROLL for (int j = 0; j < (kSymmetric ? i + 1 : C); ++j) {
          const T right = kRight ? b(j, k) : b(k, j);
          sums[j] = k ? fma(left, right, sums[j]) : left * right;
        }
      }
      SAFEGAP_UNROLL for (int j = 0; j < (kSymmetric ? i + 1 : C); ++j) {
        if constexpr (kMirrored) out[j * C + i] = conj(sums[j]);
        out[i * C + j] = sums[j];
      }
    };
    if constexpr (kPlain<T> || kSymmetric) {
      SAFEGAP_UNROLL for (int i = 0; i < R; ++i) row(i);
    } else {
      for (int i = 0; i < R; ++i) row(i);
    }
    return c;
  } else if constexpr (kTeam > 1) {
    Matrix<T, R, C> c(rows, cols);
    multiply_in_team<T>({a.data, b.data, c.data, kLeft ? 1 : depth, kLeft ? rows : 1, depth, cols}, rows,
                        kRight ? 1 : cols, kRight ? depth : 1, kSymmetric);
    return c;
  } else if constexpr (kRight) {
    return inline_product<R, C, kLeft, kAsIs, kSymmetric, kMirrored>(a, transposed(b));
  } else {
    Matrix<T, R, C> c(rows, cols);
    multiply<T>({a.data, b.data, c.data, kLeft ? 1 : depth, kLeft ? rows : 1, depth, cols}, rows, kSymmetric);
    if constexpr (kMirrored)
      for (int i = 1; i < rows; ++i)
        for (int j = 0; j < i; ++j) c(j, i) = conj(c(i, j));
    return c;
  }
}

template <int R, int C, Side kLeft, Side kRight, bool kSymmetric, class T, int RA, int CA, int RB, int CB>
SAFEGAP_PRIMITIVE Matrix<T, R, C> product(const Matrix<T, RA, CA>& a, const Matrix<T, RB, CB>& b) {
  return inline_product<R, C, kLeft, kRight, kSymmetric>(a, b);
}

template <class T, int R, int K, int C>
SAFEGAP_INLINE Matrix<T, R, C> operator*(const Matrix<T, R, K>& a, const Matrix<T, K, C>& b) {
  return product<R, C, kAsIs, kAsIs, false>(a, b);
}
// aᵀ b and a bᵀ, of real matrices.
template <class T, int R, int K, int C>
SAFEGAP_INLINE Matrix<T, R, C> t_times(const Matrix<T, K, R>& a, const Matrix<T, K, C>& b) {
  return product<R, C, kFlipped, kAsIs, false>(a, b);
}
template <class T, int R, int K, int C>
SAFEGAP_INLINE Matrix<T, R, C> times_t(const Matrix<T, R, K>& a, const Matrix<T, C, K>& b) {
  return product<R, C, kAsIs, kFlipped, false>(a, b);
}
// a b, aᵀ b and a bᵀ where the result is symmetric, or Hermitian.
template <class T, int N, int K>
SAFEGAP_INLINE Matrix<T, N> sym_times(const Matrix<T, N, K>& a, const Matrix<T, K, N>& b) {
  return product<N, N, kAsIs, kAsIs, true>(a, b);
}
template <class T, int N, int K>
SAFEGAP_INLINE Matrix<T, N> sym_t_times(const Matrix<T, K, N>& a, const Matrix<T, K, N>& b) {
  return product<N, N, kFlipped, kAsIs, true>(a, b);
}
template <class T, int N, int K>
SAFEGAP_INLINE Matrix<T, N> sym_times_t(const Matrix<T, N, K>& a, const Matrix<T, N, K>& b) {
  return product<N, N, kAsIs, kFlipped, true>(a, b);
}
// aᵀ x a, for a symmetric x.
template <class T, int N, int K>
SAFEGAP_INLINE Matrix<T, N> congruent(const Matrix<T, K>& x, const Matrix<T, K, N>& a) {
  return sym_t_times(a, x * a);
}

}  // namespace safegap::SAFEGAP_ISA
