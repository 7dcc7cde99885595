// Proofs that a stable system's gain is below a level, by the bounded-real lemma.
//
// Zhou, Doyle and Glover, "Robust and Optimal Control", 1996, corollary 13.24 and theorem 21.12.
#pragma once

#include "control/problem.h"

namespace safegap::SAFEGAP_ISA {

// In the form of a Riccati equation. `system` has the disturbance as its input, and the cost ‖z‖².
template <class T, int N, int P> struct BoundedReal {
  Problem<T, N, P> problem;
  Sum<T, N> solution;
  Expansion<T, N, P> at;
  Matrix<T, N> G;
  Flags<T> feasible;  // as far as the arithmetic shows

  SAFEGAP_OUTLINE BoundedReal(const Problem<T, N, P>& system, Narrow<T> level, Flags<T> active)
      : problem(charged(system, level)),
        solution(doubling(system.discrete, problem.equation(), active & positive(-1.0 * problem.R), true)),
        at(problem, solution.X),
        G(at.G(problem)),
        feasible(solution.converged & positive(-1.0 * at.W_inverse)) {}

  // Whether a stabilizing solution exists, rounding and all. Then the gain is below the level.
  SAFEGAP_OUTLINE Flags<T> proven(Flags<T> active) const {
    const auto [Y, holds] = error_bound(problem.discrete, at.Phi, &G, at.Delta, active & feasible);
    if (!problem.discrete) return holds;
    return holds & positive(-1.0 * (problem.R + congruent(solution.X + Y, problem.B)));
  }

 private:
  static Problem<T, N, P> charged(Problem<T, N, P> system, Narrow<T> level) {
    add_identity(system.R, -T(level));
    return system;
  }
};

constexpr int joined(int a, int b) { return a && b ? a + b : kAny; }

// Copy `part` into `whole`, from column `first` on.
template <class T, int R, int C, int CP> SAFEGAP_INLINE void place(Matrix<T, R, C>& whole, int first, const Matrix<T, R, CP>& part) {
  for_entries<R, CP>(part.rows(), part.cols(), SAFEGAP_ENTRY(i, j) { whole(i, first + j) = part(i, j); });
}

// In the form of a matrix inequality, which needs no solve: under u = −Kx − Kw w, the storage
// function xᵀPx falls by more than ‖z‖² − ‖w‖². Then the loop is stable and its gain is below 1.
// The form is in x and w together, and its rounding is counted as in error.h.
template <class T, int N, int M, int P>
SAFEGAP_OUTLINE Flags<T> dissipates(const Problem<T, N, M>& plant, const Matrix<T, N, P>& D, const Matrix<T, M, N>& K,
                                    const Matrix<T, M, P>& Kw, const Matrix<T, N>& storage) {
  constexpr int J = joined(N, P);
  const int n = D.rows(), m = K.rows(), both = n + D.cols();
  Matrix<T, N, J> open(n, both);
  Matrix<T, M, J> gain(m, both);
  place(open, 0, plant.E()), place(open, n, D), place(gain, 0, K), place(gain, n, Kw);
  const Matrix<T, N, J> loop = open - plant.B * gain, ahead = storage * loop;

  Matrix<T, J> fall = congruent(-1.0 * plant.R, gain);
  if (plant.discrete) fall = fall - sym_t_times(loop, ahead);
  for_upper<J>(both, SAFEGAP_ENTRY(i, j) {
    if (j < n) fall(i, j) = fall(i, j) - (ahead(i, j) + ahead(j, i)) - plant.Q(i, j);
    else if (i < n) fall(i, j) = fall(i, j) - ahead(i, j);
  });
  auto scales = diagonal_magnitude(fall);
  for_each<J>(n, both, SAFEGAP_BODY(i) { fall(i, i) = fall(i, i) + 1.0, scales[i] = 1.0; });

  Doubt<T, J> doubt(scales);
  Vector<Narrow<T>, N> state(n, 1);
  for (int i = 0; i < n; ++i) state[i] = doubt.t[i];
  const auto used = spread(gain, doubt.t);
  const auto moved = spread_back(storage, spread(open, doubt.t) + spread(plant.B, used));
  const auto next = spread_back(storage, plant.discrete ? state + spread(loop, doubt.t) : state);
  const auto costs = moved + spread_back(plant.Q, state);
  auto terms = spread_back(open, next) + spread_back(gain, spread_back(plant.B, next) + spread_back(plant.R, used));
  for_each<J>(0, both, SAFEGAP_BODY(i) { terms[i] = terms[i] + (i < n ? costs[i] : doubt.t[i]); });
  doubt.add(plant.discrete ? terms + spread_back(loop, moved) : terms);
  const auto Delta = doubt.rounding_alone();
  for_each<J>(0, both, SAFEGAP_BODY(i) { fall(i, i) = fall(i, i) - T(Delta[i]); });
  return positive(storage) & eliminate(fall);
}

}  // namespace safegap::SAFEGAP_ISA
