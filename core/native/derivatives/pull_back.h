// The linear solves behind the derivative rules. `portable.py` states the formulae.
#pragma once

#include "control/balance.h"
#include "control/stein.h"

namespace safegap::SAFEGAP_ISA {

template <class T, int N>
SAFEGAP_OUTLINE Matrix<T, N> balanced_stein(Time discrete, const Matrix<T, N>& Phi, const Matrix<T, N>& C,
                                            Flags<T> active, bool is_symmetric) {
  const Units<T, N> units = balance(Phi);
  return units.dual(stein(discrete, units.dynamics(Phi), units.cost(C), active, T::kEps, is_symmetric).X);
}

// The adjoint of a Riccati solution. Each cotangent is a product or two away from it.
template <class T, int N, int M> struct Adjoint {
  Matrix<T, M, N> P;
  Matrix<T, N> Lambda, push;

  Adjoint(Time discrete, const Matrix<T, N, M>& B, const Matrix<T, M>& R, const Matrix<T, N>& X,
          const Matrix<T, N>& Phi, const Matrix<T, N>& F, const Matrix<T, N>& X_bar, const Matrix<T, M, N>& K_bar,
          Flags<T> active) {
    P = solve(discrete ? symmetric(R) + congruent(X, B) : symmetric(R), K_bar);
    const Matrix<T, N> BP = B * P, drive = symmetric(X_bar + (discrete ? times_t(BP, F) : BP));
    Lambda = balanced_stein(discrete, transposed(Phi), drive, active, true);
    push = discrete ? plus(BP, 2.0, F * Lambda) : 2.0 * Lambda;
  }
};

}  // namespace safegap::SAFEGAP_ISA
