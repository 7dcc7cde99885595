// Double-double arithmetic: the unevaluated sum of two float64, which holds about 31 digits.
//
// Dekker, "A floating-point technique for extending the available precision", 1971. A sum is
// accurate relative to its terms, not to its value, which is all that the error bounds assume.
#pragma once

#include "linalg/pack.h"

namespace safegap::SAFEGAP_ISA {

struct Wide {
  using Scalar = double;
  using Flags = Real::Flags;
  using Narrow = Real;
  static constexpr int kLanes = 1;
  static constexpr double kEps = 0x1p-102, kTiny = 0x1p-900;
  double high, low;

  Wide() = default;
  SAFEGAP_INLINE Wide(double value) : high(value), low(0) {}
  SAFEGAP_INLINE Wide(Real value) : high(value.raw), low(0) {}
  SAFEGAP_INLINE Wide(double high, double low) : high(high), low(low) {}
  SAFEGAP_INLINE double operator[](int) const { return high; }
  SAFEGAP_INLINE void set(int, double value) { *this = value; }

  static SAFEGAP_INLINE Wide normalised(double large, double small) {
    const double sum = large + small;
    return {sum, small - (sum - large)};
  }
  static SAFEGAP_INLINE Wide exact_product(double a, double b) {
    const double product = a * b;
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
    return {product, __builtin_fma(a, b, -product)};
#else
    const auto head = [](double x) {
      const double stretched = x * (0x1p27 + 1);
      return stretched - (stretched - x);
    };
    const double a1 = head(a), a2 = a - a1, b1 = head(b), b2 = b - b1;
    return {product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2};
#endif
  }

  friend SAFEGAP_INLINE Wide operator+(Wide a, Wide b) {
    const double sum = a.high + b.high, part = sum - a.high;
    return normalised(sum, ((a.high - (sum - part)) + (b.high - part)) + (a.low + b.low));
  }
  friend SAFEGAP_INLINE Wide operator-(Wide a) { return {-a.high, -a.low}; }
  friend SAFEGAP_INLINE Wide operator-(Wide a, Wide b) { return a + -b; }
  static SAFEGAP_INLINE Wide loose_product(Wide a, Wide b) {
    const Wide product = exact_product(a.high, b.high);
    return {product.high, product.low + (a.high * b.low + a.low * b.high)};
  }
  friend SAFEGAP_INLINE Wide operator*(Wide a, Wide b) {
    const Wide product = loose_product(a, b);
    return normalised(product.high, product.low);
  }
  friend SAFEGAP_INLINE Wide fma(Wide a, Wide b, Wide c) { return loose_product(a, b) + c; }
  friend SAFEGAP_OUTLINE Wide operator/(Wide a, Wide b) {
    const double first = a.high / b.high;
    if (first == 0 || !finite(Real(first)).raw) return first;
    return normalised(first, (a - b * first).high / b.high);
  }
  friend SAFEGAP_OUTLINE Wide sqrt(Wide a) {
    const double first = __builtin_sqrt(a.high);
    if (!(first > 0)) return first;
    return normalised(first, (a - exact_product(first, first)).high / (2 * first));
  }
  friend SAFEGAP_INLINE Wide select(Flags m, Wide a, Wide b) { return m.raw ? a : b; }
  friend SAFEGAP_INLINE Real narrow(Wide a) { return a.high; }
  friend SAFEGAP_INLINE Wide conj(Wide a) { return a; }
  friend SAFEGAP_INLINE Wide real(Wide a) { return a; }
  friend SAFEGAP_INLINE Real magnitude(Wide a) { return __builtin_fabs(a.high); }
};

}  // namespace safegap::SAFEGAP_ISA
