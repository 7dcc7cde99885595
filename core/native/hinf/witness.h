// Disturbances that no controller can withstand below some level: the proofs of `gamma_lower`.
//
// Against a fixed disturbance, even a controller that knows all of it in advance pays at least
// the optimal tracking cost. That cost over the disturbance's energy is a lower bound on γ².
#pragma once

#include "hinf/game.h"
#include "hinf/popov.h"

namespace safegap::SAFEGAP_ISA {

// Both witnesses rest on LQR's solution. A tier whose residual there nears this does not search.
constexpr double kLqrDoubt = 1e-8;
constexpr double kEnergyDoubt = 1e-3;  // relative, and far above the real error of a tail's energy

template <class V> struct Witness {
  V level, error;
  V squarings;  // few mean that the margin's least eigenvalue is simple
};

// The energy of Dᵀ(costate)x along the worst-case loop from a state, and the error of that
// state's value.
template <class T, int N, int M, int P>
SAFEGAP_OUTLINE Witness<Narrow<T>> follow(const Game<T, N, M, P>& game, const Saddle<T, N>& at, const Vector<T, N>& start,
                                          Flags<T> active, Narrow<T> tolerance) {
  const auto [visited, stable] = gramian(game.discrete(), at.Phi, sym_times_t(start, start), active, tolerance);
  const Matrix<T, P, N> worst = t_times(game.D, at.costate);
  const Narrow<T> energy = narrow(inner(worst, worst * visited));
  return {select(stable, energy, Narrow<T>(kNaN)), inner(diagonal_magnitude(visited), at.Delta), 0.0};
}

// At the margin. An impulse v, which no state feedback foresees, is followed by the worst case at
// the level g. With f = |Dv|²_X, and E that tail's energy, the bound is (f + gE)/(1 + E). It holds on
// either side of the limit, and taking it as the next level is Newton's method: Dinkelbach, "On
// nonlinear fractional programming", 1967. Here `start` is Dv, in discrete time.
template <class T, int N, int M, int P>
SAFEGAP_OUTLINE Witness<T> impulse_witness(const Game<T, N, M, P>& game, T g, const Matrix<T, N>& X, const Vector<T, N>& start,
                                           Flags<T> active) {
  const Witness<T> tail = follow(game, Saddle<T, N>(game, 1.0 / g, nullptr, X, false), start, active, kRough);
  const T share = 1.0 / (1.0 + tail.level / (g * g)), step = (inner(start, X * start) - g) * share;
  const T error = fma(tail.error, share, fma(abs(step), kEnergyDoubt, 4 * T::kEps * g));
  return {g + step, select(tail.error <= kEnergyDoubt * g, error, T(kInfinity)), 0.0};
}

// The same for the weakest impulse. Mixing impulse and tail freely, a Rayleigh–Ritz step, makes the
// bound exact where X has a pole nearby. In continuous time only the tail is left.
template <class T, int N, int M, int P>
SAFEGAP_OUTLINE Witness<Narrow<T>> margin_witness(const Game<T, N, M, P>& game, Narrow<T> g, const Narrow<T>* sigma,
                                                  const Matrix<T, N>& X, const Matrix<T, N>& X_lqr, Flags<T> active,
                                                  Narrow<T> tolerance) {
  using V = Narrow<T>;
  constexpr double kImpurity = 1e-3;
  constexpr int kMostSquarings = 5;
  constexpr double kDistinct = 1e-4;  // a smaller difference from LQR's value p is too near rounding to mix
  const T mu = T(1.0) / T(g);
  // The margin's inverse singles out the eigenvalue nearest zero, ever more sharply near the limit.
  const auto weakest = [&](const auto& pressure) {
    return dominant(symmetric(solve(shifted(-1.0 * pressure, 1.0), pressure)), kImpurity, kMostSquarings, active);
  };
  Vector<T, N> start, state;
  V squarings;
  if (game.discrete()) {
    const auto found = weakest(mu * congruent(X, game.D));
    state = start = game.D * found.vector, squarings = found.squarings;
  } else {
    const auto found = weakest(T(*sigma) * X);
    start = found.vector, state = plus(start, -T(*sigma), X * start), squarings = found.squarings;
  }
  const Witness<V> tail = follow(game, Saddle<T, N>(game, mu, sigma, X, false), start, active, tolerance);

  // In units of g.
  const T value = mu * inner(state, X * start), still = mu * inner(state, X_lqr * state);
  const V E = tail.level / g / g, gained = narrow(value - still), p = narrow(still);
  V step = -gained / E, impulse = 0.0;
  if (game.discrete()) {
    const V half = 0.5 * (p - 1.0 - step), coupling = gained * gained / E;
    const V mixed = max(step, p - 1.0) + coupling / (sqrt(fma(half, half, coupling)) + abs(half));
    const Flags<T> mix = (gained > kDistinct * p) & (1.0 + mixed - p > kDistinct * p);
    step = select(mix, mixed, narrow(value - 1.0) / (1.0 + E));
    impulse = select(mix, gained / (1.0 + mixed - p), V(1.0));
  }
  const V value_error = tail.error / g, share = 1.0 / fma(impulse, impulse, E), apart = impulse - 1.0;
  V error = share * fma(value_error, 1.0 + 2.0 * abs(apart), kLqrDoubt * p * apart * apart);
  error = select(value_error <= kEnergyDoubt * magnitude(mu * inner(start, X * start)), fma(abs(step), kEnergyDoubt, error), V(kInfinity));
  return {fma(g, step, g), g * (error + 4 * V::kEps), squarings};
}

// On the circle: the disturbance is a sinusoid. Around LQR's solution X₀, the tracking cost is the
// Popov function of the costate's recursion, which runs backwards in time.
template <class T, int N, int M, int P>
SAFEGAP_OUTLINE Popov<T, N, P> tracking_cost(const Game<T, N, M, P>& game, const Matrix<T, N>& X_lqr) {
  const Saddle<T, N> at(game, 0.0, nullptr, X_lqr, true);
  const Matrix<T, N, P> XD = X_lqr * game.D;
  const Matrix<T, P> none = filled<T, P, P>(XD.cols(), XD.cols(), 0.0);
  Popov<T, N, P> popov{game.discrete(), transposed(at.Phi), -1.0 * at.G, XD, game.D, none,
                       magnitude(game.D), magnitude(none), at.Delta, at.slip};
  if (game.discrete()) {
    popov.B = t_times(at.costate, game.D), popov.S = game.D - at.G * XD;
    popov.R = sym_t_times(XD, popov.S);
    popov.S_terms = popov.S_terms + magnitude(at.G) * magnitude(XD);
    popov.R_terms = t_times(magnitude(XD), popov.S_terms);
  }
  return popov;
}

}  // namespace safegap::SAFEGAP_ISA
