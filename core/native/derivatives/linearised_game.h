// The discrete game at one level as a Riccati equation, and its first derivatives in either direction.
//
// `game_tangents.py` and `saddle.py` state the same in JAX. All of it is worked out in the basis where
// the solution is about the identity, which keeps the digits of a plant that is sampled fast.
#pragma once

#include "derivatives/pull_back.h"
#include "linalg/blocks.h"
#include "linalg/ldl.h"

namespace safegap::SAFEGAP_ISA {

// A game, or a tangent or cotangent of one. Its K inputs are [B, D], at the cost diag(R, −I).
template <class T, int N, int K> struct GameTerms {
  Matrix<T, N> A, Q;
  Matrix<T, N, K> inputs;
  Matrix<T, K> cost;

  SAFEGAP_OUTLINE void add(Flags<T> lanes, T factor, const GameTerms& other) {
    A = select(lanes, plus(A, factor, other.A), A), Q = select(lanes, plus(Q, factor, other.Q), Q);
    inputs = select(lanes, plus(inputs, factor, other.inputs), inputs);
    cost = select(lanes, plus(cost, factor, other.cost), cost);
  }
  T dot(const GameTerms& other) const {
    return inner(A, other.A) + inner(Q, other.Q) + inner(inputs, other.inputs) + inner(cost, other.cost);
  }
};

// The coordinates x̃ of x = from · x̃, in which X is about the identity.
template <class T, int N> struct Whitening {
  Matrix<T, N> from, to;

  SAFEGAP_OUTLINE explicit Whitening(Matrix<T, N> X) {
    constexpr double kFloor = 0x1p-39;  // eps^¾ of the diagonal, so that a singular X has a factor
    const int n = X.rows();
    for (int i = 0; i < n; ++i) X(i, i) = X(i, i) + select(X(i, i) > 0.0, kFloor * X(i, i), T(1.0));
    const LDL<T, N> ldl(X);
    const Matrix<T, N> eye = identity<T, N>(n);
    const Vector<T, N> roots = entrywise(diagonal_magnitude(X), [&](int i) { return sqrt(ldl.factors(i, i)); });
    to = scaled_rows(roots, ldl.factors);
    for_entries<N, N>(n, n, SAFEGAP_ENTRY(i, j) { to(i, j) = j > i ? to(i, j) : j == i ? 1.0 / roots[i] : T(0.0); });
    to = select(ldl.definite, to, eye);
    from = select(ldl.definite, transposed(scaled_rows(roots, substitute<kForward>(ldl.factors, eye))), eye);
  }

  template <int K> SAFEGAP_OUTLINE GameTerms<T, N, K> inward(const GameTerms<T, N, K>& game) const {
    return {to * (game.A * from), congruent(symmetric(game.Q), from), to * game.inputs, symmetric(game.cost)};
  }
  // The transpose of `inward`.
  template <int K> SAFEGAP_OUTLINE GameTerms<T, N, K> outward(const GameTerms<T, N, K>& bar) const {
    return {times_t(t_times(to, bar.A), from), congruent(bar.Q, transposed(from)), t_times(to, bar.inputs), bar.cost};
  }
};

// The change of a solution, or the cotangent of that. K holds the control's gain, then the disturbance's.
template <class T, int N, int K> struct SolutionTerms {
  Matrix<T, N> X;
  Matrix<T, K, N> gains;
};

// A cotangent of the whitened game, and that of 1/γ.
template <class T, int N, int K> struct Pulled {
  GameTerms<T, N, K> game;
  T root;
};

template <class T, int N, int K> struct LinearisedGame {
  Whitening<T, N> basis;
  GameTerms<T, N, K> game;  // whitened. Its A is the drift, A − shift I
  T shift, root;
  int controls;
  Matrix<T, N, K> U;  // [B, D/γ]
  Matrix<T, N> X, loop, F, Phi;  // the loop is in the drift's form; F is A − UK, and Φ is F − I
  Matrix<T, K, N> gains;
  Matrix<T, K> weight;

  SAFEGAP_OUTLINE LinearisedGame(const GameTerms<T, N, K>& drifting, T shift, int controls, T root, const Matrix<T, N>& solution)
      : basis(solution), game(basis.inward(drifting)), shift(shift), root(root), controls(controls),
        U(weighed(game.inputs, 1.0, root)) {
    move_to(congruent(solution, basis.from));
  }

  // The columns of the controls and of the disturbances, each times a factor.
  SAFEGAP_OUTLINE Matrix<T, N, K> weighed(Matrix<T, N, K> a, T control, T disturbance) const {
    for_entries<N, K>(a.rows(), a.cols(), SAFEGAP_ENTRY(i, j) { a(i, j) = a(i, j) * (j < controls ? control : disturbance); });
    return a;
  }

  SAFEGAP_OUTLINE void move_to(const Matrix<T, N>& solution) {
    X = solution;
    const Matrix<T, K, N> pull = t_times(U, X);
    weight = game.cost + sym_times(pull, U);
    gains = solve(weight, plus(pull * game.A, shift, pull));
    loop = game.A - U * gains;
    // With a large pole that cancels, and leaves an error along U that the rule would magnify again.
    const Matrix<T, K, N> missed = solve(weight, plus(pull * loop, shift, pull) - game.cost * gains);
    gains = gains + missed, loop = loop - U * missed;
    F = shifted(loop, shift), Phi = shifted(loop, shift - 1.0);
  }

  // Solve W − FᵀWF = C, or with `dual` W − FWFᵀ = C.
  SAFEGAP_OUTLINE Matrix<T, N> sum(const Matrix<T, N>& C, Flags<T> active, bool dual = false) const {
    return balanced_stein(true, dual ? transposed(Phi) : Phi, symmetric(C), active, true);
  }

  SAFEGAP_OUTLINE void newton_step(Flags<T> active) {
    const Matrix<T, N> drift = X * loop;
    const Matrix<T, N> residual = game.Q + congruent(game.cost, gains) + shift * doubled(drift) + t_times(loop, drift);
    move_to(select(active, X + sum(plus(residual, shift - 1.0, X), active), X));
  }

  // From the tangents of the whitened game and of 1/γ, to those of the user's X and gains.
  SAFEGAP_OUTLINE SolutionTerms<T, N, K> push(const GameTerms<T, N, K>& dot, T root_dot, Flags<T> active) const {
    const Matrix<T, N, K> dU = weighed(dot.inputs, 1.0, root) + weighed(game.inputs, 0.0, root_dot);
    const Matrix<T, N> XF = X * F, dPhi = dot.A - dU * gains;
    const Matrix<T, N> dX = sum(plus(dot.Q + congruent(dot.cost, gains), 2.0, t_times(XF, dPhi)), active);
    const Matrix<T, K, N> pull = t_times(U, dX * F + X * dPhi) + t_times(dU, XF) - dot.cost * gains;
    return {congruent(dX, basis.to), solve(weight, pull) * basis.to};
  }

  // The transpose of `push`.
  Pulled<T, N, K> pull(const SolutionTerms<T, N, K>& bar, Flags<T> active) const {
    const Matrix<T, N> back = transposed(basis.to);
    return unscaled(adjoint({congruent(symmetric(bar.X), back), bar.gains * back}, active));
  }

  // From the cotangents of the whitened X and gains, to those of the game with the inputs U.
  SAFEGAP_OUTLINE GameTerms<T, N, K> adjoint(const SolutionTerms<T, N, K>& bar, Flags<T> active) const {
    const Adjoint<T, N, K> a(true, U, game.cost, X, Phi, F, bar.X, bar.gains, active);
    return {X * a.push, a.Lambda, X * (times_t(F, a.P) - times_t(a.push, gains)),
            symmetric(times_t(gains * a.Lambda - a.P, gains))};
  }

  // Part the cotangent of D/γ into those of D and of 1/γ.
  SAFEGAP_OUTLINE Pulled<T, N, K> unscaled(GameTerms<T, N, K> bar) const {
    const T root_bar = inner(bar.inputs, weighed(game.inputs, 0.0, 1.0));
    bar.inputs = weighed(bar.inputs, 1.0, root);
    return {moved(bar), root_bar};
  }
};

}  // namespace safegap::SAFEGAP_ISA
