// The linear solves behind the derivative rules, on the CPU. They are in float64 whatever is stored.

#include "control/pull_back.h"
#include "cpu/tiers.h"

namespace safegap::SAFEGAP_ISA {

template <class Solve> void in_doubles(const Job& job, Supply& supply, int widest, Solve solve) {
  with_size(job.in[0].rows, widest, [&](auto size) {
    tier<double, size.value>(job, [&](auto type, const auto& lanes) { solve(type, size, lanes); }).drain(supply);
  });
}

// Φ and C.
void run_stein(const Job& job, Supply& supply) {
  in_doubles(job, supply, 1, [&](auto type, auto size, const auto& lanes) {
    using T = decltype(type);
    constexpr int N = size.value;
    const Flags<T> all = Flags<T>::all(true);
    const Matrix<T, N> Phi = load<T, N, N>(job, 0, lanes), C = load<T, N, N>(job, 1, lanes);
    store(job, 0, lanes, balanced_stein(job.discrete, Phi, C, all, false), all);
  });
}

// The matrix and the right-hand sides.
void run_solve(const Job& job, Supply& supply) {
  in_doubles(job, supply, job.in[1].cols, [&](auto type, auto size, const auto& lanes) {
    using T = decltype(type);
    constexpr int N = size.value;
    store(job, 0, lanes, solve(load<T, N, N>(job, 0, lanes), load<T, N, N>(job, 1, lanes)), Flags<T>::all(true));
  });
}

// B, R, X, K, Φ, which tasks are differentiable, the cotangents of X and K, and A.
void run_pull_back(const Job& job, Supply& supply) {
  in_doubles(job, supply, job.in[0].cols, [&](auto type, auto size, const auto& lanes) {
    using T = decltype(type);
    constexpr int N = size.value;
    const auto operand = [&](int index) { return load<T, N, N>(job, index, lanes); };
    const auto wanted = [&](int index) { return job.out[index].rows > 0; };
    unsigned bits = 0;
    for (int lane = 0; lane < T::kLanes; ++lane)
      bits |= static_cast<const bool*>(job.in[5].data)[lanes.task[lane] * job.in[5].stride] << lane;
    const Flags<T> live = Flags<T>::of_bits(bits);
    const auto give = [&](int index, const Matrix<T, N>& a) { store(job, index, lanes, a, live, 0.0); };

    // I + Φ would have lost the digits of a closed loop that is nearly zero.
    const Matrix<T, N> B = operand(0), X = operand(2), K = operand(3), F = operand(8) - B * K;
    const Adjoint<T, N, N> a(job.discrete, B, load_weight<T, N>(job, 1, lanes), X, operand(4), F, operand(6),
                             operand(7), live);
    if (wanted(0)) give(0, X * a.push);
    if (wanted(1)) give(1, X * ((job.discrete ? times_t(F, a.P) : transposed(a.P)) - times_t(a.push, K)));
    if (wanted(2)) give(2, a.Lambda);
    if (!wanted(3) && !wanted(4)) return;
    const Matrix<T, N> spent = K * a.Lambda;
    if (wanted(3)) give(3, symmetric(times_t(spent - a.P, K)));
    if (wanted(4)) give(4, transposed(plus(a.P, -2.0, spent)));
  });
}

}  // namespace safegap::SAFEGAP_ISA
