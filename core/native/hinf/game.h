// The H∞ game as a Riccati equation at each level g = γ² = 1/μ, with G − μDDᵀ in place of G.
//
// Başar and Bernhard, "H∞-Optimal Control and Related Minimax Design Problems", 1995, chapters 3
// and 4. Full information is state feedback half a step earlier: a controller that sees x and w
// acts on ξ = Ax + Dw, and completing the square in u leaves a game in ξ, the inner game.
//
// In continuous time X grows without bound at one kind of limit. Y = X(I + σX)⁻¹ does not, and it
// solves a Riccati equation too, in which I − σY turns singular just as I − μDᵀXD does in discrete
// time. Both are called the margin.
#pragma once

#include "control/problem.h"

namespace safegap::SAFEGAP_ISA {

template <class T, int N, int M, int P> struct Game {
  using V = Narrow<T>;
  Information full;        // only in discrete time
  Problem<T, N, M> plant;  // balanced, as is all below
  Matrix<T, N, P> D;       // over `unit`, so that γ is over `unit` too
  Units<T, N> units;
  V unit, status;
  Equation<T, N> lqr;           // of the inner game
  Matrix<V, N> E_terms, G_terms;  // the magnitudes that were summed to give its E and G
  Matrix<T, M, N> steer, L;     // the inner gain is `steer` times the costate. L acts on ξ

  Game() = default;

  SAFEGAP_OUTLINE Game(const Problem<T, N, M>& problem, const Matrix<T, N, P>& disturbance, bool full, V level,
                       const Limits& limits) : full(full && problem.discrete), plant(problem) {
    status = check_inputs(plant, limits, finite(disturbance) & (level == level));
    rule(status, !(semidefinite(plant.Q, limits.root_eps) & positive(plant.R)), kNotDefinite);
    const Equation<T, N> raw = plant.equation();
    units = balance(raw.E, &raw.G, &raw.H);
    plant.rescale(units);
    D = scaled_rows(units.inverse, disturbance);
    unit = select(size(D) > 0.0, power_of_two(size(D), V(1.0), 0), V(1.0));
    D = T(exact_inverse(unit)) * D;

    E_terms = magnitude(plant.E());
    L = filled<T, M, N>(plant.B.cols(), D.rows(), 0.0);
    if (this->full) L = solve(plant.R + congruent(plant.Q, plant.B), t_times(plant.B, plant.Q));
    const Problem<T, N, M> game = inner_problem();
    steer = solve(game.R, transposed(game.B));
    lqr = {this->full ? plant.E() - game.B * L : plant.E(), sym_times(game.B, steer), game.Q};
    if (this->full) {  // L has the rounding of its own equation, which a large pole magnifies
      const Matrix<V, M, N> pull = t_times(magnitude(plant.B), magnitude(plant.Q));
      const Matrix<V, M, N> terms = pull + (magnitude(plant.R) + pull * magnitude(plant.B)) * magnitude(L);
      E_terms = E_terms + magnitude(plant.A) * (magnitude(plant.B) * magnitude(L)) + t_times(magnitude(steer), terms);
    }
    G_terms = congruent(magnitude(game.R), magnitude(steer));
  }

  Time discrete() const { return plant.discrete; }

  SAFEGAP_OUTLINE Problem<T, N, M> inner_problem() const {
    if (!full) return plant;
    const Matrix<T, N> kept = shifted(-1.0 * (plant.B * L), 1.0);
    return {true, false, plant.A * kept, congruent(plant.Q, kept) + congruent(plant.R, L), plant.A * plant.B, {},
            plant.R + congruent(plant.Q, plant.B)};
  }

  // The equation for X, or with `sigma` for Y.
  SAFEGAP_OUTLINE Equation<T, N> equation(T mu, const V* sigma) const {
    const Matrix<T, N> G = plus(lqr.G, -mu, sym_times_t(D, D));
    if (!sigma) return {lqr.E, G, lqr.H};
    const T s = *sigma;
    return {plus(lqr.E, -s, lqr.H), plus(G, s, plus(doubled(lqr.E), -s, lqr.H)), lqr.H};
  }

  // I minus this is the margin. Without `sigma` there is none in continuous time.
  template <class F> SAFEGAP_INLINE auto with_pressure(T mu, const V* sigma, const Matrix<T, N>& X, F use) const {
    return discrete() ? use(mu * congruent(X, D)) : use((sigma ? T(*sigma) : T(0.0)) * X);
  }

  SAFEGAP_OUTLINE Flags<T> within_margin(T mu, const V* sigma, const Matrix<T, N>& X) const {
    return with_pressure(mu, sigma, X, [](const auto& pressure) { return positive(shifted(-1.0 * pressure, 1.0)); });
  }

  template <class F> void each(F visit, const Game& o) {
    visit(plant.A, o.plant.A), visit(plant.Q, o.plant.Q), visit(plant.B, o.plant.B), visit(plant.R, o.plant.R);
    visit(D, o.D), visit(units.d, o.units.d), visit(units.inverse, o.units.inverse), visit(unit, o.unit);
    visit(status, o.status), visit(lqr.E, o.lqr.E), visit(lqr.G, o.lqr.G), visit(lqr.H, o.lqr.H);
    visit(E_terms, o.E_terms), visit(G_terms, o.G_terms), visit(steer, o.steer);
    if (full) visit(L, o.L);
  }
};

// The game's equation expanded around any X. As in problem.h, the residual is in the form that an
// error in the costate enters only to second order.
template <class T, int N> struct Saddle {
  Matrix<T, N> Phi, costate, residual, G;  // the worst-case loop; X(I + hΦ); G only if asked for
  Vector<Narrow<T>, N> Delta;
  Narrow<T> slip = 0.0;  // the relative error of Φ that the costate's leaves

  template <int M, int P>
  SAFEGAP_OUTLINE Saddle(const Game<T, N, M, P>& game, T mu, const Narrow<T>* sigma, const Matrix<T, N>& X, bool with_G) {
    using V = Narrow<T>;
    const Equation<T, N> eq = game.equation(mu, sigma);
    const Time discrete = game.discrete();
    Matrix<T, N> first;
    if (discrete) {
      const Matrix<T, N> GX = eq.G * X;
      const LU<T, N> factors(shifted(GX, 1.0));
      first = factors.solve(eq.E - GX);
      costate = X + X * first;
      if (with_G) G = symmetric(factors.solve(eq.G));
    } else {
      costate = X, G = eq.G;
    }
    const Matrix<T, N> push = eq.G * costate;
    Phi = eq.E - push;
    residual = drift(discrete, Phi, X) + eq.H + sym_t_times(costate, push);

    Matrix<V, N> E = game.E_terms;
    const Matrix<V, N, P> reach = magnitude(game.D);
    Matrix<V, N> weight = plus(game.G_terms, narrow(mu), sym_times_t(reach, reach));
    if (sigma) {
      const Matrix<V, N> cost = *sigma * magnitude(eq.H);
      weight = plus(weight, *sigma, doubled(E) + cost), E = E + cost;
    }
    Doubt<T, N> doubt(diagonal_magnitude(X));
    doubt.add_drift(
        discrete, Phi, X, [&](const auto& v) { return spread(E, v) + spread_back(weight, spread(costate, v)); },
        [&](const auto& v) { return spread_back(E, v) + spread_back(costate, spread_back(weight, v)); });
    doubt.add(spread_back(eq.H, doubt.t) + spread_back(costate, spread_back(weight, spread(costate, doubt.t))));
    if (discrete) {
      const Matrix<T, N> missed = Phi - first;
      const auto second_order = spread_back(missed, spread_back(X, spread(missed, doubt.t)));
      doubt.add(1 / rounding<T>(X.rows()) * second_order);
      slip = size(missed) / size(Phi);
    }
    Delta = doubt.with(residual);
  }
};

// Solve at one level: from zero, or from `base`, which reaches unstable modes that have no cost.
template <class T, int N, int M, int P>
SAFEGAP_OUTLINE Sum<T, N> solve_level(const Game<T, N, M, P>& game, T mu, const Narrow<T>* sigma, const Matrix<T, N>* base,
                                      Flags<T> active, Narrow<T> tolerance = T::kEps) {
  // Y passes smoothly through a pole of X, so only a pole of Y itself makes it fall.
  if (!base) return doubling(game.discrete(), game.equation(mu, sigma), active, true, tolerance);
  const Saddle<T, N> at(game, mu, sigma, *base, true);
  const Sum<T, N> rise = doubling<T, N>(game.discrete(), {at.Phi, at.G, at.residual}, active, any(narrow(mu) > 0.0));
  return {*base + rise.X, rise.converged};
}

}  // namespace safegap::SAFEGAP_ISA
