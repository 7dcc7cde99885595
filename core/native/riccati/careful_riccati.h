// The last resort for a Riccati equation: coordinates in which X is diagonal.
//
// A large pole, or a mode that the input barely reaches, makes X huge in one direction. Unless that
// is an axis, bounds that go entry by entry spread its rounding over all states. The change of
// coordinates is made in double-double, so it rounds far less than storing the data did.
#pragma once

#include "riccati/refine.h"

namespace safegap::SAFEGAP_ISA {

// The L of X = L D Lᵀ with diagonal pivoting: unit triangular but for the order of its rows, and with
// no entry above 1. Higham, "Accuracy and Stability of Numerical Algorithms", section 10.3.
inline Matrix<Wide, kAny> axes_of(Matrix<Wide, kAny> X) {
  const int n = X.rows();
  Matrix<Wide, kAny> L = identity<Wide, kAny>(n);
  Vector<Real, kAny> left = ones<Real, kAny>(n);
  for (int step = 0; step < n; ++step) {
    int k = 0;
    for (int i = 1; i < n; ++i)
      if (any(left[i] * magnitude(X(i, i)) > left[k] * magnitude(X(k, k)))) k = i;
    if (!any(left[k] * magnitude(X(k, k)) > 0.0)) break;
    put(left[k], 0.0);
    for (int i = 0; i < n; ++i) {
      if (!any((left[i] > 0.0) & (magnitude(X(i, k)) <= magnitude(X(k, k))))) continue;
      L(i, k) = X(i, k) / X(k, k);
      for_each<kAny>(0, n, SAFEGAP_BODY(j) { X(i, j) = fma(-L(i, k), X(k, j), X(i, j)); });
    }
  }
  return L;
}

inline WideAnswer careful_riccati(const WideProblem& p, const Limits& limits) {
  constexpr double kStricter = 1e-4;  // covers the way back, whose condition number is modest
  Refinement refinement(p, limits);
  WideAnswer answer = refinement.solve();
  if (!any(answer.status == Real(kInaccurate)) || !refinement.nearest().data || p.A.rows() > kLargestWide) return answer;

  const Matrix<Wide, kAny> L = axes_of(refinement.nearest()), back = transposed(inverse(L));
  const WideProblem turned{p.discrete, p.cross, t_times(L, p.A * back), congruent(p.Q, back), t_times(L, p.B),
                           p.cross ? t_times(back, p.S) : p.S, p.R};
  Limits strict = kDouble;
  strict.solution *= kStricter;
  const WideAnswer found = Refinement(turned, strict).solve();
  if (!any(found.status == Real(kOk))) return answer;

  const Matrix<Wide, kAny> K = times_t(found.K, L);
  const Matrix<Wide, kAny> loop = turned.E() - turned.B * (as_stored(K, limits) * back);
  if (!stable(p.discrete, balance(loop).dynamics(loop))) return answer;
  return {sym_times_t(L * found.X, L), p.E() - p.B * K, K, found.residual, kOk, Flags<Wide>::all(false)};
}

}  // namespace safegap::SAFEGAP_ISA
