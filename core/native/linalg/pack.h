// A number for each of W tasks, which are worked on in step. With W = 1 it is a plain number.
//
// Every operation rounds alike at every width, and the compiler fuses none, so a task's bits do not
// depend on the lane or the width that it was given.
#pragma once

#include "linalg/target.h"

namespace safegap::SAFEGAP_ISA {

template <class A, class B> constexpr bool kSame = false;
template <class A> constexpr bool kSame<A, A> = true;

constexpr double kInfinity = __builtin_inf();
constexpr double kNaN = __builtin_nan("");

template <class To, class From> SAFEGAP_INLINE To same_bits(From from) {
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

template <class S> struct Format;
template <> struct Format<double> {
  using Bits = unsigned long long;
  static constexpr double kEps = 0x1p-52, kTiny = 0x1p-1000;
  static constexpr Bits kSign = 1ULL << 63, kExponent = 0x7ffULL << 52, kOne = 0x3ffULL << 52;
  static constexpr Bits kHalfOctave = 1ULL << 51;
};
template <> struct Format<float> {
  using Bits = unsigned;
  static constexpr double kEps = 0x1p-23, kTiny = 0x1p-120;
  static constexpr Bits kSign = 1U << 31, kExponent = 0xffU << 23, kOne = 0x7fU << 23;
  static constexpr Bits kHalfOctave = 1U << 22;
};

template <class S, int W> struct Register {
#if !defined(__CUDACC_RTC__)
  typedef S Raw __attribute__((vector_size(sizeof(S) * W)));
#endif
};
template <class S> struct Register<S, 1> {
  using Raw = S;
};

// A yes or no for each lane.
template <class S, int W> struct Mask {
  using Number = typename Register<S, W>::Raw;
  using Raw = decltype(Number{} < Number{});
  Raw raw;

  static SAFEGAP_INLINE Mask all(bool value) {
    return {Number{} < Number{} + static_cast<S>(value)};
  }
  SAFEGAP_INLINE bool operator[](int lane) const {
    if constexpr (W == 1) return raw;
    else return raw[lane];
  }
  // To and from a bit for each lane.
  static SAFEGAP_INLINE Mask of_bits(unsigned bits) {
    if constexpr (W == 1) return {bits != 0};
    else {
      Raw places;
      SAFEGAP_UNROLL for (int lane = 0; lane < W; ++lane) places[lane] = 1 << lane;
      return {(places & static_cast<int>(bits)) != 0};
    }
  }
  SAFEGAP_INLINE unsigned bits() const {
#if defined(__AVX512F__)
    if constexpr (sizeof(Raw) == 64 && W == 8) return _mm512_movepi64_mask(__m512i(raw));
    if constexpr (sizeof(Raw) == 64 && W == 16) return _mm512_movepi32_mask(__m512i(raw));
#endif
#if defined(__AVX2__)
    if constexpr (sizeof(Raw) == 32 && W == 4) return _mm256_movemask_pd(__m256d(raw));
    if constexpr (sizeof(Raw) == 32 && W == 8) return _mm256_movemask_ps(__m256(raw));
#endif
    unsigned found = 0;
    for (int lane = 0; lane < W; ++lane) found |= unsigned((*this)[lane]) << lane;
    return found;
  }
  friend SAFEGAP_INLINE Mask operator&(Mask a, Mask b) { return {Raw(a.raw & b.raw)}; }
  friend SAFEGAP_INLINE Mask operator|(Mask a, Mask b) { return {Raw(a.raw | b.raw)}; }
  friend SAFEGAP_INLINE Mask operator!(Mask a) {
    if constexpr (W == 1) return {!a.raw};
    else return {~a.raw};
  }
  SAFEGAP_INLINE void operator&=(Mask other) { *this = *this & other; }
  SAFEGAP_INLINE void operator|=(Mask other) { *this = *this | other; }
  friend SAFEGAP_INLINE Mask select(Mask m, Mask a, Mask b) { return (m & a) | (b & !m); }
  friend SAFEGAP_INLINE bool any(Mask a) { return a.bits() != 0; }
};

template <class S, int W> struct Pack {
  using Scalar = S;
  using Raw = typename Register<S, W>::Raw;
  using Bits = typename Register<typename Format<S>::Bits, W>::Raw;
  using Flags = Mask<S, W>;
  using Narrow = Pack;  // the type of estimates, which need no extra digits
  static constexpr int kLanes = W;
  static constexpr double kEps = Format<S>::kEps, kTiny = Format<S>::kTiny;
  Raw raw;

  Pack() = default;
  SAFEGAP_INLINE Pack(double value) : raw(static_cast<S>(value) - Raw{}) {}
  static SAFEGAP_INLINE Pack of(Raw raw) {
    Pack made;
    made.raw = raw;
    return made;
  }
  static SAFEGAP_INLINE Pack of_bits(Bits bits) { return of(same_bits<Raw>(bits)); }
  SAFEGAP_INLINE Bits bits() const { return same_bits<Bits>(raw); }
  SAFEGAP_INLINE S operator[](int lane) const {
    if constexpr (W == 1) return raw;
    else return raw[lane];
  }
  SAFEGAP_INLINE void set(int lane, S value) { reinterpret_cast<S*>(&raw)[W == 1 ? 0 : lane] = value; }

  friend SAFEGAP_INLINE Pack operator+(Pack a, Pack b) { return of(a.raw + b.raw); }
  friend SAFEGAP_INLINE Pack operator-(Pack a, Pack b) { return of(a.raw - b.raw); }
  friend SAFEGAP_INLINE Pack operator*(Pack a, Pack b) { return of(a.raw * b.raw); }
  friend SAFEGAP_INLINE Pack operator/(Pack a, Pack b) { return of(a.raw / b.raw); }
  friend SAFEGAP_INLINE Pack operator-(Pack a) { return of(-a.raw); }
  friend SAFEGAP_INLINE Flags operator<(Pack a, Pack b) { return {a.raw < b.raw}; }
  friend SAFEGAP_INLINE Flags operator<=(Pack a, Pack b) { return {a.raw <= b.raw}; }
  friend SAFEGAP_INLINE Flags operator>(Pack a, Pack b) { return b < a; }
  friend SAFEGAP_INLINE Flags operator>=(Pack a, Pack b) { return b <= a; }
  friend SAFEGAP_INLINE Flags operator==(Pack a, Pack b) { return {a.raw == b.raw}; }
  friend SAFEGAP_INLINE Pack select(Flags m, Pack a, Pack b) { return of(m.raw ? a.raw : b.raw); }
  // Where either is NaN these give the first, so a NaN passed second is ignored.
  friend SAFEGAP_INLINE Pack max(Pack a, Pack b) { return of(a.raw < b.raw ? b.raw : a.raw); }
  friend SAFEGAP_INLINE Pack min(Pack a, Pack b) { return of(b.raw < a.raw ? b.raw : a.raw); }
  friend SAFEGAP_INLINE Pack abs(Pack a) {
    if constexpr (W == 1) return of(static_cast<S>(__builtin_fabs(a.raw)));
    else return of_bits(a.bits() & ~Format<S>::kSign);
  }
  friend SAFEGAP_INLINE Pack narrow(Pack a) { return a; }
  friend SAFEGAP_INLINE Pack conj(Pack a) { return a; }
  friend SAFEGAP_INLINE Pack real(Pack a) { return a; }
  friend SAFEGAP_INLINE Pack magnitude(Pack a) { return abs(a); }
  friend SAFEGAP_INLINE Flags finite(Pack a) { return abs(a) < kInfinity; }

  // a b + c, in one rounding where the processor can.
  friend SAFEGAP_INLINE Pack fma(Pack a, Pack b, Pack c) {
#if defined(SAFEGAP_FMA)
    constexpr bool kDouble = kSame<S, double>;
    if constexpr (W == 1 && kDouble) return of(__builtin_fma(a.raw, b.raw, c.raw));
    else if constexpr (W == 1) return of(__builtin_fmaf(a.raw, b.raw, c.raw));
#if defined(__AVX512F__)
    else if constexpr (sizeof(Raw) == 64 && kDouble) return of(_mm512_fmadd_pd(a.raw, b.raw, c.raw));
    else if constexpr (sizeof(Raw) == 64) return of(_mm512_fmadd_ps(a.raw, b.raw, c.raw));
#endif
#if defined(__AVX2__)
    else if constexpr (sizeof(Raw) == 32 && kDouble) return of(_mm256_fmadd_pd(a.raw, b.raw, c.raw));
    else if constexpr (sizeof(Raw) == 32) return of(_mm256_fmadd_ps(a.raw, b.raw, c.raw));
#endif
    else {
      SAFEGAP_UNROLL for (int lane = 0; lane < W; ++lane) {
        if constexpr (kDouble) c.raw[lane] = __builtin_fma(a[lane], b[lane], c[lane]);
        else c.raw[lane] = __builtin_fmaf(a[lane], b[lane], c[lane]);
      }
      return c;
    }
#else
    return a * b + c;
#endif
  }

  friend SAFEGAP_INLINE Pack sqrt(Pack a) {
    constexpr bool kDouble = kSame<S, double>;
#if defined(__AVX512F__)
    if constexpr (sizeof(Raw) == 64 && kDouble) return of(_mm512_maskz_sqrt_pd(0xff, a.raw));
    if constexpr (sizeof(Raw) == 64 && !kDouble) return of(_mm512_maskz_sqrt_ps(0xffff, a.raw));
#endif
#if defined(__AVX2__)
    if constexpr (sizeof(Raw) == 32 && kDouble) return of(_mm256_sqrt_pd(a.raw));
    if constexpr (sizeof(Raw) == 32 && !kDouble) return of(_mm256_sqrt_ps(a.raw));
#endif
    for (int lane = 0; lane < W; ++lane)
      a.set(lane, kDouble ? __builtin_sqrt(a[lane]) : __builtin_sqrtf(a[lane]));
    return a;
  }

  // A power of two near (a/b)^(1/2^halvings), for positive a and b: bits are roughly logarithms.
  friend SAFEGAP_INLINE Pack power_of_two(Pack a, Pack b, int halvings) {
    const Bits logarithm = (a.bits() >> halvings) - (b.bits() >> halvings);
    return of_bits((logarithm + (Format<S>::kOne + Format<S>::kHalfOctave)) & Format<S>::kExponent);
  }
  // The inverse of a power of two.
  friend SAFEGAP_INLINE Pack exact_inverse(Pack a) { return of_bits(2 * Format<S>::kOne - a.bits()); }
};

using Real = Pack<double, 1>;

template <class T> using Narrow = typename T::Narrow;
template <class T> using Flags = typename T::Flags;

// The number as it will be stored: in float32 if `single`.
template <class S, int W> SAFEGAP_INLINE Pack<S, W> stored(Pack<S, W> a, bool single) {
  if (kSame<S, double> && single)
    for (int lane = 0; lane < W; ++lane) a.set(lane, static_cast<float>(a[lane]));
  return a;
}

}  // namespace safegap::SAFEGAP_ISA
