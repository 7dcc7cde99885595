// The careful way to a Lyapunov solution, whose F may be unstable.
//
// Bartels and Stewart, "Solution of the matrix equation AX + XB = C", 1972, on a complex Schur form,
// with iterative refinement from double-double residuals.
#pragma once

#include "linalg/schur.h"
#include "linalg/wide.h"
#include "riccati/lyapunov.h"

namespace safegap::SAFEGAP_ISA {

// With Φ = U T Uᴴ, each column of UᴴXU needs one triangular solve.
inline Matrix<Real, kAny> back_substitute(Time discrete, const Schur& schur, const Matrix<Real, kAny>& C) {
  using Number = Schur::Number;
  const auto& T = schur.T;
  const int n = T.rows();
  const Number h = discrete;
  Matrix<Number, kAny> Y = transposed(schur.U) * as<Number>(C) * schur.U;
  Vector<Number, kAny> carried(n, 1);  // a column of Y + hYT
  for (int j = 0; j < n; ++j)
    for (int i = 0; i < n; ++i) {
      Number left = 0.0, above = 0.0;
      for (int k = 0; k < j; ++k) left = fma(Y(i, k), T(k, j), left);
      for (int k = 0; k < i; ++k) above = fma(conj(T(k, i)), carried[k], above);
      const Number pole = conj(T(i, i));
      put(Y(i, j), -(Y(i, j) + above + left + h * pole * left) / (pole + T(j, j) + h * pole * T(j, j)));
      put(carried[i], Y(i, j) + h * fma(Y(i, j), T(j, j), left));
    }
  Y = schur.U * Y * transposed(schur.U);
  return entrywise(Y, [&](int k) { return Y[k].re; });
}

inline LyapunovAnswer<Wide, kAny> bartels_stewart(Time discrete, const Matrix<Wide, kAny>& F,
                                                   const Matrix<Wide, kAny>& C, const Limits& limits) {
  constexpr int kMostRefinements = 30;  // each must gain a factor of 4, which bounds what is left
  constexpr double kCancelling = 8;     // roundings, within which two eigenvalues count as cancelling
  const Lyapunov<Wide, kAny> eq(discrete, F, C, limits);
  const Schur schur(as<Real>(eq.Phi));
  const int n = F.rows();
  Real nearest = kInfinity, scale = 0.0;
  const auto sums = spread(eq.Phi, ones<Real, kAny>(n));
  for (int i = 0; i < n; ++i) {
    scale = max(scale, sums[i]);
    for (int j = 0; j <= i; ++j) {
      const Schur::Number a = conj(schur.T(i, i)), b = schur.T(j, j);
      nearest = min(nearest, magnitude(a + b + a * b * Real(discrete)));
    }
  }
  const auto cancels = [&](double eps) { return any(nearest <= kCancelling * eps * (scale + double(discrete))); };

  Matrix<Wide, kAny> X = zeros_like(C);
  Real before = kInfinity;
  for (int k = 0; k < kMostRefinements && schur.converged && !cancels(Real::kEps); ++k) {
    Matrix<Real, kAny> correction = back_substitute(discrete, schur, as<Real>(eq.residual(X)));
    if (any(eq.is_symmetric)) correction = symmetric(correction);
    X = X + as<Wide>(correction);
    const Real change = size(eq.units.dual(correction));
    if (any(change <= Real::kEps * size(eq.units.dual(X)))) return {eq.units.dual(X), kOk};
    if (!any(change < 0.25 * before)) break;
    before = change;
  }
  // A stable F has a solution however near the boundary it is.
  LyapunovAnswer<Wide, kAny> answer = lyapunov(discrete, F, C, limits);
  rule(answer.status, Flags<Wide>::all(true), cancels(limits.eps) ? kSingular : kInaccurate);
  return answer;
}

}  // namespace safegap::SAFEGAP_ISA
