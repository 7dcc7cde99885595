// `hinf`, in stages: set up, try a given level, search, and conclude. Each stage works on lanes in
// step, so that the CPU can regroup the tasks between them.
#pragma once

#include "hinf/design.h"
#include "hinf/smoothness.h"
#include "linalg/dominant.h"

namespace safegap::SAFEGAP_ISA {

// In the user's units. `portable.py` says what each is.
template <class T, int N, int M, int P> struct GameAnswer {
  using V = Narrow<T>;
  V gamma = kNaN, gamma_lower = kNaN, least = kNaN, status = kOpen;
  Flags<T> smooth_level{}, on_circle{};
  Flags<T> rough_gain{};  // though γ has a derivative, X and K have none that keeps the promise
  Matrix<T, N> X, Y, least_Y;
  Matrix<T, M, N> K;
  Matrix<T, M, P> Kw;
  Vector<V, N> sigma;
};

// The μ of a γ in the user's units.
template <class T, int N, int M, int P> T strength(const Game<T, N, M, P>& game, Narrow<T> gamma) {
  const T root = T(game.unit) / T(gamma);
  return root * root;
}

// Design at μ from the solution X there, and return where the design is proven.
template <class T, int N, int M, int P>
SAFEGAP_OUTLINE Flags<T> deliver(const Game<T, N, M, P>& game, T mu, const Matrix<T, N>& X, const Saddle<T, N>& at,
                                 Flags<T> active, Flags<T> trusted, const Limits& limits, GameAnswer<T, N, M, P>& answer,
                                 Matrix<T, N>* bound = nullptr) {
  const Design<T, N, M, P> made = design(game, mu, X, at, limits);
  answer.X = game.units.dual(made.X), answer.Y = game.units.dual(X);
  answer.K = scaled_columns(made.K, game.units.inverse), answer.Kw = T(game.unit) * made.Kw;
  return achieves(game, mu, X, at, made, active, trusted, limits, bound) & finite(answer.X);
}

// At the γ that was asked for. A lane that fails stays open.
template <class T, int N, int M, int P>
SAFEGAP_OUTLINE GameAnswer<T, N, M, P> at_level(const Game<T, N, M, P>& game, Narrow<T> gamma, const Matrix<T, N>* base,
                                                const Limits& limits) {
  using V = Narrow<T>;
  GameAnswer<T, N, M, P> answer;
  answer.status = game.status, answer.gamma = gamma, answer.gamma_lower = 0.0;
  const T mu = strength(game, gamma);
  const auto [X, solved] = solve_level(game, mu, nullptr, base, (game.status == V(kOpen)) & (gamma > 0.0));
  if (!any(solved)) return answer;
  const Saddle<T, N> at(game, mu, nullptr, X, true);
  Matrix<T, N> error;
  const Flags<T> ok = deliver(game, mu, X, at, solved, Flags<T>::all(false), limits, answer, &error);
  rule(answer.status, ok, kOk);
  answer.smooth_level = ok & well_conditioned(game.discrete(), at, ok, limits) & keeps_outer(game, limits);
  if (game.discrete()) {  // X only grows as γ falls, so the margin at any feasible level bounds the least
    const Matrix<T, P> reach = congruent(X - error, game.D);
    const Vector<T, P> v = leading_column(reach);
    answer.gamma_lower = game.unit * sqrt(max(V(0.0), narrow(inner(v, reach * v))));
  }
  return answer;
}

// After a search: for the least γ, or else to learn why a given γ failed.
template <class T, int N, int M, int P>
SAFEGAP_OUTLINE GameAnswer<T, N, M, P> conclude(const Search<T, N, M, P>& s, bool least, const Limits& limits) {
  using V = Narrow<T>;
  constexpr bool kLastTier = T::kEps < 1e-20;
  constexpr double kPoleWithin = 6;     // offsets: a margin's witness this near means that X has a pole
  constexpr double kIsolated = 2;       // squarings that a simple eigenvalue of the margin takes
  constexpr double kQuickGap = 1e-8;    // a wider gap between the bounds is worth a more precise tier
  const Game<T, N, M, P>& game = s.game;
  const Bracket<V>& b = s.bracket;
  const Time discrete = game.discrete();

  GameAnswer<T, N, M, P> answer;
  answer.status = game.status, answer.gamma_lower = game.unit * sqrt(b.proven);
  answer.least = game.unit * sqrt(b.feasible);
  answer.gamma = least ? answer.least * (1.0 + s.request) : s.request;
  const Flags<T> searched = b.rounds > 0.0;
  rule(answer.status, searched & (answer.gamma < answer.gamma_lower), kInfeasible);
  const double widest = kLastTier || s.X.rows() > 24 ? limits.level : 2 * limits.offset + kQuickGap;
  Flags<T> open = (answer.status == V(kOpen)) & (b.feasible <= b.proven * (1 + widest)) & (b.proven <= b.feasible);
  if (!least) open &= answer.gamma <= answer.least;
  if (!any(open)) return answer;

  const T limit = T(1.0) / T(b.feasible);
  const Saddle<T, N> edge(game, limit, s.bounded(), s.X, true);
  const Flags<T> unbounded = Flags<T>::all(!discrete) & (s.margin >= b.feasible * (1 - kPoleWithin * limits.offset));
  answer.on_circle = (s.peak.value > s.margin) & !unbounded;
  answer.least_Y = game.units.dual(s.X);
  answer.sigma = entrywise(game.units.d, [&](int i) { return s.sigma * game.units.d[i] * game.units.d[i]; });

  Flags<T> simple = (s.squarings <= kIsolated) & (s.peak.value < b.feasible * (1 - 100 * limits.offset));
  Flags<T> single_cause = (s.squarings <= kIsolated) & clear_of_fold(s, 2e-3);
  const Flags<T> eased = open & Flags<T>::all(least) & (answer.gamma > answer.least), circle = open & answer.on_circle;
  // A float32 design is differentiated in float64, where its offset counts as slack.
  const Flags<T> at_limit = open & Flags<T>::all(!limits.single) & !eased & !unbounded;
  Matrix<T, N> energy;  // dX/dμ
  if (const Flags<T> wanted = circle & (at_limit | !s.alone); any(wanted)) {
    const Matrix<T, P, N> worst = t_times(game.D, edge.costate);
    energy = stein(discrete, edge.Phi, sym_t_times(worst, worst), wanted, 1e-2).X;
  }
  if (any(at_limit)) answer.rough_gain = at_limit & !gain_settled(s, energy, circle & at_limit, limits);
  // At a fold the rule cannot refine X, so what needed the last tier is lost in float64's rounding.
  if (kLastTier) answer.rough_gain |= at_limit & circle;
  if (any(circle)) {
    Flags<T> alone = s.alone;
    if (const Flags<T> unknown = circle & !alone; any(unknown)) {
      const Matrix<T, N> reachable = gramian(discrete, edge.Phi, -limit * edge.G, unknown, 1e-2).X;
      alone |= s.peak.alone(narrow(inner(reachable, energy)), b.feasible / s.peak.value - 1.0);
    }
    simple = select(circle, alone & game.within_margin(limit, s.bounded(), T(1 + 100 * limits.offset) * s.X), simple);
    single_cause = select(circle, limits.single ? alone : simple, single_cause);
  }
  single_cause &= simple | (squared_rate(game) < kSlowRate);

  // Either shows that X is at the offset that the search believes.
  const Flags<T> trusted = simple | (b.feasible <= b.proven * (1 + 1.1 * limits.offset));
  const Flags<T> none = Flags<T>::all(false), bounded = open & !unbounded;
  Matrix<T, N> X = discrete ? s.X : symmetric(solve(shifted(-T(s.sigma) * s.X, 1.0), s.X));
  Flags<T> ok = none;
  if (discrete) ok = deliver(game, limit, X, edge, bounded, trusted, limits, answer);
  else if (any(bounded)) ok = deliver(game, limit, X, {game, limit, nullptr, X, true}, bounded, trusted, limits, answer);

  Flags<T> achievable = ok;
  if (const Flags<T> doubtful = open & (unbounded | eased) & !ok; any(doubtful))
    achievable |= Settled<T, N>(game, limit, s.bounded(), s.X, edge, doubtful, limits).achievable;
  rule(answer.status, unbounded & achievable & !eased, kNeedsSlack);
  ok &= !eased;
  if (any(eased & achievable)) {
    const T mu = select(eased, strength(game, answer.gamma), limit);
    const Sum<T, N> found = solve_level(game, mu, nullptr, kLastTier ? &s.X_lqr : nullptr, eased & achievable);
    X = select(eased, found.X, X);
    const Saddle<T, N> at(game, mu, nullptr, X, true);
    ok |= deliver(game, mu, X, at, found.converged, none, limits, answer);
    single_cause &= (!eased) | well_conditioned(discrete, at, eased, limits);
  }
  rule(answer.status, ok, kOk);
  // A derivative of float32 results needs a solve in float64, which must resolve the limit too.
  if (kLastTier && limits.single) single_cause &= b.proven >= b.estimate * (1 - kDouble.level / 3);
  answer.smooth_level = Flags<T>::all(least) & single_cause & keeps_outer(game, limits) & (ok | (answer.status == V(kNeedsSlack)));
  return answer;
}

// Set up the search in the lanes given. Those whose LQR problem is hard stay open, and inactive.
template <class T, int N, int M, int P>
SAFEGAP_OUTLINE void begin(Search<T, N, M, P>& s, bool least, Flags<T> lanes) {
  const Sum<T, N> lqr = doubling(s.game.discrete(), s.game.lqr, lanes & (s.game.status == Narrow<T>(kOpen)));
  s.X_lqr = lqr.X;
  s.start(lqr.converged);
  if (!least) s.goal = select(s.request > 0.0, narrow(T(1.0) / strength(s.game, s.request)), Narrow<T>(0.0));
}

}  // namespace safegap::SAFEGAP_ISA
