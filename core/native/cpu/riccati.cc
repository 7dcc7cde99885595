// `dare`, `care`, `dlyap` and `lyap` on the CPU.

#include "control/definite_riccati.h"
#include "cpu/operands.h"
#include "cpu/tiers.h"

namespace safegap::SAFEGAP_ISA {

template <int N, int M> void run_riccati_at(const Job& job, Supply& supply) {
  const auto solve = [&](auto type, const auto& lanes) {
    auto problem = load_riccati<decltype(type), N, M>(job, lanes);
    return store_riccati(job, lanes, riccati(problem, limits_of(job)));
  };
  const auto reduce = [&](auto type, const auto& lanes) {
    auto problem = load_riccati<decltype(type), N, M>(job, lanes);
    return store_riccati(job, lanes, definite_riccati(problem, limits_of(job)));
  };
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
    const auto solve = [&](auto type, const auto& lanes) {
      using T = decltype(type);
      const Matrix<T, N> F = load<T, N, N>(job, 0, lanes), C = load<T, N, N>(job, 1, lanes);
      return store_lyapunov(job, lanes, lyapunov(job.discrete, F, C, limits_of(job)));
    };
    through_tiers<N>(job, supply, SAFEGAP_CAREFUL::careful_lyapunov, solve);
  });
}

}  // namespace safegap::SAFEGAP_ISA
