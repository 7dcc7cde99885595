// The H∞ norm: a peak of the gain from below, and the bounded-real equation from above.
//
// As in Bruinsma and Steinbuch, "A fast algorithm to compute the H∞-norm of a transfer function
// matrix", 1990, the best peak so far is tested at a level just above it. Where that fails, a
// feasible level further up names a better frequency.
#pragma once

#include "hinf/bounded_real.h"
#include "hinf/bracket.h"
#include "hinf/peak.h"

namespace safegap::SAFEGAP_ISA {

template <class T, int N, int P> struct NormSearch {
  using V = Narrow<T>;
  // On the squared norm. The peak itself is found to rounding; this is how much higher another may be.
  static constexpr double kOffset = 2e-7;
  static constexpr bool kLastTier = T::kEps < 1e-20;

  Problem<T, N, P> system;  // its cost is ‖Cx + Dw‖²
  V unit;                   // the norm is this times the balanced system's
  Peak<V> peak;
  Bracket<V> bracket;
  V status;
  Flags<T> active, differentiable;

  NormSearch() = default;

  template <int O>
  SAFEGAP_OUTLINE NormSearch(Time discrete, const Matrix<T, N>& A, Matrix<T, N, P> B, Matrix<T, O, N> C,
                             Matrix<T, O, P> D, bool direct) : status(kOpen), differentiable(Flags<T>::all(false)) {
    rule(status, !(finite(A) & finite(B) & finite(C) & finite(D)), kNotFinite);
    // Squares of the data must not overflow, and the gain should be near 1 before balancing.
    const Matrix<T, N> E = discrete ? shifted(A, -1.0) : A;
    const auto octave = [](V x) { return select(x > 0.0, power_of_two(x, V(1.0), 0), V(1.0)); };
    const V in = octave(size(B) / octave(size(E))), out = octave(max(size(C), size(D) / in));
    unit = in * out;
    B = T(1.0 / in) * B, C = T(1.0 / out) * C, D = T(1.0 / unit) * D;
    system = {discrete, direct, A, sym_t_times(C, C), B, t_times(C, D), sym_t_times(D, D)};
    const Matrix<T, N> drive = sym_times_t(B, B);
    system.rescale(balance(E, &drive, &system.Q));

    const Matrix<T, N> Phi = system.E();
    const auto [observable, stable] = stein(discrete, Phi, system.Q, status == V(kOpen), kRough);
    if (kLastTier) rule(status, !stable, kUnstable);
    active = stable;
    if (!any(active)) return;
    const Matrix<T, N> reachable = gramian(discrete, Phi, sym_times_t(system.B, system.B), active).X;
    climb_from(critical_frequency(discrete, Phi, reachable, observable), active, active);
    // A gain that is lost in the rounding of its terms is only shown to be negligible.
    const V terms = narrow(trace(reachable)) * narrow(trace(observable));
    bracket.trial = select(negligible(terms), max(terms * 1e-22, 1e-200), bracket.next(kOffset));
    if (!kLastTier) active &= !negligible(terms);
    lost_ = negligible(terms);
  }

  // Test one level. A lane that ends with its status still open needs the next tier.
  SAFEGAP_OUTLINE void step(const Limits& limits) {
    const Time discrete = system.discrete;
    const V level = bracket.trial;
    const BoundedReal<T, N, P> test(system, level, active);
    const Flags<T> feasible = active & test.feasible;
    bracket.failed = select(active & !feasible, level, bracket.failed);
    bracket.feasible = select(feasible, level, bracket.feasible);
    bracket.rounds = bracket.rounds + 1.0;

    if (any(feasible)) {
      const Matrix<T, N> reachable = gramian(discrete, test.at.Phi, -1.0 * test.G, feasible).X;
      const Matrix<T, N> energy = stein(discrete, test.at.Phi, sym_t_times(test.at.K, test.at.K), feasible, kRough).X;
      const Flags<T> met = feasible & (lost_ | (level <= peak.value * (1 + 2 * kOffset)));
      if (any(met)) {
        const Flags<T> sharp = lost_ | (peak.error <= (kLastTier || limits.single ? kOffset : 1e-10) * peak.value);
        rule(status, met & sharp & test.proven(met), kOk);
        const V gramians = level * narrow(inner(reachable, energy));
        // The rule evaluates the gain in float64, and its derivative is a few times more sensitive.
        const Flags<T> broad = peak.error * (8 * Real::kEps / T::kEps) <= limits.derivative * peak.value;
        differentiable |= met & !lost_ & broad & peak.alone(gramians, level / peak.value - 1.0);
        active &= !met;
      }
      if (any(feasible & active))
        climb_from(critical_frequency(discrete, test.at.Phi, reachable, energy), feasible & active, Flags<T>::all(false));
    }
    lost_ &= !active;
    bracket.trial = bracket.next(kOffset);
    active &= (bracket.rounds < kMostRounds<T>) & !(bracket.closed(kOffset) & (bracket.trial < bracket.feasible));
  }

  template <class F> void each(F visit, const NormSearch& o) {
    visit(system.A, o.system.A), visit(system.Q, o.system.Q), visit(system.B, o.system.B);
    visit(system.S, o.system.S), visit(system.R, o.system.R), visit(unit, o.unit), visit(status, o.status);
    visit(active, o.active), visit(differentiable, o.differentiable), visit(lost_, o.lost_);
    peak.each(visit, o.peak), bracket.each(visit, o.bracket);
  }

 private:
  Flags<T> negligible(V terms) const { return peak.value <= terms * 1e-28; }

  void climb_from(const Frequency<V>& start, Flags<T> where, Flags<T> ends) {
    const Popov<T, N, P> popov{system.discrete, system.E(), system.Q, system.B, system.S, system.R,
                               magnitude(system.S), magnitude(system.R), filled<V, N, 1>(system.A.rows(), 1, 0.0)};
    climb(popov, start, where, ends, peak);
    bracket.estimate = peak.value;
  }

  Flags<T> lost_ = Flags<T>::all(false);
};

}  // namespace safegap::SAFEGAP_ISA
