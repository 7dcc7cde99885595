// The search for the least level of a game.
//
// Each trial is just above the best witness, so the search ends at a fixed offset from the limit
// and its result is smooth in the data. Witnesses at the margin converge quadratically. A failure
// that they do not explain points to the circle, where a climb in frequency finds the limit.
#pragma once

#include "hinf/bracket.h"
#include "hinf/peak.h"
#include "hinf/witness.h"

namespace safegap::SAFEGAP_ISA {

template <class T, int N, int M, int P> struct Search {
  using V = Narrow<T>;
  static constexpr bool kLastTier = T::kEps < 1e-20;

  Game<T, N, M, P> game;
  V request;            // the user's slack or γ
  V goal = kInfinity;   // proving a level above this is enough
  V sigma = 0.0;
  Matrix<T, N> X_lqr;
  Matrix<T, N> X;       // at the bracket's feasible level. It is Y in continuous time
  Bracket<V> bracket;
  Peak<V> peak;
  V margin = 0.0, squarings = 0.0;  // of the witness at the feasible level
  V last_step = 0.0;                // Newton's, relative
  V polished = 0.0;                 // trials so far that missed the offset by little
  Flags<T> active{}, wants_peak{}, new_loop{};
  Flags<T> alone{};  // the peak is already known to be the only one at the limit

  const V* bounded() const { return game.discrete() ? nullptr : &sigma; }
  Matrix<T, N> lqr_bounded() const {
    return game.discrete() ? X_lqr : symmetric(solve(shifted(T(sigma) * X_lqr, 1.0), X_lqr));
  }

  // Begin from LQR's solution. Return where the disturbance costs nothing, to rounding.
  SAFEGAP_OUTLINE Flags<T> start(Flags<T> solved) {
    constexpr double kFirstCaution = 1.15;  // LQR's witness falls short, and a trial that works says more
    if (!game.discrete()) sigma = power_of_two(V(1.0), size(X_lqr) + T::kTiny, 0);
    X = lqr_bounded();
    const Matrix<T, P> reach = congruent(X_lqr, game.D);
    const Vector<T, N> impulse = game.D * dominant(reach, 1e-2, 3, solved).vector;
    const V value = narrow(inner(impulse, X_lqr * impulse));
    const Saddle<T, N> at(game, 0.0, nullptr, X_lqr, false);
    const V energy = follow(game, at, impulse, solved, 1e-2).level;
    if (!kLastTier) solved &= size(at.Delta) <= kLqrDoubt * size(diagonal_magnitude(X_lqr)) * sqrt(squares(at.Phi)) / 100;
    const auto terms = spread(game.D, ones<V, P>(reach.rows()));
    const Flags<T> harmless = solved & (size(reach) <= inner(terms, spread(X_lqr, terms)) * (T::kEps * 1e4));
    bracket.trial = kFirstCaution * (energy / value + (game.discrete() ? value : 0.0));
    active = solved & !harmless & (bracket.trial > 0.0) & finite(bracket.trial);
    wants_peak = Flags<T>::all(false), new_loop = Flags<T>::all(true);
    return harmless;
  }

  SAFEGAP_OUTLINE void try_level(const Limits& limits) {
    constexpr double kWindow = 1e-2;  // how nearly the last trial must meet the offset, relative to it
    const double offset = limits.offset;
    Bracket<V>& b = bracket;
    const V g = b.trial;
    const T mu = T(1.0) / T(g);
    Matrix<T, N> base;
    if (kLastTier) base = lqr_bounded();
    const auto [found, solved] = solve_level(game, mu, bounded(), kLastTier ? &base : nullptr, active);
    const Flags<T> feasible = solved & game.within_margin(mu, bounded(), found) & semidefinite(found, 1e-9);
    b.feasible = select(feasible, g, b.feasible), X = select(feasible, found, X), new_loop |= feasible;
    b.failed = select(active & !feasible, max(b.failed, g), b.failed);
    b.rounds = b.rounds + 1.0;

    const Flags<T> at_peak = feasible & (g <= peak.value * (1 + 2 * offset));
    const Flags<T> watched = game.discrete() ? solved & !at_peak : solved;
    Witness<V> witness{0.0, 0.0, 0.0};
    if (any(watched)) {
      witness = margin_witness(game, g, bounded(), found, X_lqr, watched, 1e-6);
      const Flags<T> usable = watched & finite(witness.level) & (witness.error < 0.1 * witness.level);
      // Where rounding swamps the witness, a more precise tier is quicker than bisection.
      if (!kLastTier) active &= !(watched & !finite(witness.error) & finite(witness.level));
      witness.level = select(usable, witness.level, 0.0), witness.error = select(usable, witness.error, 0.0);
    }
    margin = select(feasible, witness.level, margin), squarings = select(feasible, witness.squarings, squarings);
    b.proven = max(b.proven, witness.level - witness.error);
    const V before = b.estimate;
    b.estimate = max(max(b.proven, peak.value), witness.level);

    // Rounding blurs an ill-conditioned limit, so each further try is held to a looser standard.
    const V gap = g / b.estimate - 1.0, miss = abs(gap - offset);
    const Flags<T> arrived = feasible & (miss <= offset * (kWindow + polished * polished * polished));
    polished = select(miss < offset, polished + 0.5, polished);
    // Newton's step from above overshoots by its square times a curvature, which the last step shows.
    // X may have a pole just below the limit, so the next trial allows for twice that.
    const Flags<T> newton = feasible & (witness.level > peak.value);
    const V step = min(abs(gap), 1.0), curvature = 2.0 * abs(b.estimate / before - 1.0) / (last_step * last_step);
    const V caution = min(0.5 * step, select(last_step > 0.0, curvature, V(0.25)) * step * step);
    last_step = select(newton, step, select(solved, V(0.0), last_step));
    b.trial = b.next(select(newton, max(V(offset), caution), V(offset)));
    const Flags<T> stuck = b.closed(offset) & !(b.trial > b.feasible);
    active &= (b.rounds < kMostRounds<T>) & !(arrived | stuck | (b.proven > goal));
    wants_peak = active & new_loop & ((b.estimate * (1 + offset) <= b.failed) | !solved);
  }

  SAFEGAP_OUTLINE void try_peak(const Limits& limits) {
    const Time discrete = game.discrete();
    const Saddle<T, N> at(game, T(1.0) / T(bracket.feasible), bounded(), X, false);
    const Matrix<T, P, N> worst = t_times(game.D, at.costate);
    const Matrix<T, N> reachable = gramian(discrete, at.Phi, sym_times_t(game.D, game.D), wants_peak).X;
    const Matrix<T, N> energy = stein(discrete, at.Phi, sym_t_times(worst, worst), wants_peak, kRough).X;
    climb(tracking_cost(game, X_lqr), critical_frequency(discrete, at.Phi, reachable, energy), wants_peak,
          wants_peak & (peak.value == 0.0), peak);
    bracket.proven = max(bracket.proven, peak.value - peak.error);
    const Flags<T> higher = wants_peak & (peak.value > bracket.estimate);
    bracket.estimate = select(higher, peak.value, bracket.estimate);
    bracket.trial = select(higher, bracket.next(limits.offset), bracket.trial);
    new_loop &= !wants_peak, wants_peak = Flags<T>::all(false), active &= !(bracket.proven > goal);
  }

  void step(const Limits& limits) {
    if (any(wants_peak)) try_peak(limits);
    if (any(active)) try_level(limits);
  }

  template <class F> void each(F visit, const Search& o) {
    game.each(visit, o.game), bracket.each(visit, o.bracket), peak.each(visit, o.peak);
    visit(request, o.request), visit(goal, o.goal), visit(sigma, o.sigma), visit(X_lqr, o.X_lqr), visit(X, o.X);
    visit(margin, o.margin), visit(squarings, o.squarings), visit(polished, o.polished), visit(last_step, o.last_step);
    visit(active, o.active), visit(wants_peak, o.wants_peak), visit(new_loop, o.new_loop), visit(alone, o.alone);
  }
};

}  // namespace safegap::SAFEGAP_ISA
