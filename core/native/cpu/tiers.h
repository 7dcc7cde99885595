// Which arithmetic, width and shape a task is solved in.
//
// A task starts in the cheapest tier and moves on while its status stays open: float32 lanes,
// float64 lanes, then the careful way alone. Each tier waits for a full vector of such tasks, so a
// hard one holds up no others.
#pragma once

#include "cpu/moves.h"

namespace safegap::SAFEGAP_ISA {

template <class S> using Full = Pack<S, SAFEGAP_BYTES / sizeof(S)>;

// Below this many states, a lone task takes as long as a vector of them.
constexpr int kSmallestAlone = 7;

// Call `use` with the fixed size that holds a problem, or with kAny. Fixed sizes unroll, and need no
// allocation. The baseline has none, which keeps the build short.
template <class F> void with_size(int states, int widest, F use) {
  if constexpr (SAFEGAP_BYTES > 16) {
    if (states == 2 && widest <= 2) return use(Size<2>());
    if (states == 3 && widest <= 3) return use(Size<3>());
    if (states == 4 && widest <= 4) return use(Size<4>());
  }
  use(Size<kAny>());
}

// Collects tasks, and calls `solve(T(), lanes)` on whole vectors of them where that pays.
template <class S, int N, class Solve> class Tier {
 public:
  Tier(const Job& job, Solve solve) : solve_(solve), states_(job.in[0].rows) {}

  void push(long long task) {
    lanes_.task[count_++] = task;
    if (count_ == kWidth || states_ > kLargestInLanes) flush();
  }

  SAFEGAP_OUTLINE void flush() {
    const int count = count_;
    count_ = 0;
    if (count == 0) return;
    if constexpr (N == kAny)
      if (states_ > kLargestInLanes || (states_ >= kSmallestAlone && 4 * count <= kWidth + 2)) {
        for (int i = 0; i < count; ++i) solve_(Pack<S, 1>(), Lanes<1>{{lanes_.task[i]}, 1});
        return;
      }
    lanes_.busy = (1U << count) - 1;
    solve_(Full<S>(), padded(lanes_));
  }

  void drain(Supply& supply) {
    for (long long begin, end; take(supply, begin, end);)
      for (long long task = begin; task < end; ++task) push(task);
    flush();
  }

 private:
  static constexpr int kWidth = Full<S>::kLanes;
  Solve solve_;
  int states_, count_ = 0;
  Lanes<kWidth> lanes_;
};

template <class S, int N, class Solve> Tier<S, N, Solve> tier(const Job& job, Solve solve) { return {job, solve}; }

template <int W, class V, class F> void for_open(const Lanes<W>& lanes, V status, F next) {
  for_bits(lanes.busy & (status == V(kOpen)).bits(), [&](int lane) { next(lanes.task[lane]); });
}

// Take every task through the tiers. `solve(T(), lanes)` stores results and returns the statuses.
// So does `first`, if there is one, which is a quicker method in the stored precision.
template <int N, class Solve, class First = decltype(nullptr)>
void through_tiers(const Job& job, Supply& supply, CarefulRunner* careful, Solve solve, First first = nullptr) {
  const auto before = [&](auto scalar, auto method, auto& next) {
    return tier<decltype(scalar), N>(job, [&next, method](auto type, const auto& lanes) {
      for_open(lanes, method(type, lanes), [&](long long task) { next.push(task); });
    });
  };
  const auto start_at = [&](auto scalar, auto& next) {
    if constexpr (kSame<First, decltype(nullptr)>) next.drain(supply);
    else before(scalar, first, next).drain(supply), next.flush();
  };
  auto doubles = tier<double, N>(job, [&](auto type, const auto& lanes) {
    for_open(lanes, solve(type, lanes), [&](long long task) { careful(job, task); });
  });
  if (!job.single) return start_at(0.0, doubles);
  auto singles = before(0.0f, solve, doubles);
  start_at(0.0f, singles);
  doubles.flush();
}

}  // namespace safegap::SAFEGAP_ISA
