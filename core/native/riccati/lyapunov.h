// X = FᵀXF + C, or FᵀX + XF + C = 0, for a stable F, with a bound on the error.
#pragma once

#include "control/balance.h"
#include "control/error.h"

namespace safegap::SAFEGAP_ISA {

template <class T, int N> struct LyapunovAnswer {
  Matrix<T, N> X;
  Narrow<T> status;
};

constexpr double kSymmetricWithin = 100;  // roundings: a C this near its transpose gives a symmetric X

// The balanced equation.
template <class T, int N> struct Lyapunov {
  Time discrete;
  Units<T, N> units;
  Matrix<T, N> Phi, C;
  Flags<T> is_symmetric;

  Lyapunov(Time discrete, const Matrix<T, N>& F, const Matrix<T, N>& cost, const Limits& limits)
      : discrete(discrete), Phi(discrete ? shifted(F, -1.0) : F), C(cost) {
    const Narrow<T> skew = asymmetry(C);
    is_symmetric = skew <= kSymmetricWithin * limits.eps;
    if (any(is_symmetric & (skew > 0.0))) C = select(is_symmetric, symmetric(C), C);
    units = balance(Phi);
    Phi = units.dynamics(Phi), C = units.cost(C);
  }

  // Any matrix is the sum of a symmetric and a skew one, and the operator keeps them apart.
  SAFEGAP_OUTLINE Matrix<T, N> residual(const Matrix<T, N>& X) const {
    if (!any(!is_symmetric)) return drift(discrete, Phi, X) + C;
    const Matrix<T, N> ahead = X * Phi;
    const Matrix<T, N> general = t_times(Phi, discrete ? X + ahead : X) + ahead;
    return (any(is_symmetric) ? select(is_symmetric, drift(discrete, Phi, X), general) : general) + C;
  }
};

template <class T, int N>
SAFEGAP_OUTLINE LyapunovAnswer<T, N> lyapunov(Time discrete, const Matrix<T, N>& F, const Matrix<T, N>& C,
                                              const Limits& limits) {
  using V = Narrow<T>;
  const double tolerance = limits.solution / 2;
  V status = kOpen;
  rule(status, !(finite(F) & finite(C)), kNotFinite);
  const Lyapunov<T, N> eq(discrete, F, C, limits);
  const Flags<T> open = status == V(kOpen), skewed = open & !eq.is_symmetric;
  auto [X, solved] = stein(discrete, eq.Phi, eq.C, open & eq.is_symmetric);
  if (any(skewed)) {
    const Sum<T, N> general = stein(discrete, eq.Phi, eq.C, skewed, T::kEps, false);
    X = select(skewed, general.X, X), solved |= general.converged;
  }

  const auto both_ways = [&](const Matrix<T, N>& a) {
    if (!any(skewed)) return a;
    const auto sum = doubled(magnitude(a));
    return entrywise(a, [&](int k) { return select(skewed, T(sum[k]), a[k]); });
  };
  const Matrix<T, N> sizes = both_ways(X);
  Doubt<T, N> doubt(select(skewed, spread(sizes, ones<V, N>(X.rows())), diagonal_magnitude(X)));
  doubt.add_drift(
      discrete, eq.Phi, sizes, [&](const auto& v) { return spread(eq.Phi, v); },
      [&](const auto& v) { return spread_back(eq.Phi, v); });
  doubt.add(spread_back(both_ways(eq.C), doubt.t));
  const Vector<V, N> Delta = doubt.with(both_ways(eq.residual(X)));

  // A definite C bounds the error by a multiple of X itself, as in riccati.h.
  const T sign = select(narrow(eq.C[0]) < 0.0, T(-1.0), T(1.0));
  Flags<T> ok = solved & eq.is_symmetric & positive(sign * X) & positive(shifted(sign * eq.C, -2 / tolerance, Delta));
  const V balanced = size(X);
  X = eq.units.dual(X);
  if (any(solved & !ok)) {
    const auto [Y, holds] = error_bound<T, N>(discrete, eq.Phi, nullptr, Delta, solved & !ok);
    const V value = max(size(X) * (1.0 / X.rows()), size(diagonal_magnitude(X)));
    ok |= holds & (narrow(trace(eq.units.dual(Y))) <= tolerance * value);
  }
  rule(status, ok & finite(X) & clear_of_underflow(min(balanced, size(X))), kOk);
  return {moved(X), status};
}

}  // namespace safegap::SAFEGAP_ISA
