// The first tier of the search for the least level: a discrete game whose cost is definite.
//
// In the chain of reduction.h the level enters one block, as −μDDᵀ. The limit is on the circle, or
// where the margin X⁻¹ − μDDᵀ turns singular. Muller's method finds that point from the last three
// margins: "A method for solving algebraic equations using an automatic computer", 1956. X has a
// square-root branch point at the circle's μ, so the parabolas are in a variable that takes it out.
// Nothing here is trusted: `conclude` proves both bounds, and search.h takes the tasks that fail.
#pragma once

#include "hinf/chain_circle.h"
#include "hinf/search.h"

namespace safegap::SAFEGAP_ISA {

constexpr double kWindow = 0.03;  // how nearly a witness must meet the offset, relative to it

// Where a search ended.
template <class T, int N> struct Arrival {
  T mu = 0.0, circle = kInfinity;
  Matrix<T, N> margin;
  Wave<T, N> wave;  // at which the circle's μ was found
  Flags<T> arrived{}, alone{};

  Flags<T> on_circle(const Limits& limits) const { return mu >= circle * (1 - 1.001 * limits.offset); }

  template <class F> void each(F visit, const Arrival& o) {
    visit(mu, o.mu), visit(circle, o.circle), visit(margin, o.margin), wave.each(visit, o.wave);
    visit(arrived, o.arrived), visit(alone, o.alone);
  }
};

template <class T, int N, int P> struct DefiniteSearch {
  Arrival<T, N> at;  // its μ is the next trial, and its margin the last one found
  Chain<T, N> lqr;
  Matrix<T, N, P> D;
  Matrix<T, N> older_margin;
  T newer = 0.0, older = 0.0;  // the μ of the two margins
  T solved_at = 0.0, failed = kInfinity, tolerance = kLoose, trials = 0.0;
  Flags<T> active{}, lost{};  // a lane is lost until it knows a point of the circle below its failures

  DefiniteSearch() = default;

  template <int M> SAFEGAP_OUTLINE DefiniteSearch(const Game<T, N, M, P>& game, const Limits& limits) : D(game.D) {
    const LDL<T, N> cost(game.lqr.H);
    // The chain must resolve the offset. It loses the square of a slow rate, and what X⁻¹ is below it.
    const double most_loss = kWindow * limits.offset / T::kEps;
    lost = active = cost.definite & (game.status == T(kOpen)) & (squares(game.lqr.E) * most_loss >= double(D.rows()));
    if (!any(active)) return;
    const Matrix<T, N> A = shifted(game.lqr.E, 1.0);
    lqr.near = cost.inverse(), lqr.link = A * lqr.near, lqr.far = sym_times_t(lqr.link, A) + game.lqr.G;
    Chain<T, N> chain = lqr;
    active &= reduce(chain, active, tolerance);
    const Matrix<T, N> X = LDL<T, N>(chain.near).inverse();
    active &= inner(X, lqr.near + lqr.far) <= most_loss * X.rows();
    if (!any(active)) return;
    at.wave = {1.0, 0.0, filled<Complex<T>, N, 1>(X.rows(), 1, 0.0)};
    seek_circle(lqr.far, chain, active);
    const Matrix<T, P> reach = congruent(X, D);
    const Vector<T, P> v = dominant(reach, 1e-2, 3, active).vector;
    at.mu = kCaution * min(1.0 / inner(v, reach * v), at.circle);
    at.margin = older_margin = chain.near;
    active &= (at.mu > 0.0) & finite(at.mu);
  }

  SAFEGAP_OUTLINE void step(const Limits& limits) {
    constexpr int kMostTrials = 20;
    const T mu = at.mu;
    const Matrix<T, N> W = sym_times_t(D, D), far = plus(lqr.far, -mu, W);
    Chain<T, N> chain{lqr.near, lqr.link, far};
    const Flags<T> solved = reduce(chain, active, tolerance), edge = solved & at.on_circle(limits);
    solved_at = select(solved, max(solved_at, mu), solved_at);
    failed = select(active & !solved, mu, failed), lost |= active & !solved;
    if (any(solved & lost)) seek_circle(far, chain, solved & lost);

    // The margin's inverse singles out the eigenvalue nearest zero.
    const Matrix<T, N> margin = plus(chain.near, -mu, W);
    const LDL<T, N> factors(margin);
    const Flags<T> limited = edge & factors.definite;
    if (any(limited)) at.alone = select(limited, alone(lqr, chain, at.wave, limits.offset), at.alone);
    const Vector<T, N> v = factors.solve(D * dominant(factors.inverse_between(D), 1e-3, 5, solved & !limited).vector);
    const auto room = [&](const Matrix<T, N>& of) { return inner(v, of * v); };

    // Newton's form of the parabola, which is a line until there are three points.
    const T t2 = unfolded(mu), t1 = unfolded(newer), t0 = unfolded(older), f2 = room(margin), f1 = room(at.margin);
    const T gap = t2 - t1, span = t2 - t0, near = 1.0 / gap, slope = (f2 - f1) * near;
    const Flags<T> three = newer > 0.0;
    const T before = select(three, 1.0 / (t1 - t0), 0.0), wide = select(three, 1.0 / span, 0.0);
    const T bend = fma(room(older_margin) - f1, before, slope) * wide, lean = fma(bend, gap, slope);
    const T t = t2 + 2.0 * f2 / (sqrt(max(fma(-4.0 * bend, f2, lean * lean), 0.0)) - lean);
    const T root = select(t >= 2.0 * at.circle, at.circle, t * (1.0 - 0.25 * t / at.circle));
    T next = root * (1 / (1 + limits.offset));

    // The last step needs no solve: the parabola gives the margin there too.
    const T move = unfolded(next) - t2, small = 1e-3 * limits.offset, step = abs(move) / t2;
    const Flags<T> close = solved & (!limited) & (root < at.circle) & (tolerance <= small) & (step * step <= small) &
                           (step * abs(gap * span) <= small * t2 * t2);
    const T second = select(close, move * (move + gap) * wide, 0.0), first = select(close, move + second, 0.0) * near;
    const T oldest = second * before;
    T *kept = at.margin.data, *dropped = older_margin.data;
    for_each<N>(0, margin.count(), SAFEGAP_BODY(k) {
      const T moved = fma(oldest, dropped[k] - kept[k], fma(first, margin[k] - kept[k], margin[k]));
      dropped[k] = select(solved, kept[k], dropped[k]), kept[k] = select(solved, moved, kept[k]);
    });
    older = select(solved, newer, older), newer = select(solved, mu, newer);

    const T between = fma(select(solved, kCaution, T(0.5)), failed - solved_at, solved_at);
    next = select(solved & (next < failed), next, between);
    at.mu = select(active & !limited, next, mu), at.arrived |= limited | close;
    const T square = step * step;
    tolerance = select(at.on_circle(limits) | !solved, T::kEps, max(min(1e-4 * square * square, kLoose), T::kEps));
    trials = trials + select(solved, T(1.0), T(kMostTrials / 5));
    active &= (!at.arrived) & (trials < kMostTrials) & (next > 0.0) & finite(next);
  }

  template <class F> void each(F visit, const DefiniteSearch& o) {
    at.each(visit, o.at), visit(lqr.near, o.lqr.near), visit(lqr.link, o.lqr.link), visit(lqr.far, o.lqr.far);
    visit(D, o.D), visit(older_margin, o.older_margin), visit(newer, o.newer), visit(older, o.older);
    visit(solved_at, o.solved_at), visit(failed, o.failed), visit(tolerance, o.tolerance), visit(trials, o.trials);
    visit(active, o.active), visit(lost, o.lost);
  }

 private:
  static constexpr double kCaution = 0.9;  // of the way from a feasible μ to one that is not
  static constexpr double kLoose = 1e-6;   // the tolerance of the first solves

  T unfolded(T mu) const { return 2.0 * mu / (1.0 + sqrt(max(1.0 - mu / at.circle, 0.0))); }

  SAFEGAP_OUTLINE void seek_circle(const Matrix<T, N>& far, const Chain<T, N>& reduced, Flags<T> seeking) {
    constexpr double kDistinct = 1e-9;  // a point that is lower by less is the same one
    Wave<T, N> wave = mean_wave(lqr.link, far, reduced, D, seeking);
    const T found = descend(lqr, sym_times_t(D, D), at.mu, seeking, wave);
    const Flags<T> lower = seeking & (found < at.circle * (1 - kDistinct));
    at.circle = select(lower, found, at.circle), at.wave.take(lower, wave);
    lost &= !(seeking & ((at.circle < failed) | !finite(failed)));
  }
};

// Hand an arrival to `conclude`, with the witness that bounds its level from below.
template <class T, int N, int M, int P>
SAFEGAP_OUTLINE void prove(const Arrival<T, N>& at, Search<T, N, M, P>& s, const Limits& limits) {
  const Game<T, N, M, P>& game = s.game;
  const T g = 1.0 / at.mu;
  const Flags<T> circle = at.arrived & at.on_circle(limits), margin = at.arrived & !circle;
  s.X = LDL<T, N>(plus(at.margin, at.mu, sym_times_t(game.D, game.D))).inverse();
  Witness<T> witness{0.0, 0.0, 0.0};
  if (any(circle)) witness = wave_witness(game, at.wave);
  if (any(margin)) {
    const auto weakest = dominant(LDL<T, N>(at.margin).inverse_between(game.D), 1e-3, 5, margin);
    const Witness<T> other = impulse_witness(game, g, s.X, game.D * weakest.vector, margin);
    witness = {select(margin, other.level, witness.level), select(margin, other.error, witness.error), weakest.squarings};
  }
  const Flags<T> met = at.arrived & (abs(g / witness.level - (1 + limits.offset)) <= kWindow * limits.offset);
  s.bracket.feasible = select(met, g, T(kInfinity)), s.bracket.rounds = select(met, T(1.0), T(0.0));
  s.bracket.proven = select(met, witness.level - witness.error, T(0.0)), s.bracket.estimate = witness.level;
  s.margin = select(margin, witness.level, T(0.0)), s.squarings = witness.squarings;
  s.peak.value = 1.0 / at.circle, s.peak.frequency = at.wave.frequency(limits.offset), s.alone = circle & at.alone;
}

}  // namespace safegap::SAFEGAP_ISA
