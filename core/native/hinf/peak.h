// Finding a peak of the Popov function without the eigenvalues of a Hamiltonian.
//
// The worst-case loop at a feasible level names a frequency, and a secant iteration climbs from
// there. Near a resonance the function's reciprocal is a parabola, so the secant is on its slope.
// Whether the peak is the highest is for a Riccati equation to say.
#pragma once

#include "hinf/popov.h"

namespace safegap::SAFEGAP_ISA {

template <class V> struct Peak {
  Frequency<V> frequency{0.0, 1.0, 1.0};
  V value = 0.0, error = 0.0, squarings = 0.0;

  Flags<V> at_end() const { return (frequency.sine == 0.0) | (frequency.cosine == 0.0); }

  void take(Flags<V> m, const Frequency<V>& f, const Reading<V>& reading) {
    frequency = select(m, f, frequency), value = select(m, reading.value, value);
    error = select(m, reading.error, error), squarings = select(m, reading.squarings, squarings);
  }
  template <class F> void each(F visit, const Peak& o) {
    visit(frequency.sine, o.frequency.sine), visit(frequency.cosine, o.frequency.cosine);
    visit(frequency.tau, o.frequency.tau), visit(value, o.value), visit(error, o.error), visit(squarings, o.squarings);
  }

  // Whether the limit is this peak's alone. At a relative `offset` above the limit, each pole near
  // the boundary adds 1/(4 offset) to the trace of the product of the worst-case loop's Gramians:
  // of the input −G, and of the output whose energy is dX/d log μ.
  Flags<V> alone(V gramians, V offset) const {
    constexpr double kSimpleWithin = 24;  // squarings: the second eigenvalue is a millionth lower
    const V poles = 4.0 * offset * gramians, expected = select(at_end(), V(1.0), V(2.0));
    return (abs(poles - expected) < 0.25) & (squarings <= kSimpleWithin);
  }
};

// The slowest pole may belong to a narrow, low peak. But the loop's Hankel singular values go like
// 1/√(distance) to each peak's height, whatever its width, so the leading eigenvector of the
// product of its Gramians lies in the right plane. There the loop is a rotation in the metric O.
template <class T, int N>
SAFEGAP_OUTLINE Frequency<Narrow<T>> critical_frequency(Time discrete, const Matrix<T, N>& Phi,
                                                        const Matrix<T, N>& reachable, const Matrix<T, N>& O) {
  using V = Narrow<T>;
  constexpr int kSquarings = 4;
  Matrix<T, N> power = reachable * O;
  for (int k = 0; k < kSquarings; ++k) {
    power = T(power_of_two(V(1.0), size(power), 0)) * power;
    power = power * power;
  }
  const Vector<T, N> x = leading_column(power), step = Phi * x, middle = discrete ? plus(x, 0.5, step) : x;
  V t = sqrt(magnitude(inner(step, O * step)) / magnitude(inner(middle, O * middle)));
  t = select((t > 0.0) & finite(t), t, sqrt(squares(Phi) * (1.0 / Phi.rows())));
  return discrete ? Frequency<V>{t, 2.0, 2.0}.turned(0.0) : Frequency<V>{1.0, 1.0, t}.turned(0.0);
}

// Climb from `start`, and replace `best` where that ends higher. With `ends`, try those too.
template <class T, int N, int P>
SAFEGAP_OUTLINE void climb(const Popov<T, N, P>& popov, Frequency<Narrow<T>> here, Flags<T> active, Flags<T> ends,
                           Peak<Narrow<T>>& best) {
  using V = Narrow<T>;
  constexpr int kMostSteps = 40;
  constexpr double kWidestTurn = 0.5;
  constexpr double kArrived = 1e-13;  // the relative gain that a step promises. It is still taken
  constexpr double kBlurred = 1e-9;   // below this gain, rounding may decide which value is higher
  constexpr double kTie = 16 * V::kEps;
  const auto clamped = [](V step, V limit) { return max(min(step, limit), -limit); };

  if (any(ends))
    for (int end = 0; end < 2; ++end) {
      const Frequency<V> f{double(end), 1.0 - end, here.tau};
      const Reading<V> reading = popov.at(f, ends, true);
      best.take(ends & (reading.value > best.value * (1 + kTie)), f, reading);
    }

  Reading<V> now = popov.at(here, active);
  V width = min(V(kWidestTurn), now.width), step = clamped(0.5 * now.slope * width * width, width);
  Flags<T> climbing = active & (abs(now.slope) * width > kArrived);
  for (int k = 0; k < kMostSteps && any(climbing); ++k) {
    const Frequency<V> there = here.turned(step);
    const Reading<V> next = popov.at(there, climbing);
    const Flags<T> better = climbing & ((next.value >= now.value) | (abs(step * now.slope) < kBlurred));
    const V lean = next.slope * now.value / next.value, bend = (lean - now.slope) / step;
    here = select(better, there, here);
    width = select(better, min(V(kWidestTurn), next.width), width);
    const V slope = select(better, lean, now.slope), reach = min(V(kWidestTurn), 2.0 * max(width, abs(step)));
    const V onward = select(slope > 0.0, reach, -reach), secant = -slope / bend;
    const Flags<T> inside = (secant / step > 0.0) & (secant / step < 0.75);
    step = select(better, select(bend < 0.0, clamped(secant, reach), onward), select(inside, secant, 0.25 * step));
    now.value = select(better, next.value, now.value), now.slope = select(better, next.slope, now.slope);
    const Flags<T> arrived = climbing & !(abs(step * now.slope) > kArrived);
    here = select(arrived & (bend < 0.0), here.turned(step), here);
    climbing &= !arrived;
  }

  // A climb to either end stops a little short of it, and may seem higher by its rounding.
  now = popov.at(here, active, true);
  const V beside = abs(select(best.frequency.sine == 0.0, here.sine, here.cosine));
  const Flags<T> same = best.at_end() & (beside < 1e-3 * width) & (now.value <= best.value + now.error);
  best.take(active & !same & (now.value > best.value * (1 + kTie)), here, now);
}

}  // namespace safegap::SAFEGAP_ISA
