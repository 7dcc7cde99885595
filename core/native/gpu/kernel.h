// The kernel: one launch takes every task through all the tiers that it needs.
//
// Where the first tier is a thread's, a warp takes 32 tasks at a time, and then works as a team on any
// that are left open. Otherwise it takes one. SAFEGAP_LATER_BY_THREAD and SAFEGAP_LATER_BY_TEAM list the
// later tiers, each as `SAFEGAP_TIER(namespace)`.
#pragma once

#include "gpu/pool.h"

namespace safegap {

#define SAFEGAP_TIER(name) \
  namespace name {         \
  bool leaves_open(const Job& job, long long task); \
  }
SAFEGAP_LATER_BY_THREAD SAFEGAP_LATER_BY_TEAM
#undef SAFEGAP_TIER

extern "C" __global__ void __launch_bounds__(kBlockThreads) safegap_solve(const __grid_constant__ Launch launch) {
  const Job& job = launch.job;
#if defined(SAFEGAP_THREAD)
  const long long step = static_cast<long long>(gridDim.x) * kBlockThreads;
  for (long long first = static_cast<long long>(blockIdx.x) * kBlockThreads; first < launch.tasks; first += step) {
    const long long own = first + threadIdx.x;
#define SAFEGAP_TIER(name) &&name::leaves_open(job, own)
    const bool open = own < launch.tasks SAFEGAP_TIER(SAFEGAP_ISA) SAFEGAP_LATER_BY_THREAD;
#undef SAFEGAP_TIER
#define SAFEGAP_TIER(name) &&(empty_pool(launch), name::leaves_open(job, task))
    SAFEGAP_ISA::for_bits(__ballot_sync(~0U, open), [&](int thread) {
      [[maybe_unused]] const long long task = first + thread;
      static_cast<void>(true SAFEGAP_LATER_BY_TEAM);
    });
  }
#else
#define SAFEGAP_TIER(name) &&(empty_pool(launch), name::leaves_open(job, task))
  for (long long task = blockIdx.x; task < launch.tasks; task += gridDim.x)
    static_cast<void>(true SAFEGAP_TIER(SAFEGAP_ISA) SAFEGAP_LATER_BY_TEAM);
#endif
#undef SAFEGAP_TIER
}

}  // namespace safegap
