// Each method from operands to stored results. One that returns statuses may leave tasks open.
#pragma once

#include "derivatives/pull_back.h"
#include "riccati/definite_riccati.h"
#include "tasks/operands.h"

namespace safegap::SAFEGAP_ISA {

template <class T, int N, int M> T riccati_by_reduction(const Job& job, const Lanes<T::kLanes>& lanes) {
  Problem<T, N, M> problem = load_riccati<T, N, M>(job, lanes);
  return store_riccati(job, lanes, definite_riccati(parked(problem), limits_of(job)));
}

template <class T, int N, int M> T riccati_by_doubling(const Job& job, const Lanes<T::kLanes>& lanes) {
  Problem<T, N, M> problem = load_riccati<T, N, M>(job, lanes);
  return store_riccati(job, lanes, riccati(problem, limits_of(job)));
}

template <class T, int N> T lyapunov_by_squaring(const Job& job, const Lanes<T::kLanes>& lanes) {
  const Matrix<T, N> F = load<T, N, N>(job, 0, lanes), C = load<T, N, N>(job, 1, lanes);
  return store_lyapunov(job, lanes, lyapunov(job.discrete, F, C, limits_of(job)));
}

template <class T, int N, int M, int P> T game_at_level(const Job& job, const Lanes<T::kLanes>& lanes) {
  const Search<T, N, M, P> s = load_search<T, N, M, P>(job, lanes);
  const GameAnswer<T, N, M, P> answer = at_level<T, N>(s.game, s.request, nullptr, limits_of(job));
  store_game(job, lanes, answer);
  return answer.status;
}

template <class T, int N, int M, int P>
SAFEGAP_OUTLINE T game_after_search(const Job& job, const Lanes<T::kLanes>& lanes, const Search<T, N, M, P>& s) {
  const GameAnswer<T, N, M, P> answer = conclude(s, job.least, limits_of(job));
  store_game(job, lanes, answer);
  return answer.status;
}

// A search's state is small, so the game is set up again.
template <int M, int P, class T, int N>
SAFEGAP_OUTLINE T game_on_arrival(const Job& job, const Lanes<T::kLanes>& lanes, const Arrival<T, N>& arrival) {
  Search<T, N, M, P> s = load_search<T, N, M, P>(job, lanes);
  prove(arrival, s, limits_of(job));
  return game_after_search(job, lanes, s);
}

// Φ and C.
template <class T, int N> void stein_unchecked(const Job& job, const Lanes<T::kLanes>& lanes) {
  const Flags<T> all = Flags<T>::all(true);
  const Matrix<T, N> Phi = load<T, N, N>(job, 0, lanes), C = load<T, N, N>(job, 1, lanes);
  store(job, 0, lanes, balanced_stein(job.discrete, Phi, C, all, false), all);
}

// The matrix and the right-hand sides.
template <class T, int N, int M> void solve_unchecked(const Job& job, const Lanes<T::kLanes>& lanes) {
  store(job, 0, lanes, solve(load<T, N, N>(job, 0, lanes), load<T, N, M>(job, 1, lanes)), Flags<T>::all(true));
}

// B, R, X, K, Φ, which tasks are differentiable, the cotangents of X and K, and A.
template <class T, int N, int M> void pull_back(const Job& job, const Lanes<T::kLanes>& lanes) {
  const auto square = [&](int index) { return load<T, N, N>(job, index, lanes); };
  const auto wanted = [&](int index) { return job.out[index].rows > 0; };
  unsigned bits = 0;
  for (int lane = 0; lane < T::kLanes; ++lane)
    bits |= static_cast<const bool*>(job.in[5].data)[lanes.task[lane] * job.in[5].stride] << lane;
  const Flags<T> live = Flags<T>::of_bits(bits);
  const auto give = [&](int index, const auto& a) { store(job, index, lanes, a, live, 0.0); };

  const Matrix<T, N, M> B = load<T, N, M>(job, 0, lanes);
  const Matrix<T, M, N> K = load<T, M, N>(job, 3, lanes);
  // I + Φ would have lost the digits of a closed loop that is nearly zero.
  const Matrix<T, N> X = square(2), F = square(8) - B * K;
  const Adjoint<T, N, M> a(job.discrete, B, load_weight<T, M>(job, 1, lanes), X, square(4), F, square(6),
                           load<T, M, N>(job, 7, lanes), live);
  if (wanted(0)) give(0, X * a.push);
  if (wanted(1)) give(1, X * ((job.discrete ? times_t(F, a.P) : transposed(a.P)) - times_t(a.push, K)));
  if (wanted(2)) give(2, a.Lambda);
  if (!wanted(3) && !wanted(4)) return;
  const Matrix<T, M, N> spent = K * a.Lambda;
  if (wanted(3)) give(3, symmetric(times_t(spent - a.P, K)));
  if (wanted(4)) give(4, transposed(plus(a.P, -2.0, spent)));
}

}  // namespace safegap::SAFEGAP_ISA
