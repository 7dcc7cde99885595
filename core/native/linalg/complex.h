// Complex numbers over any of the real types.
#pragma once

#include "linalg/pack.h"

namespace safegap::SAFEGAP_ISA {

template <class T> struct Complex {
  using Flags = typename T::Flags;
  using Narrow = typename T::Narrow;
  static constexpr int kLanes = T::kLanes;
  static constexpr double kEps = T::kEps;
  T re, im;

  Complex() = default;
  SAFEGAP_INLINE Complex(double value) : re(value), im(0.0) {}
  SAFEGAP_INLINE Complex(T re, T im = 0.0) : re(re), im(im) {}

  friend SAFEGAP_INLINE Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
  friend SAFEGAP_INLINE Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
  friend SAFEGAP_INLINE Complex operator-(Complex a) { return {-a.re, -a.im}; }
  friend SAFEGAP_INLINE Complex operator*(Complex a, Complex b) {
    return {fma(a.re, b.re, -(a.im * b.im)), fma(a.re, b.im, a.im * b.re)};
  }
  friend SAFEGAP_INLINE Complex operator*(Complex a, T b) { return {a.re * b, a.im * b}; }
  friend SAFEGAP_INLINE Complex fma(Complex a, Complex b, Complex c) {
    return {fma(a.re, b.re, fma(-a.im, b.im, c.re)), fma(a.re, b.im, fma(a.im, b.re, c.im))};
  }
  friend SAFEGAP_INLINE Complex operator/(Complex a, Complex b) {
    // Scaled first, so that the square neither overflows nor vanishes.
    const T scale = power_of_two(Narrow(1.0), magnitude(b), 0);
    const Complex unit{b.re * scale, -b.im * scale};
    const T factor = scale / fma(unit.re, unit.re, unit.im * unit.im);
    return a * Complex{unit.re * factor, unit.im * factor};
  }
  friend SAFEGAP_INLINE Complex select(Flags m, Complex a, Complex b) {
    return {select(m, a.re, b.re), select(m, a.im, b.im)};
  }
  friend SAFEGAP_INLINE Complex conj(Complex a) { return {a.re, -a.im}; }
  friend SAFEGAP_INLINE T real(Complex a) { return a.re; }
  // At least the modulus, and at most √2 times it.
  friend SAFEGAP_INLINE Narrow magnitude(Complex a) { return magnitude(a.re) + magnitude(a.im); }
};

}  // namespace safegap::SAFEGAP_ISA
