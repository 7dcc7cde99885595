// The first tier of `dare` and `care`: cyclic reduction, and the certificate that needs no solve.
#pragma once

#include "control/reduction.h"
#include "riccati/riccati.h"

namespace safegap::SAFEGAP_ISA {

// Under the map of moebius.h, with c = 1 − hε, the chain is
//   near = (ε − cE)P(ε − cE)ᵀ + c²G,  link = (ε + E)P(ε − cE)ᵀ − cG,  far = (ε + E)P(ε + E)ᵀ + G,
// and it reduces to ε(1 + c)X⁻¹. No inverse is formed, so ε may lie among the poles.
template <class T, int N>
SAFEGAP_OUTLINE Sum<T, N> by_reduction(Time discrete, const Equation<T, N>& eq, const LDL<T, N>& cost, Flags<T> active) {
  constexpr double kShiftOverRms = 0.7;  // the best shift is the poles' geometric mean, which is lower
  const int n = eq.E.rows();
  const Matrix<T, N> P = cost.inverse(), EP = eq.E * P, motion = sym_times_t(EP, eq.E) + eq.G;
  // The poles' mean square, whatever the units.
  const T shift = kShiftOverRms * sqrt(inner(eq.H, motion) * (1.0 / n));
  const T e = discrete ? select(shift < kLargestShift, shift, T(1.0)) : shift, c = discrete ? 1.0 - e : 1.0;
  Chain<T, N> chain{{n, n}, {n, n}, {n, n}};
  for_entries<N, N>(n, n, SAFEGAP_ENTRY(i, j) {
    const T still = e * P(i, j), both = EP(i, j) + EP(j, i);
    chain.link(i, j) = fma(e, fma(-c, EP(j, i), still + EP(i, j)), -c * motion(i, j));
    if (j < i) return;
    chain.near(i, j) = fma(e, fma(-c, both, still), c * c * motion(i, j));
    chain.far(i, j) = fma(e, still + both, motion(i, j));
  });
  const Flags<T> converged = reduce(chain, active);
  const LDL<T, N> least(chain.near);
  return {e * (1.0 + c) * least.inverse(), converged & least.definite};
}

// A lane whose cost is not definite, or that cannot be certified, stays open.
template <class T, int N, int M>
SAFEGAP_OUTLINE RiccatiAnswer<T, N, M> definite_riccati(Problem<T, N, M>& p, const Limits& limits) {
  RiccatiAnswer<T, N, M> answer;
  answer.status = check_inputs(p, limits, Flags<T>::all(true));
  answer.residual = 0.0, answer.differentiable = Flags<T>::all(true);
  const Equation<T, N> eq = p.equation();
  const LDL<T, N> cost(eq.H);
  const Flags<T> active = cost.definite & (answer.status == T(kOpen));
  if (!any(active)) return answer;
  auto [X, solved] = by_reduction(p.discrete, eq, cost, active);
  Expansion<T, N, M> at(p, X);
  const Units<T, N> same{ones<T, N>(X.rows()), ones<T, N>(X.rows())};
  // A small task that fails waits for others like it, and starts again. A large one has too much to lose.
  constexpr int kLargestRepeated = 16;
  Flags<T> ok = solved & certified_by_cost(p, same, X, at, limits);
  if constexpr (N == kAny)
    if (X.rows() > kLargestRepeated && any(solved & !ok)) ok |= certified_by_bound(p, same, X, at, solved & !ok, limits).ok;
  rule(answer.status, ok & keeps_loop(p, at, limits), kOk);
  answer.residual = relative_residual(p, X, at);
  answer.X = moved(X), answer.Phi = moved(at.Phi), answer.K = moved(at.K);
  return answer;
}

}  // namespace safegap::SAFEGAP_ISA
