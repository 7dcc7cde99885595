// A side's H₂ solution, and its game for the difference from that solution.
//
// As synthesis/feedback/h2_start.py, which gives the reasons for the method and the constants.
#pragma once

#include "feedback/ascent.h"
#include "linalg/blocks.h"
#include "linalg/definite.h"

namespace safegap::SAFEGAP_ISA {

// With u's best reply at X in place, x⁺ = F x + B w costs [x; w]ᵀ[H pull; pullᵀ direct][x; w]. Any
// further input that moves the state by v costs vᵀG⁻¹v.
template <class T, int N, int P = kAny> struct Reduced {
  Matrix<T, N> X, F, G, H;
  Matrix<T, N, P> B, pull;
  Matrix<T, P> direct;
  Vector<T, N> scale;  // the size against which each diagonal entry of X is measured
};

// x⁺ = E [x; w] + B u and z = C [x; w] + D u, with `ridge` added to the weight of u.
template <class T> struct OneSide {
  Matrix<T, kAny> E, B, C, D;
  Vector<T, kAny> ridge;
};

template <class T, int N> struct H2Start {
  Reduced<T, N> game;
  Matrix<T, kAny> weight;  // of u, at X
  T noise;                 // the last relative change of X, or infinity without a stabilizing solution
};

template <class T, int N>
SAFEGAP_OUTLINE H2Start<T, N> reduced_at(const Matrix<T, N>& at, const OneSide<T>& side, T noise) {
  constexpr double kFloorShare = 1e-6, kRootOfTiny = 0x1p-511;
  const auto& [E, B, C, D, ridge] = side;
  const int n = at.rows(), p = E.cols() - n;
  const Matrix<T, kAny> X = part<kAny, kAny>(at, 0, 0, n, n), XB = X * B;
  Matrix<T, kAny> weight = shifted(sym_t_times(B, XB) + sym_t_times(D, D), 1.0, ridge);
  const LU<T, kAny> factors(weight);
  const Matrix<T, kAny> reply = factors.solve(t_times(XB, E) + t_times(D, C)), G = sym_times(B, factors.solve(transposed(B)));
  const Matrix<T, kAny> ahead = E - B * reply, z = C - D * reply;
  const Matrix<T, kAny> cost = congruent(X, ahead) + sym_t_times(z, z) + sym_t_times(reply, scaled_rows(ridge, reply));

  const Vector<T, N> diagonal = diagonal_magnitude(at);
  const T floor = kFloorShare * (size(diagonal) + squares(part<kAny, kAny>(C, 0, 0, C.rows(), n))) + kRootOfTiny;
  return {{at, part<N, N>(ahead, 0, 0, n, n), part<N, N>(G, 0, 0, n, n), part<N, N>(cost, 0, 0, n, n) - at,
           part<N, kAny>(ahead, 0, n, n, p), part<N, kAny>(cost, 0, n, n, p), part<kAny, kAny>(cost, n, n, p, p),
           entrywise(diagonal, [&](int i) { return diagonal[i] + floor; })},
          moved(weight), noise};
}

template <class T, int N> SAFEGAP_OUTLINE H2Start<T, N> h2_start(const Matrix<T, N>& guess, const OneSide<T>& side) {
  constexpr int kPasses = 3;
  constexpr double kQuiet = 1e-11;
  H2Start<T, N> start = reduced_at(guess, side, T(kInfinity));
  for (int pass = 0; pass < kPasses; ++pass) {
    const Flags<T> active = start.noise > kQuiet;
    if (!any(active)) break;
    const Ascent<T, N> found = ascend(start.game.F, start.game.G, start.game.H, active);
    start = reduced_at(select(active, start.game.X + found.H, start.game.X), side, start.noise);
    const Vector<T, N>& scale = start.game.scale;
    const Vector<T, N> unit = entrywise(scale, [&](int i) { return 1.0 / sqrt(scale[i]); });
    T change = 0.0;
    for_upper<N>(unit.rows(), SAFEGAP_ENTRY(i, j) { change = max(change, abs(found.H(i, j)) * unit[i] * unit[j]); });
    start.noise = select(active, select(found.converged & finite(found.H), change, T(kInfinity)), start.noise);
  }
  start.noise = select(positive(start.weight), start.noise, T(kInfinity));
  return start;
}

}  // namespace safegap::SAFEGAP_ISA
