// The linear solves behind the derivative rules, on the CPU. They are in float64 whatever is stored.

#include "cpu/tiers.h"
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

}  // namespace safegap::SAFEGAP_ISA
