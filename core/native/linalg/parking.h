// Keeping a GPU thread's operands in shared memory, which leaves its registers to the work.
#pragma once

#include "linalg/target.h"

namespace safegap::SAFEGAP_ISA {

#if defined(SAFEGAP_FLAT) && defined(__CUDACC_RTC__)
// From here on, what is parked is read again and not kept in registers.
SAFEGAP_INLINE void forget() { asm volatile("" ::: "memory"); }

// There is one place for each type. Its odd length puts neighbouring threads in different banks.
template <class T> SAFEGAP_INLINE T& parked(T& value) {
  constexpr int kWords = (sizeof(T) + 7) / 8 | 1, kFitsInRegisters = 48, kWarp = 32;
  if constexpr (kWords <= kFitsInRegisters) return value;
  else {
    __shared__ double places[kWarp * kWords];
    return *reinterpret_cast<T*>(places + threadIdx.x * kWords) = value;
  }
}
#else
SAFEGAP_INLINE void forget() {}
template <class T> SAFEGAP_INLINE T& parked(T& value) { return value; }
#endif

}  // namespace safegap::SAFEGAP_ISA
