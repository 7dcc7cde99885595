// Reading a task's operands and writing its results. cpu/moves.h and gpu/moves.h move the matrices.
#pragma once

#include "control/limits.h"
#include "job.h"

namespace safegap::SAFEGAP_ISA {

// The task in each lane. Idle lanes repeat a busy one, so that they take no branch of their own.
template <int W> struct Lanes {
  long long task[W];
  unsigned busy;  // a bit for each lane
};

// Call `use` with the number of each bit that is set.
template <class F> SAFEGAP_INLINE void for_bits(unsigned bits, F use) {
  for (; bits; bits &= bits - 1) use(__builtin_ctz(bits));
}

SAFEGAP_INLINE const Limits& limits_of(const Job& job) { return job.single ? kSingle : kDouble; }

template <class T, int R, int C> SAFEGAP_PRIMITIVE Matrix<T, R, C> load(const Job& job, int index, const Lanes<T::kLanes>& lanes);

// A result, without any padding. Lanes that are not `kept` get `otherwise`, and `a` is not read.
template <class T, int R, int C>
SAFEGAP_PRIMITIVE void store(const Job& job, int index, const Lanes<T::kLanes>& lanes, const Matrix<T, R, C>& a,
                             Flags<T> kept, double otherwise = kNaN);

// The weight of the inputs. Those added as padding move nothing, and get the first one's weight.
template <class T, int M> Matrix<T, M> load_weight(const Job& job, int index, const Lanes<T::kLanes>& lanes) {
  Matrix<T, M> R = load<T, M, M>(job, index, lanes);
  if constexpr (T::kLanes > 1)
    for (int i = job.in[index].rows; i < R.rows(); ++i) R(i, i) = magnitude(R(0, 0));
  return R;
}

template <class S, int W, class V> void store_as(const Job& job, int index, const Lanes<W>& lanes, V value) {
  if (job.out[index].rows == 0) return;
  for (int lane = 0; lane < W; ++lane)
    if (lanes.busy >> lane & 1) static_cast<S*>(job.out[index].data)[lanes.task[lane]] = static_cast<S>(value[lane]);
}

template <class V> SAFEGAP_PRIMITIVE void store_number(const Job& job, int index, const Lanes<V::kLanes>& lanes, V value) {
  job.single ? store_as<float>(job, index, lanes, value) : store_as<double>(job, index, lanes, value);
}

// The three results `status`, `ok` and `differentiable`, from `index` on.
template <class V>
SAFEGAP_PRIMITIVE void store_verdict(const Job& job, int index, const Lanes<V::kLanes>& lanes, V status, Flags<V> smooth) {
  store_as<int>(job, index, lanes, status);
  store_as<bool>(job, index + 1, lanes, status == V(kOk));
  store_as<bool>(job, index + 2, lanes, smooth);
}

// Where a result is finite once stored. One that overflows float32 is no answer.
template <class T, int R, int C> Flags<T> storable(const Job& job, const Matrix<T, R, C>& a) {
  constexpr double kLargestSingle = 3e38;
  return job.single ? size(a) < kLargestSingle : Flags<T>::all(true);
}

}  // namespace safegap::SAFEGAP_ISA
