// The Popov function of a linear system with a quadratic cost, at one frequency.
//
// With x = (zI − F)⁻¹B w, it is the Hermitian form xᴴQx + 2 Re xᴴS w + wᴴR w in w. Its largest
// eigenvalue is the square of a gain: of the system itself for `hinf_norm`, and the least that any
// controller leaves for `hinf`. See Ionescu, Oară and Weiss, "Generalized Riccati Theory and Robust
// Control", 1999, chapter 3.
#pragma once

#include "control/error.h"
#include "linalg/complex.h"
#include "linalg/dominant.h"

namespace safegap::SAFEGAP_ISA {

// The frequency t = τ sine/cosine is ω in continuous time, and 2 tan(θ/2) in discrete time, where
// τ = 2. Both ends of the axis are ordinary points, and no digit of a slow frequency is lost.
template <class V> struct Frequency {
  V sine, cosine, tau;

  Frequency turned(V tangent) const {
    const V s = fma(cosine, tangent, sine), c = fma(-sine, tangent, cosine), unit = 1.0 / sqrt(fma(s, s, c * c));
    return {s * unit, c * unit, tau};
  }
  friend Frequency select(Flags<V> m, const Frequency& a, const Frequency& b) {
    return {select(m, a.sine, b.sine), select(m, a.cosine, b.cosine), select(m, a.tau, b.tau)};
  }
};

template <class V> struct Reading {
  V value;      // the largest eigenvalue
  V slope;      // of its logarithm, as the frequency turns
  V width;      // the turn over which the response changes by its own size
  V error;      // of the value, if asked for
  V squarings;  // many mean that the eigenvalue is not simple
};

template <class T, int N, int P> struct Popov {
  using V = Narrow<T>;
  using Z = Complex<T>;
  Time discrete;
  Matrix<T, N> Phi, Q;
  Matrix<T, N, P> B, S;
  Matrix<T, P> R;
  Matrix<V, N, P> S_terms;  // the magnitudes that were summed to give S and R
  Matrix<V, P> R_terms;
  Vector<V, N> doubt;  // how far the cost on the adjoint state may be off
  V slip = 0.0;        // and the relative error of the matrices, beyond their own rounding

  // zI − F = (it(I + hΦ/2) − Φ)/(1 − ith/2)
  SAFEGAP_OUTLINE Reading<V> at(const Frequency<V>& f, Flags<T> active, bool with_error = false) const {
    constexpr double kImpurity = 1e-4;
    constexpr int kMostSquarings = 40;
    const int n = Phi.rows();
    const double half = discrete ? 0.5 : 0.0;
    const auto pencil = [&](V s, V c) {
      const T rise = T(f.tau) * T(s);
      const Z weight(-T(c), rise * half);
      return shifted(entrywise(Phi, [&](int k) { return Z(weight.re * Phi[k], weight.im * Phi[k]); }), Z(0.0, rise));
    };
    const auto factor = [&](V s, V c) { return Z(T(c), T(f.tau) * T(s) * -half); };

    const Matrix<Z, N> matrix = pencil(f.sine, f.cosine);
    const LU<Z, N> factors(matrix);
    const Matrix<Z, N, P> input = as<Z>(B), cross = as<Z>(S);
    const Matrix<Z, N, P> states = factor(f.sine, f.cosine) * factors.solve(input), pull = as<Z>(Q) * states + cross;
    Matrix<Z, P> form = transposed(states) * (pull + cross);
    form = symmetric(form + as<Z>(R));
    const auto [w, squarings] = dominant(form, kImpurity, kMostSquarings, active);

    const Vector<Z, N> x = states * w, force = pull * w;
    const Vector<Z, N> change = factors.solve(factor(f.cosine, -f.sine) * (input * w) - pencil(f.cosine, -f.sine) * x);
    const V value = narrow(real(inner(w, form * w)));
    Reading<V> reading{value, 2.0 * narrow(real(inner(force, change))) / value,
                       sqrt(squares(x) / squares(change)), 0.0, squarings};
    if (!with_error) return reading;

    const Vector<V, N> adjoint = magnitude(solve(transposed(matrix), force)), state = magnitude(x);
    const Vector<V, P> weights = magnitude(w);
    const V rise = abs(f.tau * f.sine), lead = fma(rise, half, abs(f.cosine));
    const auto terms = plus(lead * (spread(Phi, state) + spread(B, weights)), rise, state);
    const V costs = inner(state, plus(spread(Q, state), 2.0, spread(S_terms, weights))) + inner(weights, spread(R_terms, weights));
    const V uncertain = summed(n, [&](int i) { return doubt[i] * adjoint[i] * adjoint[i]; });
    reading.error = fma(fma(inner(adjoint, terms), 2.0, costs), slip + 2 * rounding<T>(n), lead * lead * uncertain);
    return reading;
  }
};

}  // namespace safegap::SAFEGAP_ISA
