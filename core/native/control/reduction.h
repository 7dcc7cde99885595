// Cyclic reduction: doubling in terms of X⁻¹, for a cost that is definite.
//
// With P = H⁻¹, the costates λ₀, λ₁, … of a trajectory have the quadratic form
// Σ |λₖ − Aᵀλₖ₊₁|²_P + |λₖ₊₁|²_G, whose matrix is block tridiagonal. Its least value for a given λ₀
// is λ₀ᵀX⁻¹λ₀. Eliminating every other costate leaves a matrix of the same kind, and the whole is a
// Cholesky factorisation: it needs no pivoting, and takes 3.2 products a step where doubling.h takes
// 7.3. It loses as many digits as X⁻¹ is smaller than P. Meini, "Efficient computation of the extreme
// solutions of X + A*X⁻¹A = Q and X − A*X⁻¹A = Q", 2002.
#pragma once

#include "control/limits.h"
#include "linalg/ldl.h"

namespace safegap::SAFEGAP_ISA {

// The form is Σ λₖᵀ(near)λₖ − 2λₖ₊₁ᵀ(link)λₖ + λₖ₊₁ᵀ(far)λₖ₊₁.
template <class T, int N> struct Chain {
  Matrix<T, N> near, link, far;
};

constexpr int kMostReductions = 26;  // enough for a pole 1e-6 from the circle

// Once the links have vanished, `near` is the least value's matrix. A lane stops where a pivot shows
// that the form is not positive. A step's loss is about the square of the last, relative to a pivot.
template <class T, int N> SAFEGAP_OUTLINE Flags<T> reduce(Chain<T, N>& given, Flags<T> active, T tolerance = T::kEps) {
  Chain<T, N> held;  // a copy can stay in registers
  if constexpr (kInRegisters) held = given;
  Chain<T, N>& chain = kInRegisters ? held : given;
  const int n = chain.link.rows();
  Flags<T> converged = Flags<T>::all(false);
  for (int step = 0; step < kMostReductions && any(active); ++step) {
    Matrix<T, N> pivot(n, n), back(n, n);
    for_upper<N>(n, SAFEGAP_ENTRY(i, j) {
      pivot(i, j) = chain.near(i, j) + chain.far(i, j);
      back(i, j) = chain.link(j, i), back(j, i) = chain.link(i, j);
    });
    active &= eliminate(pivot);
    const Matrix<T, N> U = substitute<kForward>(pivot, chain.link), V = substitute<kForward>(pivot, back);

    T softness = 0.0;  // about the norm of the pivot's inverse, in the units of its diagonal
    Vector<T, N> weights(n, 1);
    over<N>(0, n, SAFEGAP_BODY(i) {
      weights[i] = select(active, pivot(i, i), T(0.0));
      softness = fma(weights[i], chain.near(i, i) + chain.far(i, i), softness);
    });
    // Subtract WᵀD⁻¹W from `block`, leave D⁻¹W in `back`, and return the relative loss.
    const auto lower = [&](Matrix<T, N>& block, const Matrix<T, N>& W) __attribute__((always_inline)) {
      for_entries<N, N>(n, n, SAFEGAP_ENTRY(i, j) { back(i, j) = W(i, j) * weights[i]; });
      const Matrix<T, N> fall = inline_product<N, N, kFlipped, kAsIs, true, false>(W, back);
      for_upper<N>(n, SAFEGAP_ENTRY(i, j) { block(i, j) = block(i, j) - fall(j, i); });
      T loss = 0.0;
      over<N>(0, n, SAFEGAP_BODY(i) { loss = fma(fall(i, i), weights[i], loss); });
      return loss;
    };
    const T far_loss = lower(chain.far, V), near_loss = lower(chain.near, U);
    const Flags<T> last = active & (far_loss * near_loss * softness <= tolerance * double(n));
    converged |= last, active &= !last;
    if (any(active)) chain.link = inline_product<N, N, kFlipped, kAsIs, false>(V, back);
  }
  for_upper<N>(n, SAFEGAP_ENTRY(i, j) { chain.near(j, i) = chain.near(i, j), chain.far(j, i) = chain.far(i, j); });
  if constexpr (kInRegisters) given = held;
  return converged;
}

}  // namespace safegap::SAFEGAP_ISA
