// Lyapunov and Riccati equations in double-double arithmetic. Nothing here is clever: the spare
// digits pay for the cancellation that a solver in working precision must avoid.
#pragma once

#include <optional>

#include "wide.h"

// Squaring amplifies rounding by 2^steps, so more steps than a Real has bits would show nothing.
constexpr int MAX_SQUARINGS = 100;
constexpr double VANISHED = 1e-45, EXPLODED = 1e140;
// Keeps a Cayley shift off the poles themselves.
constexpr double DETUNING = 1.1371;

// X = AᵀX(I + GX)⁻¹A + H, or AᵀX + XA − XGX + H = 0.
struct Equation {
  Matrix A, G, H;
};

// The geometric mean of the sizes of the eigenvalues.
inline double typical_pole(const Matrix& A) {
  double log_determinant = 0;
  solve(A, Matrix(A.rows, 0), &log_determinant);
  return std::exp(log_determinant / A.rows);
}

inline bool stable(Matrix A, bool discrete) {
  if (!discrete) {
    Matrix shift = DETUNING * typical_pole(A) * eye(A.rows);
    A = solve(shift - A, shift + A);
  }
  for (int k = 0; k < MAX_SQUARINGS && largest(A) < EXPLODED; k++, A = A * A)
    if (largest(A) < VANISHED) return true;
  return false;
}

// X = FᵀXF + C, or FᵀX + XF + C = 0, as one linear system in the entries of X.
inline Matrix lyapunov(const Matrix& F, const Matrix& C, bool discrete) {
  int n = F.rows;
  Matrix L(n * n, n * n), right(n * n, 1), X(n, n);
  for (int row = 0; row < n * n; row++)
    for (int column = 0; column < n * n; column++) {
      int i = row / n, j = row % n, k = column / n, l = column % n;
      L(row, column) = discrete ? Real(row == column) - F(k, i) * F(l, j)
                                : -(F(k, i) * Real(l == j) + Real(k == i) * F(l, j));
    }
  right.entries = C.entries;
  X.entries = solve(L, right).entries;
  return X;
}

inline double cayley_shift(const Equation& e) {
  int n = e.A.rows;
  Matrix hamiltonian(2 * n, 2 * n);
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) {
      hamiltonian(i, j) = e.A(i, j), hamiltonian(i, n + j) = -e.G(i, j);
      hamiltonian(n + i, j) = -e.H(i, j), hamiltonian(n + i, n + j) = -e.A(j, i);
    }
  return DETUNING * typical_pole(hamiltonian);
}

// The discrete equation with the same stabilizing solution as a continuous one.
inline Equation cayley(const Equation& e, double shift) {
  Matrix I = eye(e.A.rows), A = e.A - shift * I, M = inverse(A);
  Matrix W = (2 * shift) * inverse(A + e.G * t(M) * e.H);
  return {I + W, symmetric(W * e.G * t(M)), symmetric(t(W) * e.H * M)};
}

// The stabilizing solution of a discrete equation. Step k gives the cost of 2^k stages, so where
// costs must be `rising`, a fall shows at once that there is no solution.
inline std::optional<Matrix> doubling(Equation e, bool rising = false) {
  auto& [A, G, H] = e;
  Matrix I = eye(A.rows);
  for (int k = 0; k < MAX_SQUARINGS && largest(A) < EXPLODED; k++) {
    if (largest(A) < VANISHED) return largest(H) < INFINITY ? std::optional(H) : std::nullopt;
    Matrix W = inverse(I + G * H), WA = W * A, At = t(A), rise = At * (H * WA);
    for (int i = 0; rising && i < A.rows; i++)
      if (rise(i, i).high < -1e-12 * H(i, i).high) return std::nullopt;
    H = symmetric(H + rise), G = symmetric(G + A * (W * G) * At), A = A * WA;
  }
  return std::nullopt;
}

// What the state's cost adds to X along the loop F. Only a cross term can cancel it.
inline Matrix cancelling(const Matrix& F, const Matrix& Q, const Matrix& S, bool discrete) {
  return largest(S) > 0 ? lyapunov(F, Q, discrete) : Matrix(F.rows, F.rows);
}

struct Regulator {
  Matrix X, K;
};

// Doubling, refined by Newton's method unless the closed loop is too far from normal for that.
inline std::optional<Regulator> riccati(const Matrix& A, const Matrix& B, const Matrix& Q,
                                        const Matrix& R, const Matrix& S, bool discrete) {
  constexpr int MAX_STEPS = 40;
  constexpr double CONVERGED = 1e-13, ROUNDING = 1e-27;
  Matrix RS = solve(R, t(S));
  Equation e{A - B * RS, symmetric(B * solve(R, t(B))), symmetric(Q - S * RS)};
  auto start = doubling(discrete ? e : cayley(e, cayley_shift(e)));
  if (!start) return std::nullopt;
  auto gain = [&](const Matrix& X) {
    return discrete ? solve(R + t(B) * X * B, t(B) * X * A + t(S)) : solve(R, t(B) * X + t(S));
  };
  Matrix X = *start;
  double terms = largest(cancelling(A - B * gain(X), Q, S, discrete)), change = INFINITY;
  for (int k = 0; k < MAX_STEPS; k++) {
    Matrix K = gain(X), F = A - B * K, cost = Q + t(K) * R * K - S * K - t(S * K);
    Matrix residual = cost + (discrete ? t(F) * X * F - X : t(F) * X + X * F);
    Matrix step = symmetric(lyapunov(F, residual, discrete));
    X = X + step;
    double before = change;
    change = largest(step) / std::max(largest(X), terms);
    if (change < ROUNDING || (change < CONVERGED && change > before / 4)) break;
  }
  if (!(change < CONVERGED)) X = *start;
  Matrix K = gain(X);
  return stable(A - B * K, discrete) ? std::optional(Regulator{X, K}) : std::nullopt;
}
