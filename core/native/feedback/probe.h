// Whether output feedback achieves the level t = 1/γ².
//
// Doyle, Glover, Khargonekar and Francis, IEEE TAC 34, 1989. As synthesis/feedback/probe.py.
#pragma once

#include "feedback/h2_start.h"

namespace safegap::SAFEGAP_ISA {

// The game's difference from its H₂ solution. `active` loses the lanes where w's cost is not concave.
template <class T, int N, int P>
SAFEGAP_OUTLINE Ascent<T, N> ascend_game(const Reduced<T, N, P>& game, T t, T tolerance, Flags<T>& active) {
  const LDL<T, P> concave(shifted(-t * game.direct, 1.0));
  const Matrix<T, P, N> worst = t * concave.solve(transposed(game.pull));
  const Watch<T, N> watch{tolerance, game.scale};
  active &= concave.definite;
  return ascend(game.F + game.B * worst, plus(game.G, -t, concave.inverse_between(transposed(game.B))),
                game.H + sym_times(game.pull, worst), active, &watch);
}

template <class T, int N> struct Played {
  Matrix<T, N> X;
  T strain;  // the trace of (I − tN)⁻¹, with N the weight of w there
  T decay, doubt;
  Flags<T> converged, fell;
};

template <class T, int N, int P>
SAFEGAP_OUTLINE Played<T, N> play(const Reduced<T, N, P>& game, T t, T tolerance, Flags<T> asked) {
  Flags<T> active = asked;
  const Ascent<T, N> end = ascend_game(game, t, tolerance, active);
  const Matrix<T, N, P> spared = solve(shifted(game.G * end.H, 1.0), game.B);
  const Matrix<T, P> margin = shifted(-t * (game.direct + sym_t_times(game.B, end.H * spared)), 1.0);
  const T dip = allowed_fall(tolerance, end.doubt);
  const Flags<T> holds = positive(margin) & positive(shifted(end.H, dip, game.scale + diagonal_magnitude(end.H)));
  const Flags<T> fell = (end.falls > 0.0) | (asked & !active) | (end.converged & !holds);
  return {game.X + end.H, trace(inverse(margin)), decay(end), end.doubt, end.converged, fell};
}

template <class T, int N> struct Probe {
  Matrix<T, N> X, Y;
  Matrix<T, 1, 5> report;  // 1 if feasible and −1 if refuted, the doubt, the tension and both decays
};

template <class T, int N, int P>
SAFEGAP_OUTLINE Probe<T, N> probe(const Reduced<T, N, P>& control, const Reduced<T, N, P>& filter, T t, T tolerance) {
  Played<T, N> x = play(control, t, tolerance, t >= 0.0), y = play(filter, t, tolerance, x.converged);
  const int n = x.X.rows();
  const Matrix<T, N> YX = t * (y.X * x.X), resolvent = inverse(shifted(T(-1.0) * YX, 1.0));
  const Matrix<T, N> Z = symmetric(resolvent * y.X);
  // Z ⪰ Y is the test. The others catch what a Y of poor condition would hide from it.
  const Flags<T> apart = positive(shifted(Z - y.X, T(kLoosest), filter.scale + diagonal_magnitude(Z))) &
                         (trace(resolvent) > n - 0.5) & (trace(YX) < n);
  const Flags<T> converged = x.converged & y.converged, fell = x.fell | y.fell, both = converged & !fell;
  const Flags<T> refuted = fell | (both & finite(Z) & !apart);
  const T tension = inner(resolvent, x.X) / size(control.scale) + inner(resolvent, y.X) / size(filter.scale) + x.strain + y.strain;

  Matrix<T, 1, 5> report;
  report[0] = select(both & apart, T(1.0), select(refuted, T(-1.0), T(0.0)));
  report[1] = x.doubt + y.doubt + select(both, doubt_of(t * overlap(x.X, y.X)), T(0.0));
  report[2] = select(converged, tension, T(kNaN));
  report[3] = x.decay, report[4] = y.decay;
  return {moved(x.X), moved(y.X), report};
}

}  // namespace safegap::SAFEGAP_ISA
