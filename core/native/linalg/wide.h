// Double-double arithmetic: the unevaluated sum of two float64, which holds about 31 digits.
//
// Dekker, "A floating-point technique for extending the available precision", 1971. A sum is
// accurate relative to its terms, not to its value, which is all that the error bounds assume.
#pragma once

#include "linalg/pack.h"

namespace safegap::SAFEGAP_ISA {

template <class V> struct Twice {
  using Scalar = double;
  using Flags = typename V::Flags;
  using Narrow = V;
  static constexpr int kLanes = V::kLanes;
  static constexpr double kEps = 0x1p-102, kTiny = 0x1p-900;
  V high, low;

  Twice() = default;
  SAFEGAP_INLINE Twice(double value) : high(value), low(0.0) {}
  SAFEGAP_INLINE Twice(V high, V low = 0.0) : high(high), low(low) {}
  SAFEGAP_INLINE double operator[](int lane) const { return high[lane]; }

  static SAFEGAP_INLINE Twice normalised(V large, V small) {
    const V sum = large + small;
    return {sum, small - (sum - large)};
  }
  static SAFEGAP_INLINE Twice exact_product(V a, V b) {
    const V product = a * b;
#if defined(SAFEGAP_FMA)
    return {product, fma(a, b, -product)};
#else
    const auto head = [](V x) {
      const V stretched = x * (0x1p27 + 1);
      return stretched - (stretched - x);
    };
    const V a1 = head(a), a2 = a - a1, b1 = head(b), b2 = b - b1;
    return {product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2};
#endif
  }

  friend SAFEGAP_INLINE Twice operator+(Twice a, Twice b) {
    const V sum = a.high + b.high, part = sum - a.high;
    return normalised(sum, ((a.high - (sum - part)) + (b.high - part)) + (a.low + b.low));
  }
  friend SAFEGAP_INLINE Twice operator-(Twice a) { return {-a.high, -a.low}; }
  friend SAFEGAP_INLINE Twice operator-(Twice a, Twice b) { return a + -b; }
  static SAFEGAP_INLINE Twice loose_product(Twice a, Twice b) {
    const Twice product = exact_product(a.high, b.high);
    return {product.high, product.low + (a.high * b.low + a.low * b.high)};
  }
  friend SAFEGAP_INLINE Twice operator*(Twice a, Twice b) {
    const Twice product = loose_product(a, b);
    return normalised(product.high, product.low);
  }
  friend SAFEGAP_INLINE Twice fma(Twice a, Twice b, Twice c) { return loose_product(a, b) + c; }
  friend SAFEGAP_OUTLINE Twice operator/(Twice a, Twice b) {
    const V first = a.high / b.high;
    return select((first == 0.0) | !finite(first), first, normalised(first, (a - b * first).high / b.high));
  }
  friend SAFEGAP_OUTLINE Twice sqrt(Twice a) {
    const V first = sqrt(a.high);
    return select(first > 0.0, normalised(first, (a - exact_product(first, first)).high / (2.0 * first)), first);
  }
  friend SAFEGAP_INLINE Twice select(Flags m, Twice a, Twice b) {
    return {select(m, a.high, b.high), select(m, a.low, b.low)};
  }
  friend SAFEGAP_INLINE V narrow(Twice a) { return a.high; }
  friend SAFEGAP_INLINE Twice conj(Twice a) { return a; }
  friend SAFEGAP_INLINE Twice real(Twice a) { return a; }
  friend SAFEGAP_INLINE V magnitude(Twice a) { return abs(a.high); }
};

using Wide = Twice<Real>;

}  // namespace safegap::SAFEGAP_ISA
