// The statuses, and what `ok` promises of the numbers stored in each precision.
#pragma once

#include "linalg/matrix.h"

namespace safegap::SAFEGAP_ISA {

// As `Status` in Python. kOpen is no verdict yet: the next, more precise tier takes the task.
enum Status {
  kOpen = -1, kOk, kNotFinite, kNotSymmetric, kNotDefinite, kUnstabilizable, kMarginal, kNoSolution,
  kInaccurate, kInfeasible, kNeedsSlack, kUnstable, kSingular,
};

struct Limits {
  bool single;        // the operands and results are float32
  double eps;         // of that format
  double root_eps;    // how negative an eigenvalue of a semidefinite Q may be, relative
  double asymmetry;   // of Q and R together, beyond which they are refused
  double solution;    // the promise on X and K
  double level;       // the promise on γ. It is applied to γ², which leaves half for rounding γ
  double offset;      // how far above its limit the least γ² is taken, so that X exists there
  double derivative;  // the promise on derivatives
};

constexpr Limits kDouble{false, 0x1p-52, 0x1p-26, 2e-7, 1e-8, 1e-6, 1e-10, 1e-6};
constexpr Limits kSingle{true, 0x1p-23, 3.5e-4, 1e-3, 1e-3, 1e-3, 1e-4, 1e-2};

// The derivative rules work in float64 whatever is stored, and lose about this many of its roundings.
constexpr double kRuleRoundings = 16;

// Doubling and squaring take log₂(18/d) steps for a pole at a distance d from the unit circle.
// They give up where d is a few dozen roundings of the arithmetic, and at one rounding of float64.
template <class T> constexpr int kMostDoublings = T::kEps > 1e-10 ? 21 : T::kEps > 1e-20 ? 48 : 56;

// No bound on rounding covers underflow. So float32 arithmetic leaves small results, zero included, to
// the next tier, and other arithmetic trusts none that is nearly subnormal.
template <class V> SAFEGAP_INLINE Flags<V> clear_of_underflow(V size) {
  if constexpr (V::kEps > 1e-10) return size > 0x1p-60;
  else return (size > 0x1p-900) | (size == 0.0);
}

// Units are powers of two, so a balanced matrix rounds as the user's will.
SAFEGAP_MATRIX Matrix<T, R, C> as_stored(const Matrix<T, R, C>& a, const Limits& limits) {
  return entrywise(a, [&](int k) { return T(stored(narrow(a[k]), limits.single)); });
}

// Set the status of the lanes that have none yet and where `holds`.
template <class T> SAFEGAP_INLINE void rule(T& status, Flags<T> holds, Status cause) {
  status = select(holds & (status == T(kOpen)), T(cause), status);
}

}  // namespace safegap::SAFEGAP_ISA
