// From a residual to a bound on the error, rounding included.
//
// Let ℒ be the closed loop's Lyapunov operator, and Δ a diagonal matrix with −Δ ⪯ residual ⪯ Δ for
// the residual that exact arithmetic would give. Let −ℒ(Y) = 2Δ. If the equation's quadratic term
// at Y is below Δ, then X + Y and X − Y satisfy it with inequalities of opposite signs, and the
// stabilizing solution lies between them: Lancaster and Rodman, "Algebraic Riccati Equations",
// 1995, chapters 9 and 13. Rounding is counted to first order, entry by entry.
#pragma once

#include "control/stein.h"
#include "linalg/definite.h"

namespace safegap::SAFEGAP_ISA {

// The relative rounding of a few chained products of length n. It grows like √n: Higham and Mary,
// "A new approach to probabilistic rounding error analysis", 2019.
template <class T> SAFEGAP_INLINE double rounding(int n) { return T::kEps * (1 + __builtin_sqrt(n) / 4); }

// ΦᵀX + XΦ + hΦᵀXΦ, for a symmetric X.
template <class T, int N>
SAFEGAP_OUTLINE Matrix<T, N> drift(Time discrete, const Matrix<T, N>& Phi, const Matrix<T, N>& X) {
  const Matrix<T, N> ahead = X * Phi;
  return discrete ? doubled(ahead) + sym_t_times(Phi, ahead) : doubled(ahead);
}

// A symmetric matrix with entries of at most N lies within ±diag(N t / t), for any positive t.
// This gathers N t, term by term. The bound is tight when 1/t² follows the matrix's diagonal.
template <class T, int N> class Doubt {
 public:
  using V = Narrow<T>;
  using Column = Vector<V, N>;
  Column t;

  explicit Doubt(const Column& diagonal) : t(diagonal.rows(), 1), rounded_(zeros_like(diagonal)) {
    const V total = size(diagonal) + T::kTiny;
    for (int i = 0; i < t.rows(); ++i) t[i] = power_of_two(total, fma(total, V::kEps, diagonal[i]), 1);
  }

  void add(const Column& terms) { rounded_ = rounded_ + terms; }

  // The rounding of `drift` and of Φ itself, where `slip(v)` and `slip_back(v)` multiply by the
  // magnitudes of the terms that were summed to give Φ, and by their transpose.
  template <class Slip, class Back>
  SAFEGAP_INLINE void add_drift(Time discrete, const Matrix<T, N>& Phi, const Matrix<T, N>& X, Slip slip, Back slip_back) {
    const Column moved = spread_back(X, slip(t));
    add(discrete ? moved + spread_back(Phi, moved) : moved);
    add(slip_back(spread_back(X, discrete ? t + spread(Phi, t) : t)));
  }

  // Δ, given the computed residual.
  Column with(const Matrix<T, N>& residual) const {
    const Column sum = plus(spread_back(residual, t), rounding<T>(t.rows()), rounded_);
    return entrywise(t, [&](int i) { return sum[i] * exact_inverse(t[i]); });
  }
  Column rounding_alone() const {
    return entrywise(t, [&](int i) { return rounded_[i] * rounding<T>(t.rows()) * exact_inverse(t[i]); });
  }

 private:
  Column rounded_;
};

// The least share of Δ that any state is given, so that Y is definite and every mode is seen.
template <class T> constexpr double kDoubtFloor = T::kEps > 1e-10 ? 1e-7 : 1e-10;

template <class T, int N> struct ErrorBound {
  Matrix<T, N> Y;
  Flags<T> holds;  // the loop is stable, and the error is within ±Y
};

// G is the quadratic term's matrix, or null for a linear equation.
template <class T, int N>
SAFEGAP_OUTLINE ErrorBound<T, N> error_bound(Time discrete, const Matrix<T, N>& Phi, const Matrix<T, N>* G,
                                             const Vector<Narrow<T>, N>& Delta, Flags<T> active) {
  using V = Narrow<T>;
  constexpr double kTrusted = 0.1;  // the relative error up to which Y's own rounding is ignored
  const V total = size(Delta), scale = 1.0 / (total + T::kTiny);
  const auto shares = entrywise(Delta, [&](int i) { return fma(Delta[i], scale, kDoubtFloor<T>); });
  auto [Y, holds] = stein(discrete, Phi, shifted(zeros_like(Phi), 2.0, shares), active, kDoubtFloor<T> / 4);
  holds &= narrow(trace(Y)) * sqrt(squares(Phi)) * T::kEps < kTrusted;
  if (G) {
    const Matrix<T, N> quadratic = congruent(*G, discrete ? Y + Y * Phi : Y);
    const auto weights = entrywise(shares, [&](int i) { return 1.0 / sqrt(shares[i]); });
    const auto sums = spread_back(quadratic, weights);
    for (int i = 0; i < Y.rows(); ++i) holds &= sums[i] * weights[i] * total < 0.75;
  }
  return {T(total) * Y, holds & finite(total)};
}

// How many times a relative change in Φ grows in the solution of its Lyapunov equation, roughly.
// It is infinite if the loop is not stable.
template <class T, int N>
SAFEGAP_OUTLINE Narrow<T> amplification(Time discrete, const Matrix<T, N>& Phi, Flags<T> active) {
  const auto [Y, stable] = stein(discrete, Phi, identity<T, N>(Phi.rows()), active, kRough);
  return select(stable, narrow(trace(Y)) * sqrt(squares(Phi)) * (1.0 / Phi.rows()), Narrow<T>(kInfinity));
}

}  // namespace safegap::SAFEGAP_ISA
