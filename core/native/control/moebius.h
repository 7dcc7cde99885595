// One form for both kinds of time, and its map onto a well-spread discrete-time problem.
//
// With h = 1 in discrete time and 0 in continuous time, a plant is kept as E = A − hI and a closed
// loop as Φ = F − hI: the delta form of Middleton and Goodwin, "Digital Control and Estimation",
// 1990. It keeps the digits of a plant that is sampled fast. With c = 1 − hε, the map
// λ → (λ + ε)/(ε − cλ) of its eigenvalues takes the stable ones into the unit disc and leaves X as
// it is. It is Cayley's transform for h = 0, and a Möbius map of the disc for h = 1.
#pragma once

#include "control/options.h"
#include "linalg/lu.h"

namespace safegap::SAFEGAP_ISA {

// X = H + AᵀX(I + GX)⁻¹A with A = I + E, or EᵀX + XE − XGX + H = 0.
template <class T, int N> struct Equation {
  Matrix<T, N> E, G, H;
};

constexpr double kShiftOverRate = 1.3;  // keeps ε clear of E's real eigenvalues, where the map has a pole
constexpr double kLargestShift = 0.3;   // above it the map saves a discrete plant fewer steps than it costs

// The ε for poles whose mean square is `rate_squared`. It is 1 where the map is left out.
template <class V> SAFEGAP_INLINE V moebius_shift(Time discrete, V rate_squared) {
  const V shift = kShiftOverRate * sqrt(rate_squared);
  return select((shift > 0.0) & (shift < (discrete ? kLargestShift : kInfinity)), shift, V(1.0));
}

// The equation's A, G and H after the map, in the fields E, G and H.
template <class T, int N> SAFEGAP_OUTLINE Equation<T, N> mapped(Time discrete, const Equation<T, N>& eq) {
  using V = Narrow<T>;
  const double per_state = 1.0 / eq.E.rows();
  V rate = squares(eq.E) * per_state;
  if (!discrete || any(rate < kLargestShift * kLargestShift))
    rate = fma(sqrt(squares(eq.G)), sqrt(squares(eq.H)) * per_state, rate);
  const V shift = moebius_shift(discrete, rate);
  const Flags<T> plain = Flags<T>::all(discrete) & (shift == 1.0);
  if (!any(!plain)) return {shifted(eq.E, 1.0), eq.G, eq.H};

  const T e = shift, c = discrete ? T(1.0) - e : T(1.0), gain = e * (T(1.0) + c);
  const Matrix<T, N> P = shifted(-c * eq.E, e), P_inverse = inverse(P);
  const Matrix<T, N> GP = times_t(eq.G, P_inverse);
  const Matrix<T, N> V_gain = gain * inverse(plus(P, c * c, GP * eq.H));
  Equation<T, N> made{T(1.0) / c * shifted(V_gain, -1.0), sym_times(V_gain, GP),
                      sym_t_times(P_inverse, eq.H * V_gain)};
  if (!any(plain)) return made;
  return {select(plain, shifted(eq.E, 1.0), made.E), select(plain, eq.G, made.G), select(plain, eq.H, made.H)};
}

}  // namespace safegap::SAFEGAP_ISA
