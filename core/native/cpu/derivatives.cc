// The linear solves behind the derivative rules, on the CPU. They are in float64 whatever is stored.

#include "cpu/tiers.h"
#include "tasks/least_rule.h"
#include "tasks/methods.h"

namespace safegap::SAFEGAP_ISA {

template <class Solve> void in_doubles(const Job& job, Supply& supply, int widest, Solve solve) {
  with_size(job.in[0].rows, widest, [&](auto size) {
    tier<double, size.value>(job, [&](auto type, const auto& lanes) { solve(type, size, lanes); }).drain(supply);
  });
}

void run_stein(const Job& job, Supply& supply) {
  in_doubles(job, supply, 1,
             [&](auto type, auto size, const auto& lanes) { stein_unchecked<decltype(type), size.value>(job, lanes); });
}

void run_solve(const Job& job, Supply& supply) {
  in_doubles(job, supply, job.in[1].cols, [&](auto type, auto size, const auto& lanes) {
    solve_unchecked<decltype(type), size.value, size.value>(job, lanes);
  });
}

void run_pull_back(const Job& job, Supply& supply) {
  in_doubles(job, supply, job.in[0].cols, [&](auto type, auto size, const auto& lanes) {
    pull_back<decltype(type), size.value, size.value>(job, lanes);
  });
}

// Its matrices have twice the inputs, and only the largest fixed size repays its time to build.
template <class Use> void with_least_rule(const Job& job, Supply& supply, Use use) {
  const auto run = [&](auto size) {
    tier<double, size.value>(job, [&](auto type, const auto& lanes) {
      use(LeastRule<decltype(type), size.value, size.value>(job, lanes));
    }).drain(supply);
  };
  if constexpr (SAFEGAP_BYTES > 16)
    if (job.in[0].rows == 4 && job.in[1].cols <= 4 && job.in[2].cols <= 4) return run(Size<4>());
  run(Size<kAny>());
}

void run_least_push(const Job& job, Supply& supply) {
  with_least_rule(job, supply, [](const auto& rule) { rule.push(); });
}

void run_least_pull(const Job& job, Supply& supply) {
  with_least_rule(job, supply, [](const auto& rule) { rule.pull(); });
}

}  // namespace safegap::SAFEGAP_ISA
