// A diagonal change of units, by powers of two so that it rounds nothing.
//
// Osborne, "On pre-conditioning of matrices", 1960, applied to the Hamiltonian [E, G; H, Eᵀ] in the
// way that keeps its structure: Benner, "Symplectic balancing of Hamiltonian matrices", 2001.
#pragma once

#include "linalg/matrix.h"

namespace safegap::SAFEGAP_ISA {

// The state is x = diag(d) x̃.
template <class T, int N> struct Units {
  Vector<Narrow<T>, N> d, inverse;

  template <class U> Matrix<U, N> dynamics(const Matrix<U, N>& A) const { return scaled(inverse, A, d); }
  template <class U> Matrix<U, N> cost(const Matrix<U, N>& Q) const { return scaled(d, Q, d); }
  // Of a Gramian, and the way back for a cost.
  template <class U> Matrix<U, N> dual(const Matrix<U, N>& G) const { return scaled(inverse, G, inverse); }
};

constexpr int kMostSweeps = 60;       // each halves an imbalance's exponent, or passes it down a chain
constexpr double kImbalance = 6;      // a step changes a ratio by 4 or more, so less could cycle

// All states move at once, each by half of its step. E's diagonal counts on both sides, which
// stops a triangular E from drifting. Pass no G and H to balance E alone.
template <class T, int N>
SAFEGAP_OUTLINE Units<T, N> balance(const Matrix<T, N>& E, const Matrix<T, N>* G, const Matrix<T, N>* H) {
  using V = Narrow<T>;
  const int n = E.rows();
  Units<T, N> units{ones<V, N>(n), ones<V, N>(n)};
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    Vector<V, N> rows = spread(E, units.d), columns = spread_back(E, units.inverse);
    if (G) rows = rows + spread_back(*G, units.inverse), columns = columns + spread_back(*H, units.d);
    Flags<T> moving = Flags<T>::all(false);
    for (int i = 0; i < n; ++i) {
      const V row = rows[i] * units.inverse[i], column = columns[i] * units.d[i];
      const V low = min(row, column), high = max(row, column);
      const Flags<T> moves = (high > kImbalance * low) & (low > 0.0) & finite(row + column);
      const V unit = select(moves, units.d[i] * power_of_two(row, column, 2), units.d[i]);
      put(units.d[i], unit), put(units.inverse[i], exact_inverse(unit));
      moving |= moves;
    }
    if (!any(moving)) break;
  }
  return units;
}

template <class T, int N> Units<T, N> balance(const Matrix<T, N>& E) { return balance<T, N>(E, nullptr, nullptr); }

}  // namespace safegap::SAFEGAP_ISA
