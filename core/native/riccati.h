// Doubling and its certificate. doubling.py and certificate.py derive the same steps in JAX.
#pragma once

#include "algebra.h"

namespace safegap::SAFEGAP_ISA {
namespace {

template <class V> struct Doubled {
  Mask<V> converged;
  V steps, first_trace, second_trace;  // tr F^N and tr F^2N, for N = 2^steps
};

// Replaces H by the solution of X = H + AᵀX(I + GX)⁻¹A, and uses up A and G.
// With `salvaged`, that gets the solution, or failing that the iterate that moved least.
template <class V, class Square>
Doubled<V> double_up(Arena<V> arena, Square A, Square G, Square H, bool monotone, bool traces,
                     const Square* salvaged = nullptr) {
  const auto n = A.rows;
  Square W = arena.matrix(n, n), M = arena.matrix(n, n), T = arena.matrix(n, n),
         U = arena.matrix(n, n);
  Doubled<V> result{};
  Mask<V> running = ~Mask<V>{};
  V least = splat<V>(__builtin_inf());
  for (int step = 0; step < Number<V>::doublings; ++step) {
    Arena<V> local = arena;
    multiply(W, G, H);
    for (int i = 0; i < n; ++i) W(i, i) += 1;
    const Factors factors(local, W);
    EACH(M, M(i, j) = A(i, j));
    factors.solve(M);
    multiply(T, H, M);
    multiply_symmetric(U, A.t(), T);
    EACH(H, H(i, j) = running ? H(i, j) + U(i, j) : H(i, j));

    const V power = squared_norm(M), remainder = larger(squared_norm(A), power) * power;
    if (monotone) running &= trace(U) >= -Number<V>::root_eps * abs(trace(H));
    const Mask<V> finished = running & (remainder <= Number<V>::eps);
    result.converged |= finished;
    if (salvaged) {
      const V move = absolute_sum(U) / (absolute_sum(H) + Number<V>::tiny);
      const Mask<V> keep = finished | (running & (move < least));
      least = keep ? move : least;
      EACH(H, (*salvaged)(i, j) = keep ? H(i, j) : (*salvaged)(i, j));
    }
    if (traces && any(finished)) {
      result.steps = finished ? splat<V>(step) : result.steps;
      result.first_trace = finished ? trace(M) : result.first_trace;
      result.second_trace = finished ? inner(M, M.t()) : result.second_trace;
    }
    running &= ~finished & (remainder < splat<V>(__builtin_inf()));
    if (!any(running)) break;

    EACH(T, T(i, j) = G(i, j));
    factors.solve(T);
    multiply(U, A, T);
    multiply_symmetric<kAdd>(G, U, A.t());
    multiply(U, A, M);
    const Square spare = A;
    A = U, U = spare;
  }
  return result;
}

// An estimate of Σ ‖Fᵏ‖², or infinity unless some power of F has a norm below 1. Uses up F.
template <class V, class Square> V amplification(Arena<V> arena, Square F) {
  const V infinity = splat<V>(__builtin_inf());
  Square next = arena.matrix(F.rows, F.cols);
  V sum = splat<V>(1), weight = sum, result = infinity;
  Mask<V> running = ~Mask<V>{};
  for (int step = 0; step < Number<V>::doublings - 5; ++step, weight *= 2) {
    const V size = squared_norm(F);
    sum += weight * size;
    const Mask<V> finished = running & (size < splat<V>(0.5));
    result = finished ? sum : result;
    running &= ~finished & (size < infinity);
    if (!any(running)) break;
    multiply(next, F, F);
    const Square spare = F;
    F = next, next = spare;
  }
  return result;
}

// Replaces C by the solution of X = FᵀXF + C, uses up F, and returns what `amplification` does.
template <class V, class Square> V sum_powers(Arena<V> arena, Square F, Square C) {
  const V infinity = splat<V>(__builtin_inf());
  Square T = arena.matrix(F.rows, F.cols), U = arena.matrix(F.rows, F.cols);
  V sum = splat<V>(1), weight = sum, result = infinity;
  Mask<V> running = ~Mask<V>{};
  for (int step = 0; step < Number<V>::doublings; ++step, weight *= 2) {
    multiply(T, C, F);
    multiply(U, F.t(), T);
    EACH(C, C(i, j) = running ? C(i, j) + U(i, j) : C(i, j));
    const V size = squared_norm(F);
    sum += weight * size;
    const Mask<V> finished = running & (size <= Number<V>::root_eps);
    result = finished ? sum : result;
    running &= ~finished & (size < infinity);
    if (!any(running)) break;
    multiply(T, F, F);
    const Square spare = F;
    F = T, T = spare;
  }
  return result;
}

template <class V> struct Residual {
  V relative, scaled;
};

// Sets the gain K and the loop F that belong to X, and measures how well X solves the equation.
template <class V, class Square, class Tall, class Small, class Wide>
Residual<V> close_loop(Arena<V> arena, Square A, Tall B, Square Q, Small R, const Tall* S, Square X,
                       Wide K, Square F) {
  const auto XB = product(arena, X, B);
  const auto weight = arena.copy(R);
  multiply_symmetric<kAdd>(weight, B.t(), XB);
  multiply(K, XB.t(), A);
  if (S) EACH(K, K(i, j) += (*S)(j, i));
  Factors(arena, weight).solve(K);
  EACH(F, F(i, j) = A(i, j));
  multiply<kSubtract>(F, B, K);

  const auto error = product(arena, A.t(), product(arena, X, F));
  if (S) multiply<kSubtract>(error, *S, K);
  const V size = absolute_sum(error) + absolute_sum(Q) + absolute_sum(X);
  EACH(error, error(i, j) += Q(i, j) - X(i, j));
  const V relative = absolute_sum(error) / (size + Number<V>::tiny);

  V* scale = arena.matrix(A.rows, 1).data;
  for (int i = 0; i < A.rows; ++i) scale[i] = 1 / sqrt(abs(X(i, i)) + abs(Q(i, i)) + Number<V>::tiny);
  EACH(error, error(i, j) *= scale[i] * scale[j]);
  return {relative, absolute_sum(error) / splat<V>(A.rows * A.cols)};
}

}  // namespace
}  // namespace safegap::SAFEGAP_ISA
