// Whether the derivatives of a game's results keep their promise. hinf/cause.py is its counterpart.
#pragma once

#include "hinf/definite_search.h"

namespace safegap::SAFEGAP_ISA {

// Whether the derivative rule, which works in float64, can be trusted on this loop. Arithmetic in
// float64 has shown as much by passing the certificate.
template <class T, int N>
Flags<T> well_conditioned(Time discrete, const Saddle<T, N>& at, Flags<T> active, const Limits& limits) {
  if constexpr (T::kEps >= Real::kEps) return active;
  else return amplification(discrete, at.Phi, active) * Real::kEps <= limits.derivative;
}

// With full information the rule forms X from the inner game's, and terms of the size of A² cancel.
template <class T, int N, int M, int P> Flags<T> keeps_outer(const Game<T, N, M, P>& game, const Limits& limits) {
  constexpr double kRoundings = 1024;  // as measured on plants with large poles
  return game.full ? squares(game.plant.A) * (kRoundings * Real::kEps) < limits.derivative : Flags<T>::all(true);
}

// Of the plant, in one step. Above kSlowRate it counts as sampled slowly.
constexpr double kSlowRate = 1e-2;
template <class T, int N, int M, int P> Narrow<T> squared_rate(const Game<T, N, M, P>& game) {
  return game.discrete() ? squares(game.lqr.E) * (1.0 / game.D.rows()) : 0.0;
}

// Whether the margin's limit is clear of the circle's, as float64's search would see it. As sampling
// gets faster the two merge harmlessly, so the gap must be a `share` of the square of the plant's rate.
template <class T, int N, int M, int P> Flags<T> clear_of_fold(const Search<T, N, M, P>& s, double share) {
  return s.peak.value < s.bracket.estimate * (1.0 - fma(min(squared_rate(s.game), kSlowRate), share, 100 * kDouble.offset));
}

// At the limit, K's derivative is the difference of two terms that grow as the offset shrinks. Let X
// move by the share `rise` over the offset. The rule then misses by about rise², and by rise times the
// blur of the offset. Near both kinds of limit, the margin magnifies a rise.
template <class T, int N, int M, int P>
SAFEGAP_OUTLINE Flags<T> gain_settled(const Search<T, N, M, P>& s, const Matrix<T, N>& energy, Flags<T> circle,
                                      const Limits& limits) {
  using V = Narrow<T>;
  constexpr double kShare = 0.15;     // of the promise, since the error is only estimated
  constexpr double kMarginRise = 3;   // over the margin's least eigenvalue
  constexpr double kTroubled = 100;   // a search that misses its window has a loop that sensitive
  const Bracket<V>& b = s.bracket;
  const V miss = abs(b.feasible / b.estimate - (1 + limits.offset)) / limits.offset;
  const V blur = fma(max(miss - kWindow, V(0.0)), kTroubled, miss) + abs(1.0 - b.proven / b.estimate) / limits.offset;
  const double allowed = kShare * limits.derivative;
  const V most = 2 * allowed / (blur + sqrt(fma(blur, blur, 4 * allowed)));
  V rise = 0.0;
  if (any(circle)) {
    for (int i = 0; i < energy.rows(); ++i) rise = max(rise, magnitude(energy(i, i)) / magnitude(s.X(i, i)));
    rise = rise * (2 * limits.offset) / b.feasible;
  }
  const V magnified = s.game.discrete() ? rise * (0.02 / __builtin_sqrt(allowed)) : rise / most;
  const V room = select(circle, magnified, most * (1 / kMarginRise));
  const Flags<T> inside = s.game.within_margin(T(1.0) / T(b.feasible), s.bounded(), T(1.0 + room) * s.X);
  return select(circle, inside & (rise <= most), (!inside) & clear_of_fold(s, 1e-2));
}

}  // namespace safegap::SAFEGAP_ISA
