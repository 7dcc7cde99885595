// `dare`, `care`, `dlyap` and `lyap` on the CPU.

#include "cpu/tiers.h"
#include "tasks/methods.h"

namespace safegap::SAFEGAP_ISA {

template <int N, int M> void run_riccati_at(const Job& job, Supply& supply) {
  const auto solve = [&](auto type, const auto& lanes) { return riccati_by_doubling<decltype(type), N, M>(job, lanes); };
  const auto reduce = [&](auto type, const auto& lanes) { return riccati_by_reduction<decltype(type), N, M>(job, lanes); };
  through_tiers<N>(job, supply, SAFEGAP_CAREFUL::careful_riccati, solve, reduce);
}

void run_riccati(const Job& job, Supply& supply) {
  with_size(job.in[1].rows, job.in[1].cols, [&](auto size) {
    constexpr int N = size.value;
    if constexpr (N == 4)
      if (job.in[1].cols == 1) return run_riccati_at<N, 1>(job, supply);
    run_riccati_at<N, N>(job, supply);
  });
}

void run_lyapunov(const Job& job, Supply& supply) {
  with_size(job.in[0].rows, 1, [&](auto size) {
    constexpr int N = size.value;
    const auto solve = [&](auto type, const auto& lanes) { return lyapunov_by_squaring<decltype(type), N>(job, lanes); };
    through_tiers<N>(job, supply, SAFEGAP_CAREFUL::careful_lyapunov, solve);
  });
}

}  // namespace safegap::SAFEGAP_ISA
