// What a search knows of the least feasible level g = γ², and where it looks next.
//
// Only a witness moves the proven bound. A solve that fails may merely have lost accuracy, so it
// steers the search and proves nothing.
#pragma once

#include "linalg/pack.h"

namespace safegap::SAFEGAP_ISA {

template <class V> struct Bracket {
  V proven = 0.0;          // no controller does better
  V estimate = 0.0;        // the best witness, before its rounding is taken off
  V failed = 0.0;          // the highest level that failed
  V feasible = kInfinity;  // the last level that did not
  V trial = 0.0;
  V rounds = 0.0;

  // Just above the estimate if that is still plausible, and else by bisection: of the exponent first.
  V next(V caution) const {
    const V between = select(feasible > 4.0 * failed, sqrt(failed) * sqrt(feasible), 0.5 * (failed + feasible));
    const V blind = select(finite(feasible), between, failed * (1.0 + 0.25 * rounds * rounds));
    const V hopeful = estimate * (1.0 + caution);
    return select(hopeful > failed, hopeful, blind);
  }

  Flags<V> closed(double offset) const { return feasible <= failed * (1 + offset / 4); }

  template <class F> void each(F visit, const Bracket& o) {
    visit(proven, o.proven), visit(estimate, o.estimate), visit(failed, o.failed);
    visit(feasible, o.feasible), visit(trial, o.trial), visit(rounds, o.rounds);
  }
};

// Beyond these a task goes to the next tier, or is refused. The last covers a whole bisection.
template <class T> constexpr int kMostRounds = T::kEps > 1e-20 ? 30 : 120;

}  // namespace safegap::SAFEGAP_ISA
