// From a game's solution to a controller, and the proof that the controller as stored achieves γ.
#pragma once

#include "control/bounded_real.h"
#include "control/game.h"

namespace safegap::SAFEGAP_ISA {

// A computed solution at one level, with a bound on its error.
template <class T, int N> struct Settled {
  Saddle<T, N> at;
  ErrorBound<T, N> error;
  Flags<T> accurate;    // X is good enough to design from
  Flags<T> achievable;  // X + Y is positive, inside the margin, and satisfies the Riccati inequality

  template <int M, int P>
  SAFEGAP_OUTLINE Settled(const Game<T, N, M, P>& game, T mu, const Narrow<T>* sigma, const Matrix<T, N>& X,
                          Flags<T> active, const Limits& limits)
      : at(game, mu, sigma, X, true), error(error_bound(game.discrete(), at.Phi, &at.G, at.Delta, active)) {
    const Matrix<T, N> above = shifted(plus(X, 2.0, error.Y), T::kTiny);
    const Narrow<T> relative = narrow(trace(error.Y)) / (narrow(trace(X)) + T::kTiny);
    accurate = error.holds & (relative <= limits.level);
    achievable = accurate & positive(above) & game.within_margin(mu, sigma, above);
    // The promise rests on the witness and on the controller's own certificate. So the last tier,
    // which has no other to defer to, is content with a small first-order estimate.
    if (T::kEps < 1e-20) achievable = accurate = active & (relative <= __builtin_sqrt(limits.level));
  }
};

template <class T, int N, int M, int P> struct Design {
  Matrix<T, N> X;
  Matrix<T, M, N> K;
  Matrix<T, M, P> Kw;
  Flags<T> achieves;
};

// The value of the original game, from that of the inner one.
template <class T, int N, int M, int P>
SAFEGAP_OUTLINE Matrix<T, N> outer_value(const Game<T, N, M, P>& game, T mu, const Matrix<T, N>& Z, const Matrix<T, N>& Q) {
  const Matrix<T, N> ZA = Z * game.plant.A;
  const Matrix<T, P, N> pull = t_times(game.D, ZA);
  const Matrix<T, P, N> worst = solve(shifted(-mu * congruent(Z, game.D), 1.0), pull);
  return plus(Q + sym_t_times(game.plant.A, ZA), mu, sym_t_times(pull, worst));
}

// The closed loop's own bounded-real equation. It costs a solve, and needs no guess at a storage.
template <class T, int N, int M, int P>
SAFEGAP_OUTLINE Flags<T> loop_achieves(const Game<T, N, M, P>& game, T root, const Design<T, N, M, P>& design) {
  const Problem<T, N, M>& p = game.plant;
  const Matrix<T, M, P> Kw = root * design.Kw, spent = p.R * Kw;
  const Problem<T, N, P> loop{p.discrete, true, p.A - p.B * design.K, p.cost_of(design.K), root * game.D - p.B * Kw,
                              t_times(design.K, spent), sym_t_times(Kw, spent)};
  const Flags<T> steady = Flags<T>::all(stable(p.discrete, loop.E()));
  return BoundedReal<T, N, P>(loop, 1.0, steady).proven(steady);
}

// A multiple of X, a little over 1, is a storage function at a level that is a little higher again,
// with room to spare in every state that has a cost. The error bound makes room in the others.
template <class T, int N, int M, int P>
SAFEGAP_OUTLINE Design<T, N, M, P> design(const Game<T, N, M, P>& game, T mu, const Matrix<T, N>& X,
                                          const Settled<T, N>& settled, const Limits& limits) {
  constexpr double kRoom = 16;  // the inequality's rounding is of the order of the equation's
  const double tolerance = limits.level;
  const Problem<T, N, M>& p = game.plant;
  Design<T, N, M, P> made{X, game.steer * settled.at.costate, filled<T, M, P>(p.R.rows(), game.D.cols(), 0.0), {}};
  if (game.full) {
    const Matrix<T, M, N> gain = made.K + game.L;
    made.X = outer_value(game, mu, X, p.Q), made.K = gain * p.A, made.Kw = as_stored(gain * game.D, limits);
  }
  made.K = as_stored(made.K, limits);

  const T root = sqrt(mu / (1 + tolerance));
  const auto proven = [&](double room) {
    Matrix<T, N> storage = shifted(plus((1 + tolerance / 2) * X, room, settled.error.Y), T::kTiny);
    if (game.full)
      storage = outer_value(game, mu / (1 + 0.75 * tolerance), storage,
                            shifted((1 + tolerance / 4) * p.Q, room / 4, settled.at.Delta));
    return settled.accurate & dissipates(p, root * game.D, made.K, root * made.Kw, storage);
  };
  made.achieves = proven(kRoom);
  if constexpr (T::kEps < 1e-20)
    if (any(settled.accurate & !made.achieves)) made.achieves.raw = any(proven(0)) || any(loop_achieves(game, root, made));
  return made;
}

}  // namespace safegap::SAFEGAP_ISA
