// Where the chain of a game stops being positive on the unit circle.
//
// On the costates λₖ = v zᵏ with |z| = 1, the form of reduction.h is vᴴΠ(z)v − μ|Dᵀv|², where
// Π = near + far − z̄ link − z linkᵀ. So the least eigenvalue of the pencil (Π, DDᵀ) at any z is a μ
// that no controller withstands. Newton's method finds a local minimum over z, with the derivatives
// of Lancaster, "On eigenvalues of matrices dependent on a parameter", 1964.
#pragma once

#include "control/reduction.h"
#include "hinf/witness.h"

namespace safegap::SAFEGAP_ISA {

template <class T, int N> struct Wave {
  T cosine, sine;
  Vector<Complex<T>, N> v;

  // A descent to either end stops short of it, by far less than the distance of a pole at `offset`.
  Frequency<T> frequency(double offset) const {
    return {1.0 - cosine, select(abs(sine) < 1e-2 * __builtin_sqrt(offset), 0.0, sine), 2.0};
  }
  void take(Flags<T> m, const Wave& o) {
    cosine = select(m, o.cosine, cosine), sine = select(m, o.sine, sine), v = select(m, o.v, v);
  }
  template <class F> void each(F visit, const Wave& o) {
    visit(cosine, o.cosine), visit(sine, o.sine);
    for (int i = 0; i < v.rows(); ++i) visit(v[i].re, o.v[i].re), visit(v[i].im, o.v[i].im);
  }
};

// A real matrix times a complex vector.
template <class T, int R, int C>
SAFEGAP_PRIMITIVE Vector<Complex<T>, R> applied(const Matrix<T, R, C>& a, const Vector<Complex<T>, C>& v) {
  Vector<Complex<T>, R> made(a.rows(), 1);
  for_each<R>(0, a.rows(), SAFEGAP_BODY(i) {
    Complex<T> sum = v[0] * a(i, 0);
    over<C>(1, a.cols(), SAFEGAP_BODY(j) { sum = {fma(a(i, j), v[j].re, sum.re), fma(a(i, j), v[j].im, sum.im)}; });
    made[i] = sum;
  });
  return made;
}

template <class Z, int N> SAFEGAP_PRIMITIVE Vector<Z, N> solved_by(const Matrix<Z, N>& factors, const Vector<Z, N>& right) {
  return substitute<kBothWays>(factors, right);
}

// Re aᴴb
template <class T, int N> SAFEGAP_INLINE T overlap(const Vector<Complex<T>, N>& a, const Vector<Complex<T>, N>& b) {
  T sum = 0.0;
  over<N>(0, a.rows(), SAFEGAP_BODY(i) { sum = sum + fma(a[i].re, b[i].re, a[i].im * b[i].im); });
  return sum;
}

// A first guess, from a chain and what it was reduced to. The inverse of the last pivot is the mean of
// Π⁻¹ over the circle, and the loop takes that to the mean of zΠ⁻¹. The lowest point weighs most.
template <class T, int N, int P>
SAFEGAP_OUTLINE Wave<T, N> mean_wave(const Matrix<T, N>& link, const Matrix<T, N>& far, const Chain<T, N>& reduced,
                                     const Matrix<T, N, P>& D, Flags<T> active) {
  constexpr double kInside = 0.995;  // both ends are stationary, so a descent would not leave them
  const LDL<T, N> pivot(reduced.near + reduced.far);
  const Vector<T, N> push = D * dominant(pivot.inverse_between(D), 1e-2, 3, active).vector, now = pivot.solve(push);
  const Vector<T, N> next = LDL<T, N>(far + reduced.near).solve(link * now);
  const T cosine = max(min(inner(push, next) / inner(push, now), kInside), -kInside);
  return {cosine, sqrt(1.0 - cosine * cosine), as<Complex<T>>(now)};
}

// Move the wave to a local minimum, and return its μ or infinity. W = DDᵀ, and `floor` is a feasible μ.
template <class T, int N>
SAFEGAP_OUTLINE T descend(const Chain<T, N>& chain, const Matrix<T, N>& W, T floor, Flags<T> active, Wave<T, N>& wave) {
  using Z = Complex<T>;
  constexpr int kMostSteps = 14;
  constexpr double kWidestTurn = 0.6;
  constexpr double kArrived = 1e-8;  // the relative gain of a last step, which leaves about its square
  const int n = W.rows();
  const Matrix<T, N> middle = chain.near + chain.far, even = doubled(chain.link), odd = chain.link - transposed(chain.link);
  T found = kInfinity, shift = floor, expected = 0.0, before = kInfinity, radius = kWidestTurn;
  for (int k = 0; k < kMostSteps && any(active); ++k) {
    const T c = wave.cosine, s = wave.sine;
    Matrix<Z, N> pencil(n, n);
    for_upper<N>(n, SAFEGAP_ENTRY(i, j) {
      pencil(i, j) = {fma(-shift, W(i, j), fma(-c, even(i, j), middle(i, j))), s * odd(i, j)};
    });
    const Flags<T> below = eliminate(pencil);
    const auto solve = [&](const Vector<Z, N>& right) { return solved_by(pencil, right); };
    const Vector<Z, N> pushed = applied(W, solve(applied(W, wave.v))), x = solve(pushed);
    const Vector<Z, N> Wx = applied(W, x), Ex = applied(even, x), Ox = applied(odd, x);

    const T scale = 1.0 / overlap(x, Wx), value = fma(overlap(x, pushed), scale, shift);
    Vector<Z, N> turning(n, 1), bending(n, 1);  // Π′x and Π″x
    for_each<N>(0, n, SAFEGAP_BODY(i) {
      const Z quarter(-Ox[i].im, Ox[i].re);
      turning[i] = Ex[i] * s + quarter * c, bending[i] = Ex[i] * c - quarter * s;
    });
    const T slope = overlap(x, turning) * scale;
    for_each<N>(0, n, SAFEGAP_BODY(i) { turning[i] = turning[i] - Wx[i] * slope; });
    const Vector<Z, N> drift = solve(turning);
    const T curvature = fma(-2.0, overlap(turning, drift), overlap(x, bending)) * scale;

    radius = select(value > before * (1 + kArrived), 0.3 * radius, radius), before = value;
    const T step = max(min(-slope / max(curvature, T::kTiny), radius), -radius), gain = abs(slope * step);
    const T unit = 1.0 / sqrt(fma(step, step, 1.0)), length = sqrt(scale);
    wave.cosine = select(active, fma(-s, step, c) * unit, c), wave.sine = select(active, fma(c, step, s) * unit, s);
    for_each<N>(0, n, SAFEGAP_BODY(i) { wave.v[i] = select(active, (x[i] - drift[i] * step) * length, wave.v[i]); });

    const T doubt = abs(value - expected) + gain;
    const Flags<T> last = active & below & (curvature > 0.0) & (doubt <= kArrived * value);
    expected = value - 0.5 * gain;
    found = select(last, expected, found), active &= !last;
    shift = select(below, max(floor, expected - fma(kArrived, value, min(doubt, 0.02 * value) + gain)), floor);
  }
  return found;
}

// Whether no other point of the circle comes as low as the wave's, after a solve at `offset` below it.
// Each such point would give the last pivot a direction in which it is at most 3√offset of the first.
template <class T, int N>
SAFEGAP_OUTLINE Flags<T> alone(const Chain<T, N>& chain, const Chain<T, N>& reduced, const Wave<T, N>& wave, double offset) {
  const Matrix<T, N> middle = chain.near + chain.far;
  const Vector<Complex<T>, N> held = applied(middle, wave.v);
  Matrix<T, N> rest = plus(reduced.near + reduced.far, -6 * __builtin_sqrt(offset), middle);
  const T weight = 1.0 / overlap(wave.v, held);
  for_upper<N>(rest.rows(), SAFEGAP_ENTRY(i, j) {
    rest(i, j) = fma(weight, fma(held[i].re, held[j].re, held[i].im * held[j].im), rest(i, j));
  });
  return eliminate(rest);
}

// The level g = 1/μ that a wave proves, and its error. This sums squares where the chain has
// differences, and counts the rounding of the game's own matrices.
template <class T, int N, int M, int P>
SAFEGAP_OUTLINE Witness<T> wave_witness(const Game<T, N, M, P>& game, const Wave<T, N>& wave) {
  using Z = Complex<T>;
  const Vector<Z, N>& v = wave.v;
  const Vector<Z, N> ahead = Z(wave.cosine, wave.sine) * v;
  const Vector<Z, N> jump = (v - ahead) - applied(transposed(game.lqr.E), ahead);
  const Vector<Z, N> state = solved_by(as<Z>(LDL<T, N>(game.lqr.H).factors), jump);
  const Vector<Z, P> worst = applied(transposed(game.D), v);
  const T spent = overlap(jump, state) + overlap(v, applied(game.lqr.G, v)), energy = overlap(worst, worst);

  const Vector<T, N> x = magnitude(state), costate = magnitude(v), reach = magnitude(ahead);
  const T costly = summed(x.rows(), [&](int i) { return x[i] * sqrt(game.lqr.H(i, i)); });
  const T terms = fma(costly, costly, inner(costate, spread(game.G_terms, costate))) +
                  2.0 * inner(x, plus(spread_back(game.E_terms, reach), 2.0, costate));
  const T share = terms / spent + 2.0 * inner(magnitude(worst), spread_back(game.D, costate)) / energy, level = energy / spent;
  return {level, level * share * (2 * rounding<T>(x.rows())), 0.0};
}

}  // namespace safegap::SAFEGAP_ISA
