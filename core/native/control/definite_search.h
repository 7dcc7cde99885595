// The first tier of the search for the least level: a discrete game whose cost is definite.
//
// In the chain of reduction.h the level enters one block, as −μDDᵀ, and Z = X⁻¹ is concave in μ. The
// limit is on the circle, or where the margin Z − μDDᵀ turns singular. Near the circle's μ, Z has a
// square-root branch point, so the secant method runs in a variable that takes that root out.
// All lanes go in step. One that strays is left to search.h.
#pragma once

#include "control/chain_circle.h"
#include "control/search.h"

namespace safegap::SAFEGAP_ISA {

// The root of the line through (μ₀, f₀) and (μ₁, f₁) in t = 2μ/(1 + √(1 − μ/circle)), or `circle`.
template <class T> SAFEGAP_INLINE T secant_below(T circle, T mu0, T f0, T mu1, T f1) {
  const T inverse = 1.0 / circle;
  const auto unfolded = [&](T mu) { return 2.0 * mu / (1.0 + sqrt(max(fma(-mu, inverse, 1.0), 0.0))); };
  const T t1 = unfolded(mu1), t = fma(t1 - unfolded(mu0), f1 / (f0 - f1), t1);
  return select(t >= 2.0 * circle, circle, t * fma(-0.25 * t, inverse, 1.0));
}

// Fill in what `conclude` reads, in the lanes where the search arrives.
template <class T, int N, int M, int P> SAFEGAP_OUTLINE void search_definite(Search<T, N, M, P>& s, const Limits& limits) {
  constexpr int kMostTrials = 14;
  constexpr double kCaution = 0.85;  // of the way from a feasible μ to one that is not
  constexpr double kLoose = 1e-5;    // the tolerance of the first solves
  constexpr double kNoisy = 1e-7;    // a secant over a shorter relative step would be mostly rounding
  const double offset = limits.offset;
  const Game<T, N, M, P>& game = s.game;
  const LDL<T, N> cost(game.lqr.H);
  Flags<T> active = cost.definite & (game.status == T(kOpen));
  if (!any(active)) return;
  const Matrix<T, N> A = shifted(game.lqr.E, 1.0), W = sym_times_t(game.D, game.D);
  Chain<T, N> lqr{cost.inverse(), {}, {}};
  lqr.link = A * lqr.near, lqr.far = sym_times_t(lqr.link, A) + game.lqr.G;

  T mu = 0.0, tolerance = kLoose, trials = 0.0, solved_at = 0.0, failed = kInfinity, anchor = 0.0;
  Matrix<T, N> anchor_margin = lqr.near, Z = lqr.near;
  Vector<T, P> impulse = ones<T, P>(game.D.cols());
  Flags<T> arrived = Flags<T>::all(false), lost = active;
  for (bool first = true; any(active); first = false) {
    // A solve at the circle takes four times the steps, so lanes that need one wait for each other.
    const Flags<T> quick = active & (mu * s.peak.value < 1 - 2 * offset), now = any(quick) ? quick : active;
    const Matrix<T, N> far = plus(lqr.far, -mu, W);
    Chain<T, N> chain{lqr.near, lqr.link, far};
    const Flags<T> solved = reduce(chain, now, tolerance);
    const Matrix<T, N> margin = plus(chain.near, -mu, W);
    const LDL<T, N> factors(margin);
    const Matrix<T, P> pressure = factors.inverse_between(game.D);
    const auto [weakest, squarings] = dominant(pressure, 1e-3, 5, solved);
    solved_at = select(solved, max(solved_at, mu), solved_at);
    failed = select(now & !solved, mu, failed), lost |= now & !solved;
    if (first) {  // on the circle the chain loses the square of what Z does
      const T loss = inner(factors.inverse(), lqr.near + lqr.far) * (1.0 / W.rows());
      active &= solved & (loss * loss * T::kEps <= offset);
    }

    if (const Flags<T> seeking = active & solved & lost; any(seeking)) {
      Wave<T, N> wave = mean_wave(lqr.link, far, chain, game.D, seeking);
      const Flags<T> found = descend(lqr, W, mu, seeking, wave);
      T level, error;
      weigh(game, cost, wave, level, error);
      const T sine = select(abs(wave.sine) < 1e-2 * __builtin_sqrt(offset), 0.0, wave.sine);
      s.peak.take(found & (level > s.peak.value * (1 + offset)) & (error <= offset * level),
                  {1.0 - wave.cosine, sine, 2.0}, {level, 0.0, 0.0, error, 0.0});
      lost &= !(seeking & ((failed * s.peak.value > 1.0) | (failed == kInfinity)));
#ifdef TRACE
      if (seeking[0]) __builtin_printf("   descend found=%d mu_c=%.14g err=%.2g cos=%.4g\n", found[0], 1/level[0], (error/level)[0], wave.cosine[0]);
#endif
    }

    const Vector<T, N> v = factors.solve(game.D * weakest);
    const T circle = 1.0 / s.peak.value, room = inner(weakest, pressure * weakest);
    const T root = first ? min(1.0 / room, circle) : secant_below(circle, anchor, inner(v, anchor_margin * v), mu, room);
    T next = first ? kCaution * root : root * (1 / (1 + offset));
    next = select(solved & (next < failed), next, fma(select(solved, kCaution, T(0.5)), failed - solved_at, solved_at));
    const T step = abs(next / mu - 1.0), window = offset * fma(0.25, max(trials - 8.0, 0.0), 1e-2);
    const Flags<T> last = active & solved & factors.definite & (step <= window) & (tolerance <= T::kEps);
#ifdef TRACE
    if (now[0]) __builtin_printf("mu=%.14g solved=%d definite=%d root=%.14g step=%.2g last=%d active=%d\n", mu[0], solved[0], factors.definite[0], root[0], step[0], last[0], active[0]);
#endif
    if (any(last)) {
      Z = select(last, chain.near, Z), impulse = select(last, weakest, impulse);
      s.squarings = select(last, squarings, s.squarings), s.margin = select(last & (root < circle), 1.0 / root, s.margin);
    }
    const Flags<T> keep = solved & (step > kNoisy);
    anchor = select(keep, mu, anchor), anchor_margin = select(keep, margin, anchor_margin);
    trials = select(now, trials + 1.0, trials);
    arrived |= last, active &= (!last) & (trials < kMostTrials) & ((!now) | ((next > 0.0) & finite(next)));
    const T square = step * step;
    tolerance = select(now, select(next * s.peak.value < 1 - 2 * offset, max(min(1e-2 * square * square, kLoose), T::kEps), T::kEps), tolerance);
    mu = select(active & now, next, mu);
  }
  if (!any(arrived)) return;

  Bracket<T>& b = s.bracket;
  s.X = LDL<T, N>(Z).inverse();
  b.feasible = select(arrived, 1.0 / mu, b.feasible), b.rounds = select(arrived, trials, 0.0);
  b.proven = s.peak.value - s.peak.error;
  if (const Flags<T> at_margin = arrived & (s.margin > 0.0); any(at_margin)) {
    const Witness<T> witness = impulse_witness(game, b.feasible, s.X, game.D * impulse, at_margin);
    b.proven = max(b.proven, select(at_margin, witness.level - witness.error, 0.0));
  }
}

}  // namespace safegap::SAFEGAP_ISA
