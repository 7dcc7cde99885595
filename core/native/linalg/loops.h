// Loops over the entries of matrices, for one thread or for a team.
//
// A team is a warp of a GPU. All of its threads run the same code on the same numbers, and its
// matrices are in memory that they share. They may all write the same value to an entry that nobody
// has read. Any other write goes through `put` or a `for_` loop, which wait for the whole team.
#pragma once

#include "linalg/pack.h"

namespace safegap::SAFEGAP_ISA {

// A dimension that is known only at run time.
constexpr int kAny = 0;

#define SAFEGAP_BODY(index) [&](int index) __attribute__((always_inline))
#define SAFEGAP_ENTRY(row, column) [&](int row, int column) __attribute__((always_inline))

// A loop that is unrolled where the dimension N is fixed, so that the entries can stay in registers.
template <int N, class F> SAFEGAP_INLINE void over(int begin, int end, F body) {
  if constexpr (N != kAny) {
    SAFEGAP_UNROLL for (int i = begin; i < end; ++i) body(i);
  } else {
    SAFEGAP_ROLLED for (int i = begin; i < end; ++i) body(i);
  }
}

#if defined(SAFEGAP_TEAM)
constexpr int kTeam = 32;
SAFEGAP_INLINE int member() { return threadIdx.x; }
SAFEGAP_INLINE void meet() { __syncwarp(); }

// The sum of the members' parts. All take it from the first, so that they agree even on a NaN's bits.
template <class T> SAFEGAP_INLINE T team_sum(T part) {
  const auto from = [&](int source) {
    struct {
      unsigned words[sizeof(T) / sizeof(unsigned)];
    } held = same_bits<decltype(held)>(part);
    for (unsigned& word : held.words) word = __shfl_sync(~0U, word, source);
    return same_bits<T>(held);
  };
  SAFEGAP_ROLLED for (int span = kTeam / 2; span > 0; span /= 2) part = part + from(member() ^ span);
  return from(0);
}
#else
constexpr int kTeam = 1;
SAFEGAP_INLINE int member() { return 0; }
SAFEGAP_INLINE void meet() {}
template <class T> SAFEGAP_INLINE T team_sum(T part) { return part; }
#endif

#if defined(SAFEGAP_THREAD)
constexpr bool kInRegisters = true;
#else
constexpr bool kInRegisters = false;
#endif

template <int N> constexpr bool kShared = kTeam > 1 && N == kAny;

template <class T, class U> SAFEGAP_INLINE void put(T& entry, U value) {
  meet();
  entry = value;
}

// Steps that may run in any order. None reads what another writes, makes a matrix or sets a variable.
// N must be kAny if any dimension of a matrix that they write is.
template <int N, class F> SAFEGAP_INLINE void for_each(int begin, int end, F body) {
  if constexpr (kShared<N>) {
    meet();
    SAFEGAP_ROLLED for (int i = begin + member(); i < end; i += kTeam) body(i);
    meet();
  } else {
    over<N>(begin, end, body);
  }
}

template <int R, int C, class F> SAFEGAP_INLINE void for_entries(int rows, int cols, F body) {
  if constexpr (kShared<R * C>) {
    for_each<kAny>(0, rows * cols, SAFEGAP_BODY(k) { body(unsigned(k) / cols, unsigned(k) % cols); });
  } else {
    over<R>(0, rows, SAFEGAP_BODY(i) { over<C>(0, cols, SAFEGAP_BODY(j) { body(i, j); }); });
  }
}

// On and above the diagonal.
template <int N, class F> SAFEGAP_INLINE void for_upper(int n, F body) {
  if constexpr (kShared<N>) {  // a long row and a short one make up a row of n + 1
    for_entries<N, N>((n + 1) / 2, n + 1, SAFEGAP_ENTRY(i, j) {
      const bool is_long = j > i;
      if (is_long || 2 * i + 1 < n) body(is_long ? i : n - 1 - i, is_long ? j - 1 : n - 1 - j);
    });
  } else {
    over<N>(0, n, SAFEGAP_BODY(i) { over<N>(i, n, SAFEGAP_BODY(j) { body(i, j); }); });
  }
}

}  // namespace safegap::SAFEGAP_ISA
