// `hinf_norm` on the CPU, in float64 whatever is stored. Most tasks pass their first test, and the
// rest gather in a station for further ones.

#include "cpu/station.h"
#include "cpu/tiers.h"
#include "tasks/operands.h"

namespace safegap::SAFEGAP_ISA {

void run_norm(const Job& job, Supply& supply) {
  using V = Full<double>;
  const Limits& limits = limits_of(job);
  const auto conclude_lanes = [&](const auto& lanes, const auto& search) {
    store_norm(job, lanes, search);
    for_open(lanes, search.status, [&](long long task) { SAFEGAP_CAREFUL::careful_norm(job, task); });
  };
  auto retrying = station<NormSearch<V, kAny, kAny>, V>([&](auto& here) {
    here.state.active &= here.busy();
    here.state.step(limits);
    conclude_lanes(here.leave(!here.state.active), here.state);
  });
  tier<double, kAny>(job, [&](auto type, const auto& lanes) {
    using T = decltype(type);
    NormSearch<T, kAny, kAny> search = load_norm<T, kAny, kAny, kAny>(job, lanes);
    if constexpr (T::kLanes == 1) {
      while (any(search.active)) search.step(limits);
    } else if (any(search.active)) {
      search.step(limits);
      retrying.admit(search, only(lanes, search.active));
    }
    conclude_lanes(only(lanes, !search.active), search);
  }).drain(supply);
  retrying.finish();
}

}  // namespace safegap::SAFEGAP_ISA
