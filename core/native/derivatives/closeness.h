// The gradient of the closeness φ, which the least γ keeps constant. `least_tangents.py` derives φ, and
// leaves to JAX the reverse pass that is written out here.
#pragma once

#include "derivatives/linearised_game.h"

namespace safegap::SAFEGAP_ISA {

// φ = 4 tr(energy · gramian) + tr(margin⁻¹ growth), as a function of the whitened game and of 1/γ.
template <int P, class T, int N, int K>
SAFEGAP_OUTLINE Pulled<T, N, K> closeness_gradient(const LinearisedGame<T, N, K>& at, Flags<T> active) {
  const int n = at.X.rows(), m = at.controls, p = at.U.cols() - m;
  const Matrix<T, N, P> exposure = part<N, P>(at.U, 0, m, n, p);
  const Matrix<T, P, N> worst = part<P, N>(at.gains, m, 0, p, n);
  const Matrix<T, K, N> response = solve(at.weight, transposed(at.U));
  const Matrix<T, N> energy = at.sum(sym_t_times(worst, worst), active);
  const Matrix<T, N> gramian = at.sum(-1.0 * (at.U * response), active, true);

  const Matrix<T, P> used = congruent(at.X, exposure), growth = congruent(energy, exposure) + used;
  const Matrix<T, P> spare = shifted(-1.0 * used, 1.0), floored = shifted(used, kDouble.root_eps * trace(used));
  const Matrix<T, P> growth_bar = symmetric(inverse(spare * floored));
  const Matrix<T, P> margin_bar = -1.0 * congruent(growth, growth_bar);
  const Matrix<T, P> used_bar = shifted(growth_bar + symmetric((spare - floored) * margin_bar),
                                        kDouble.root_eps * inner(spare, margin_bar));
  const Matrix<T, N, P> by_used = exposure * used_bar, by_growth = exposure * growth_bar;

  const Matrix<T, N> effort_bar = at.sum(plus(times_t(by_growth, exposure), 4.0, gramian), active, true);
  const Matrix<T, N> feedback_bar = -4.0 * at.sum(energy, active);
  const Matrix<T, N> loop_bar = 2.0 * (energy * (at.F * effort_bar) - feedback_bar * (at.F * gramian));
  const Matrix<T, N, K> by_feedback = times_t(feedback_bar, response);
  const Matrix<T, K> weight_bar = -1.0 * sym_times(response, by_feedback);
  const Matrix<T, N, K> by_weight = at.U * weight_bar;

  Matrix<T, K, N> gains_bar = -1.0 * t_times(at.U, loop_bar);
  add_part(gains_bar, m, 0, 2.0 * (worst * effort_bar));
  GameTerms<T, N, K> bar = at.adjoint({times_t(by_used, exposure) + times_t(by_weight, at.U), gains_bar}, active);
  bar.A = bar.A + loop_bar, bar.cost = bar.cost + weight_bar;
  bar.inputs = plus(bar.inputs - times_t(loop_bar, at.gains), 2.0, by_feedback + at.X * by_weight);
  add_part(bar.inputs, 0, m, 2.0 * (at.X * by_used + energy * by_growth));
  return at.unscaled(moved(bar));
}

}  // namespace safegap::SAFEGAP_ISA
