// A linear-quadratic problem, and its Riccati equation expanded around any X.
//
// With the gain K that belongs to X, the residual is written ΦᵀX + XΦ + hΦᵀXΦ + Q_K, where Q_K is
// the cost of u = −Kx. Its terms do not cancel for a large pole, and an error in K enters it only
// to second order. The error X* − X solves the equation (Φ, BW⁻¹Bᵀ, residual) with W = R + hBᵀXB:
// Mehrmann and Tan, "Defect correction methods for the solution of algebraic Riccati equations", 1988.
#pragma once

#include "control/balance.h"
#include "control/error.h"

namespace safegap::SAFEGAP_ISA {

template <class T, int N, int M> struct Problem {
  Time discrete;
  Cross cross;  // without `cross`, S is not read
  Matrix<T, N> A, Q;
  Matrix<T, N, M> B, S;
  Matrix<T, M> R;

  Matrix<T, N> E() const { return discrete ? shifted(A, -1.0) : A; }

  // The equation around X = 0. R must be invertible.
  SAFEGAP_OUTLINE Equation<T, N> equation() const {
    const LU<T, M> weight(R);
    const Matrix<T, N> G = sym_times(B, weight.solve(transposed(B)));
    if (!cross) return {E(), G, Q};
    const Matrix<T, M, N> K = weight.solve(transposed(S));
    return {E() - B * K, G, Q - sym_times(S, K)};
  }

  void rescale(const Units<T, N>& units) {
    A = units.dynamics(A), Q = units.cost(Q), B = scaled_rows(units.inverse, B);
    if (cross) S = scaled_rows(units.d, S);
  }

  SAFEGAP_OUTLINE Matrix<T, N> cost_of(const Matrix<T, M, N>& K) const {
    const Matrix<T, N> cost = Q + congruent(R, K);
    return cross ? cost - doubled(S * K) : cost;
  }

  // The rounding of `drift(E − BK, X) + cost_of(K)`.
  SAFEGAP_OUTLINE void add_rounding(Doubt<T, N>& doubt, const Matrix<T, N>& X, const Matrix<T, M, N>& K,
                                    const Matrix<T, N>& Phi) const {
    const Matrix<T, N> plant = E();
    doubt.add_drift(
        discrete, Phi, X, [&](const auto& v) { return spread(plant, v) + spread(B, spread(K, v)); },
        [&](const auto& v) { return spread_back(plant, v) + spread_back(K, spread_back(B, v)); });
    const auto used = spread(K, doubt.t);
    doubt.add(spread_back(Q, doubt.t) + spread_back(K, spread_back(R, used)));
    if (cross) doubt.add(spread(S, used) + spread_back(K, spread_back(S, doubt.t)));
  }
};

// Name what is wrong with the operands, if anything, and make Q and R symmetric.
template <class T, int N, int M>
SAFEGAP_OUTLINE Narrow<T> check_inputs(Problem<T, N, M>& p, const Limits& limits, Flags<T> others_finite) {
  Narrow<T> status = kOpen;
  if (p.cross) others_finite &= finite(p.S);
  rule(status, !(others_finite & finite(p.A) & finite(p.B) & finite(p.Q) & finite(p.R)), kNotFinite);
  const Narrow<T> skew = asymmetry(p.Q) + asymmetry(p.R);
  rule(status, skew > limits.asymmetry, kNotSymmetric);
  if (any(skew > 0.0)) p.Q = symmetric(p.Q), p.R = symmetric(p.R);
  return status;
}

template <class T, int N, int M> struct Expansion {
  Matrix<T, M> W_inverse;
  Matrix<T, M, N> K, L;  // L = W⁻¹Bᵀ
  Matrix<T, N> F, Phi, cost, residual;  // F = A − BK, which keeps digits that Φ + I would lose
  Vector<Narrow<T>, N> Delta;

  SAFEGAP_OUTLINE Expansion(const Problem<T, N, M>& p, const Matrix<T, N>& X) {
    const Matrix<T, M, N> BX = t_times(p.B, X);
    const LU<T, M> weight(p.discrete ? p.R + sym_times(BX, p.B) : p.R);
    const Matrix<T, M, N> pull = p.discrete ? BX * p.A : BX;
    K = weight.solve(p.cross ? pull + transposed(p.S) : pull);
    W_inverse = weight.inverse();
    L = times_t(W_inverse, p.B);
    const Matrix<T, N> feedback = p.B * K;
    F = p.A - feedback, Phi = p.E() - feedback, cost = p.cost_of(K);
    residual = drift(p.discrete, Phi, X) + cost;
    Doubt<T, N> doubt(diagonal_magnitude(X));
    p.add_rounding(doubt, X, K, Phi);
    Delta = doubt.with(residual);
  }

  Matrix<T, N> G(const Problem<T, N, M>& p) const { return sym_times(p.B, L); }
};

}  // namespace safegap::SAFEGAP_ISA
