// ΦᵀX + XΦ + hΦᵀXΦ + C = 0 for a stable loop, by squaring.
//
// Smith, "Matrix equation XA + BX = C", 1968, after the map of moebius.h. The powers of the loop
// vanish only if it is stable, so convergence is the test of stability too.
#pragma once

#include "control/doubling.h"

namespace safegap::SAFEGAP_ISA {

template <class T, int N>
SAFEGAP_OUTLINE Sum<T, N> stein(Time discrete, const Matrix<T, N>& Phi, Matrix<T, N> X, Flags<T> active,
                                Narrow<T> tolerance = T::kEps, bool is_symmetric = true) {
  const auto through = [&](const Matrix<T, N>& F) {
    return is_symmetric ? sym_t_times(F, X * F) : t_times(F, X * F);
  };
  const Narrow<T> shift = moebius_shift(discrete, squares(Phi) * (1.0 / Phi.rows()));
  const T e = shift;
  Matrix<T, N> F = shifted(Phi, e);
  if (!discrete || any(shift < 1.0)) {  // where ε = 1, this changes no bit
    const T c = discrete ? T(1.0) - e : T(1.0);
    const Matrix<T, N> resolvent = inverse(shifted(-c * Phi, e));
    F = resolvent * F;
    X = e * (T(1.0) + c) * through(resolvent);
  }
  Flags<T> converged = Flags<T>::all(false);
  for (int k = 0; k < kMostDoublings<T>; ++k) {
    const Narrow<T> left = squares(F);
    active &= left < kInfinity;
    if (!any(active)) break;
    const Matrix<T, N> growth = through(F);
    for_each<N>(0, X.count(), SAFEGAP_BODY(i) { X[i] = select(active, X[i] + growth[i], X[i]); });
    const Flags<T> last = active & (left * left <= tolerance);
    converged |= last, active &= !last;
    if (!any(active)) break;
    F = F * F;
  }
  return {moved(X), converged};
}

constexpr double kRough = 1e-4;  // the tolerance of a sum that only steers or sizes something

// The loop's Gramian: the sum of Fᵏ C Fᵏᵀ, or its integral.
template <class T, int N>
Sum<T, N> gramian(Time discrete, const Matrix<T, N>& Phi, const Matrix<T, N>& C, Flags<T> active,
                  Narrow<T> tolerance = kRough) {
  return stein(discrete, transposed(Phi), C, active, tolerance);
}

template <class T, int N> bool stable(Time discrete, const Matrix<T, N>& Phi) {
  return any(stein(discrete, Phi, zeros_like(Phi), Flags<T>::all(true), kRough).converged);
}

}  // namespace safegap::SAFEGAP_ISA
