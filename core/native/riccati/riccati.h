// The DARE and the CARE: balance, double, and bound the errors of X and K.
#pragma once

#include "control/problem.h"
#include "linalg/wide.h"

namespace safegap::SAFEGAP_ISA {

template <class T, int N, int M> struct RiccatiAnswer {
  Matrix<T, N> X, Phi;
  Matrix<T, M, N> K;
  Narrow<T> residual, status;
  Flags<T> differentiable;
};

// The bounds are on sums of magnitudes and the promise is on any usual norm, so they keep this share.
constexpr double kShareOfPromise = 0.5;

// Whether an error of X within ±Y keeps X and K to the promise, in the user's units.
template <class T, int N, int M>
SAFEGAP_OUTLINE Flags<T> accurate(const Problem<T, N, M>& p, const Units<T, N>& units, const Matrix<T, N>& X,
                                  const Expansion<T, N, M>& at, const Matrix<T, N>& Y, const Limits& limits) {
  using V = Narrow<T>;
  const int n = X.rows(), m = at.K.rows();
  const Vector<V, N>& w = units.inverse;
  const double tolerance = kShareOfPromise * limits.solution;

  // An X near zero is measured against the rounding of the costs that cancel in it.
  const V rate = size(at.Phi);
  const V floor = limits.eps / (p.discrete ? rate * (2.0 + rate) : 2.0 * rate);
  V error = 0.0, value = 0.0;
  for (int i = 0; i < n; ++i) {
    const V weight = w[i] * w[i];
    error = fma(magnitude(Y(i, i)), weight, error);
    value = fma(fma(magnitude(p.Q(i, i)), floor, magnitude(X(i, i))), weight, value);
  }
  Flags<T> holds = error <= tolerance * value;
  if (any(!holds)) holds |= error * n <= tolerance * inner(w, spread(X, w));  // an indefinite X

  // K moves by L Y F, whose entries are at most the roots of (L Y Lᵀ)ᵢᵢ (FᵀY F)ⱼⱼ, and FᵀY F ⪯ Y.
  const auto roots = entrywise(w, [&](int i) { return sqrt(magnitude(Y(i, i))); });
  const auto through = p.discrete ? spread_back(at.F, roots) : roots;
  V columns = 0.0, rows = 0.0, row_squares = 0.0;
  for (int j = 0; j < n; ++j) columns = fma(min(roots[j], through[j]), w[j], columns);
  const Matrix<T, M, N> LY = at.L * Y;
  for (int i = 0; i < m; ++i) {
    T square = 0.0;
    for (int j = 0; j < n; ++j) square = fma(LY(i, j), at.L(i, j), square);
    rows = rows + sqrt(magnitude(square)), row_squares = row_squares + magnitude(square);
  }
  const Vector<V, M> used = spread(at.K, w);
  const Vector<V, N> next = p.discrete ? spread(p.A, w) + spread(p.B, used) : w;
  Vector<V, M> terms = spread_back(p.B, spread_back(X, next)) + spread_back(p.R, used);
  if (p.cross) terms = terms + spread_back(p.S, w);
  const V rounded = size(spread(at.W_inverse, terms));
  const V gain_error = fma(rounded, rounding<T>(n), rows * columns);
  // So is a K near zero, against the rounding of its factors.
  const V factors = fma(size(at.L) * size(diagonal_magnitude(X)), size(next), rounded);
  Flags<T> gain_holds = gain_error <= tolerance * fma(factors, V::kEps, size(used));
  if (any(holds & !gain_holds)) {  // sharper: in the Frobenius norm it moves by at most √(tr(L Y Lᵀ) ‖Y‖)
    const V moved = sqrt(row_squares * sqrt(squares(units.dual(Y)))), gain = sqrt(squares(scaled_columns(at.K, w)));
    gain_holds |= (fma(rounded, rounding<T>(n), moved) <= limits.solution * gain) & (moved > 0.0) & finite(gain);
  }
  return holds & gain_holds & finite(value) & clear_of_underflow(min(min(size(used), size(at.K)), value));
}

template <class T, int N, int M>
SAFEGAP_OUTLINE Narrow<T> relative_residual(const Problem<T, N, M>& p, const Matrix<T, N>& X, const Expansion<T, N, M>& at) {
  const Narrow<T> terms = size(p.Q) + size(at.cost) + (p.discrete ? 2.0 * size(X) : size(at.cost));
  return size(at.residual) / (terms + T::kTiny);
}

template <class T, int N, int M>
SAFEGAP_OUTLINE RiccatiAnswer<T, N, M> riccati_answer(const Problem<T, N, M>& p, const Units<T, N>& units,
                                                      const Matrix<T, N>& X, const Expansion<T, N, M>& at) {
  return {units.dual(X), scaled(units.d, at.Phi, units.inverse), scaled_columns(at.K, units.inverse),
          relative_residual(p, X, at), kOpen, Flags<T>::all(true)};
}

// If X ≻ 0 and Q_K ≻ 2Δ/θ, then X is a Lyapunov function for the loop and Y = θX bounds the error,
// so no equation need be solved for it. This θ is also below the root of the rounding, which makes
// the quadratic term negligible. That X ≻ 0 is for the caller to show.
template <class T, int N, int M>
SAFEGAP_OUTLINE Flags<T> certified_by_cost(const Problem<T, N, M>& p, const Units<T, N>& units, const Matrix<T, N>& X,
                                           const Expansion<T, N, M>& at, const Limits& limits) {
  constexpr double kLeast = T::kEps > 1e-10 ? 1e-4 : 4e-10, kMost = T::kEps > 1e-10 ? 4e-4 : 4e-9;
  T theta = kLeast;
  for (int i = 0; i < X.rows(); ++i) theta = max(theta, 2.5 * at.Delta[i] / abs(p.Q(i, i)));
  theta = select(theta <= kMost, theta, kLeast);
  const Flags<T> ok = positive(shifted(at.cost, -2.0 / theta, at.Delta));
  return any(ok) ? ok & accurate(p, units, X, at, theta * X, limits) : ok;
}

// With a large pole, the derivative rule's terms cancel: in F if that is small, and else in XF.
template <class T, int N, int M>
SAFEGAP_OUTLINE Flags<T> keeps_loop(const Problem<T, N, M>& p, const Expansion<T, N, M>& at, const Limits& limits) {
  if (!p.discrete) return Flags<T>::all(true);
  const double most = limits.derivative / (kRuleRoundings * Real::kEps);
  const Narrow<T> plant = squares(p.A), loop = squares(at.F);
  return (plant <= most * most * loop) & (plant * loop <= most * most);
}

template <class T> struct Verdict {
  Flags<T> ok, bounded;  // the error has a bound, though perhaps not one that keeps the promise
};

template <class T, int N, int M>
SAFEGAP_OUTLINE Verdict<T> certified_by_bound(const Problem<T, N, M>& p, const Units<T, N>& units, const Matrix<T, N>& X,
                                              const Expansion<T, N, M>& at, Flags<T> active, const Limits& limits) {
  using V = Narrow<T>;
  const Matrix<V, N> G = as<V>(at.G(p));
  const auto [Y, holds] = error_bound(p.discrete, as<V>(at.Phi), &G, at.Delta, active);
  return {holds & accurate(p, units, X, at, as<T>(Y), limits), holds};
}

template <class T, int N, int M>
SAFEGAP_OUTLINE Verdict<T> certified(const Problem<T, N, M>& p, const Units<T, N>& units, const Matrix<T, N>& X,
                                     const Expansion<T, N, M>& at, Flags<T> active, const Limits& limits) {
  const Flags<T> ok = active & positive(X) & certified_by_cost(p, units, X, at, limits);
  if (!any(active & !ok)) return {ok, ok};
  const Verdict<T> found = certified_by_bound(p, units, X, at, active & !ok, limits);
  return {ok | found.ok, ok | found.bounded};
}

// One more step of Newton's method, where the rounding of the residual is all that stands in the
// way. The residuals are in double-double, and the solves are not.
template <class T, int N, int M>
SAFEGAP_OUTLINE Flags<T> polish(const Problem<T, N, M>& p, const Units<T, N>& units, Matrix<T, N>& X, Expansion<T, N, M>& at,
                                Flags<T> active, const Limits& limits) {
  using W = Twice<T>;
  const Problem<W, N, M> wide{p.discrete, p.cross, as<W>(p.A), as<W>(p.Q), as<W>(p.B), as<W>(p.cross ? p.S : p.B), as<W>(p.R)};
  const Matrix<T, N> residual = as<T>(Expansion<W, N, M>(wide, as<W>(X)).residual);
  const Matrix<W, N> exact = as<W>(X) + as<W>(stein(p.discrete, at.Phi, residual, active, kRough * kRough).X);
  const Expansion<W, N, M> there(wide, exact);
  const Flags<T> ok = certified_by_bound<W, N, M>(wide, {units.d, units.inverse}, exact, there, active, limits).ok;
  X = select(ok, as<T>(exact), X), at.K = select(ok, as<T>(there.K), at.K), at.Phi = select(ok, as<T>(there.Phi), at.Phi);
  at.residual = select(ok, as<T>(there.residual), at.residual);
  return ok;
}

// Doubling, then one step of Newton's method where that is not enough: Kleinman, "On an iterative
// technique for Riccati equation computations", 1968. What it cannot certify stays open.
template <class T, int N, int M>
SAFEGAP_OUTLINE RiccatiAnswer<T, N, M> riccati(Problem<T, N, M>& p, const Limits& limits) {
  T status = check_inputs(p, limits, Flags<T>::all(true));
  Equation<T, N> eq = p.equation();
  const Units<T, N> units = balance(eq.E, &eq.G, &eq.H);
  p.rescale(units);
  auto [X, solved] =
      doubling<T, N>(p.discrete, {units.dynamics(eq.E), units.dual(eq.G), units.cost(eq.H)}, status == T(kOpen));
  Expansion<T, N, M> at(p, X);
  Flags<T> ok = certified(p, units, X, at, solved, limits).ok, delicate = Flags<T>::all(T::kEps < limits.eps);
  if constexpr (T::kEps < 1e-10)
    if (const Flags<T> again = solved & !ok; any(again)) {
      X = select(again, X + stein(p.discrete, at.Phi, at.residual, again, kRough * kRough).X, X);
      at = Expansion<T, N, M>(p, X);
      const Verdict<T> second = certified(p, units, X, at, again, limits);
      ok |= second.ok;
      if constexpr (!kInRegisters)  // there it would double the stack that a GPU keeps for every thread
        if (const Flags<T> rough = second.bounded & !ok; any(rough)) ok |= polish(p, units, X, at, rough, limits), delicate |= rough;
    }

  RiccatiAnswer<T, N, M> answer = riccati_answer(p, units, X, at);
  answer.differentiable = keeps_loop(p, at, limits);
  // With K as it will be stored the loop must be stable, and its conditioning decides the derivative.
  if (any(ok & delicate)) {
    const T growth = amplification(p.discrete, p.E() - p.B * as_stored(at.K, limits), ok & delicate);
    ok &= (!delicate) | (growth * limits.eps <= limits.derivative);
  }
  rule(status, ok, kOk);
  answer.status = status;
  return answer;
}

}  // namespace safegap::SAFEGAP_ISA
