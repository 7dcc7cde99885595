// From a game's solution to a controller, and the proof that the controller as stored achieves γ.
#pragma once

#include "hinf/bounded_real.h"
#include "hinf/game.h"

namespace safegap::SAFEGAP_ISA {

// A bound on the error of a computed solution at one level.
template <class T, int N> struct Settled {
  ErrorBound<T, N> error;
  Flags<T> accurate;    // X is good enough to design from
  Flags<T> achievable;  // X + Y is positive, inside the margin, and satisfies the Riccati inequality

  template <int M, int P>
  SAFEGAP_OUTLINE Settled(const Game<T, N, M, P>& game, T mu, const Narrow<T>* sigma, const Matrix<T, N>& X,
                          const Saddle<T, N>& at, Flags<T> active, const Limits& limits)
      : error(error_bound(game.discrete(), at.Phi, &at.G, at.Delta, active)) {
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

// The controller as it will be stored.
template <class T, int N, int M, int P>
SAFEGAP_OUTLINE Design<T, N, M, P> design(const Game<T, N, M, P>& game, T mu, const Matrix<T, N>& X, const Saddle<T, N>& at,
                                          const Limits& limits) {
  const Problem<T, N, M>& p = game.plant;
  Design<T, N, M, P> made{X, game.steer * at.costate, filled<T, M, P>(p.R.rows(), game.D.cols(), 0.0)};
  if (game.full) {
    const Matrix<T, M, N> gain = made.K + game.L;
    made.X = outer_value(game, mu, X, p.Q), made.K = gain * p.A, made.Kw = as_stored(gain * game.D, limits);
  }
  made.K = as_stored(made.K, limits);
  return made;
}

// A multiple of X, a little over 1, is a storage function at a level that is a little higher again,
// with room to spare in every state that has a cost. A bound Y on X's error makes room in the others.
template <class T, int N, int M, int P>
SAFEGAP_OUTLINE Flags<T> stores(const Game<T, N, M, P>& game, T mu, const Matrix<T, N>& X, const Saddle<T, N>& at,
                                const Design<T, N, M, P>& made, const Matrix<T, N>* Y, const Limits& limits) {
  constexpr double kRoom = 16;  // the inequality's rounding is of the order of the equation's
  const double tolerance = limits.level;
  const T root = sqrt(mu / (1 + tolerance));
  Matrix<T, N> storage = (1 + tolerance / 2) * X;
  if (Y) storage = plus(storage, kRoom, *Y);
  add_identity(storage, T::kTiny);
  if (game.full)
    storage = outer_value(game, mu / (1 + 0.75 * tolerance), storage,
                          shifted((1 + tolerance / 4) * game.plant.Q, Y ? kRoom / 4 : 0.0, at.Delta));
  return dissipates(game.plant, root * game.D, made.K, root * made.Kw, storage);
}

// Where the design is proven to achieve its level. Where X is `trusted`, no bound on its error is
// sought unless the proof needs one.
template <class T, int N, int M, int P>
SAFEGAP_OUTLINE Flags<T> achieves(const Game<T, N, M, P>& game, T mu, const Matrix<T, N>& X, const Saddle<T, N>& at,
                                  const Design<T, N, M, P>& made, Flags<T> active, Flags<T> trusted, const Limits& limits,
                                  Matrix<T, N>* bound = nullptr) {
  const auto plainly = [&] { return stores<T, N>(game, mu, X, at, made, nullptr, limits); };
  Flags<T> proven = active & trusted;
  if (any(proven)) proven &= plainly();
  if (!any(active & !proven)) return proven;
  const Settled<T, N> settled(game, mu, nullptr, X, at, active & !proven, limits);
  if (bound) *bound = settled.error.Y;
  proven |= settled.accurate & stores(game, mu, X, at, made, &settled.error.Y, limits);
  if constexpr (T::kEps < 1e-20)
    if (any(settled.accurate & !proven))
      proven.raw = any(plainly()) || any(loop_achieves(game, sqrt(mu / (1 + limits.level)), made));
  return proven;
}

}  // namespace safegap::SAFEGAP_ISA
