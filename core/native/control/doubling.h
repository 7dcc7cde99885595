// The structure-preserving doubling algorithm, for the stabilizing solution of a Riccati equation.
//
// Chu, Fan, Lin and Wang, "Structure-preserving algorithms for periodic discrete-time algebraic
// Riccati equations", 2004. After k steps H is the cost over a horizon of 2ᵏ, and its error is of
// the order of ‖A‖².
#pragma once

#include "control/limits.h"
#include "control/moebius.h"

namespace safegap::SAFEGAP_ISA {

template <class T, int N> struct Sum {
  Matrix<T, N> X;
  Flags<T> converged;
};

// With `rising`, the cost must grow with the horizon, as in a game at a feasible level. A lane
// where it falls is dropped at once, and does not wander until the cap.
template <class T, int N>
SAFEGAP_OUTLINE Sum<T, N> doubling(Time discrete, const Equation<T, N>& equation, Flags<T> active,
                                   bool rising = false, Narrow<T> tolerance = T::kEps) {
  constexpr double kRoundingDip = 1e-6;  // relative: a smaller fall may be rounding
  Equation<T, N> eq = mapped(discrete, equation);
  Matrix<T, N> &A = eq.E, &G = eq.G, &H = eq.H;
  Flags<T> converged = Flags<T>::all(false);
  for (int k = 0; k < kMostDoublings<T>; ++k) {
    const Narrow<T> left = squares(A);
    active &= left < kInfinity;
    if (!any(active)) break;
    Matrix<T, N> W = G * H;
    add_identity(W, 1.0);
    const LU<T, N> factors(W);
    const Matrix<T, N> WA = factors.solve(A), growth = sym_t_times(A, H * WA);
    if (rising) active &= narrow(trace(growth)) >= -kRoundingDip * magnitude(trace(H));
    for_each<N>(0, H.count(), SAFEGAP_BODY(i) { H[i] = select(active, H[i] + growth[i], H[i]); });
    const Flags<T> last = active & (left * max(left, squares(WA)) <= tolerance);
    converged |= last, active &= !last;
    if (!any(active)) break;
    const Matrix<T, N> reach = sym_times_t(A * factors.solve(G), A);
    for_each<N>(0, G.count(), SAFEGAP_BODY(i) { G[i] = G[i] + reach[i]; });
    A = A * WA;
  }
  return {moved(H), converged};
}

}  // namespace safegap::SAFEGAP_ISA
