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

// Copy `part` into `whole`, with its corner at (i0, j0).
template <class T, int R, int C, int RP, int CP>
SAFEGAP_INLINE void place(Matrix<T, R, C>& whole, int i0, int j0, const Matrix<T, RP, CP>& part) {
  for (int i = 0; i < part.rows(); ++i)
    for (int j = 0; j < part.cols(); ++j) whole(i0 + i, j0 + j) = part(i, j);
}

// In the form of a matrix inequality, which needs no solve: under u = −Kx − Kw w, the storage
// function xᵀPx falls by more than ‖z‖² − ‖w‖². Then the loop is stable and its gain is below 1.
// The disturbance is treated as further states, whose cost is −I and which store nothing.
template <class T, int N, int M, int P>
SAFEGAP_OUTLINE Flags<T> dissipates(const Problem<T, N, M>& plant, const Matrix<T, N, P>& D, const Matrix<T, M, N>& K,
                                    const Matrix<T, M, P>& Kw, const Matrix<T, N>& storage) {
  constexpr int J = joined(N, P);
  const int n = D.rows(), m = K.rows(), both = n + D.cols();
  Problem<T, J, M> wide{plant.discrete, false, filled<T, J, J>(both, both, 0.0), -1.0 * identity<T, J>(both),
                        filled<T, J, M>(both, m, 0.0), {}, plant.R};
  Matrix<T, J> X = wide.A;
  Matrix<T, M, J> gain(m, both);
  place(wide.A, 0, 0, plant.A), place(wide.A, 0, n, D), place(wide.Q, 0, 0, plant.Q), place(wide.B, 0, 0, plant.B);
  place(X, 0, 0, storage), place(gain, 0, 0, K), place(gain, 0, n, Kw);

  const Matrix<T, J> Phi = wide.E() - wide.B * gain;
  const Matrix<T, J> fall = -1.0 * (drift(plant.discrete, Phi, X) + wide.cost_of(gain));
  auto scales = diagonal_magnitude(fall);
  for (int i = n; i < both; ++i) scales[i] = 1.0;
  Doubt<T, J> doubt(scales);
  wide.add_rounding(doubt, X, gain, Phi);
  return positive(storage) & positive(shifted(fall, -1.0, doubt.with(zeros_like(fall))));
}

}  // namespace safegap::SAFEGAP_ISA
