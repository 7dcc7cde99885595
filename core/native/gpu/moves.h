// Moving a task between XLA's buffers and a thread's registers, or a team's memory.
#pragma once

#include "tasks/lanes.h"

namespace safegap::SAFEGAP_ISA {

#if defined(SAFEGAP_THREAD)

// Neighbouring threads are a matrix apart, so each access is as wide as the matrix's size allows.
template <int kCount> struct Burst {
  static constexpr int kBytes = kCount * sizeof(Stored) % 16 == 0 ? 16 : sizeof(Stored), kLength = kBytes / sizeof(Stored);
  struct alignas(kBytes) Type {
    Stored entries[kLength];
  };

  static SAFEGAP_INLINE Type* of(const Stack& stack, const Lanes<1>& lane) {
    return reinterpret_cast<Type*>(static_cast<Stored*>(stack.data) + lane.task[0] * stack.stride);
  }
};

template <class T, int R, int C> SAFEGAP_PRIMITIVE Matrix<T, R, C> load(const Job& job, int index, const Lanes<T::kLanes>& lane) {
  using Move = Burst<R * C>;
  Matrix<T, R, C> a;
  const typename Move::Type* from = Move::of(job.in[index], lane);
  SAFEGAP_UNROLL for (int k = 0; k < R * C; k += Move::kLength) {
    const typename Move::Type burst = *from++;
    SAFEGAP_UNROLL for (int i = 0; i < Move::kLength; ++i) a[k + i] = burst.entries[i];
  }
  return a;
}

template <class T, int R, int C>
SAFEGAP_PRIMITIVE void store(const Job& job, int index, const Lanes<T::kLanes>& lane, const Matrix<T, R, C>& a, Flags<T> kept,
                             double otherwise) {
  using Move = Burst<R * C>;
  typename Move::Type* to = Move::of(job.out[index], lane);
  SAFEGAP_UNROLL for (int k = 0; k < R * C; k += Move::kLength) {
    typename Move::Type burst;
    SAFEGAP_UNROLL for (int i = 0; i < Move::kLength; ++i) burst.entries[i] = kept[0] ? Stored(a[k + i][0]) : Stored(otherwise);
    *to++ = burst;
  }
}

#else

template <class T, int R, int C> SAFEGAP_PRIMITIVE Matrix<T, R, C> load(const Job& job, int index, const Lanes<T::kLanes>& lane) {
  const Stack stack = job.in[index];
  const long long first = lane.task[0] * stack.stride;
  Matrix<T, R, C> a(stack.rows, stack.cols);
  for_each<R * C>(0, a.count(), SAFEGAP_BODY(k) {
    a[k] = job.single ? static_cast<const float*>(stack.data)[first + k] : static_cast<const double*>(stack.data)[first + k];
  });
  return a;
}

template <class T, int R, int C>
SAFEGAP_PRIMITIVE void store(const Job& job, int index, const Lanes<T::kLanes>& lane, const Matrix<T, R, C>& a, Flags<T> kept,
                             double otherwise) {
  const Stack stack = job.out[index];
  const long long first = lane.task[0] * stack.stride;
  for_each<kAny>(0, stack.rows * stack.cols, SAFEGAP_BODY(k) {
    const double entry = kept[0] ? a[k][0] : otherwise;
    if (job.single) static_cast<float*>(stack.data)[first + k] = static_cast<float>(entry);
    else static_cast<double*>(stack.data)[first + k] = entry;
  });
}

#endif

}  // namespace safegap::SAFEGAP_ISA
