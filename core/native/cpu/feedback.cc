// The steps of `h2syn` and `hinfsyn` that iterate, on the CPU. They are in float64 whatever is stored.

#include "cpu/tiers.h"
#include "feedback/probe.h"

namespace safegap::SAFEGAP_ISA {
namespace {

constexpr int kGameStacks = 6;  // X, [F; G; H], B, pull, direct and the scale

// The last operand starts with NaN where a task asks for nothing. It takes no lane, and gets NaN.
template <class S> bool waived(const Job& job, long long task) {
  const Stack& request = job.in[job.inputs - 1];
  if (!__builtin_isnan(static_cast<const S*>(request.data)[task * request.stride])) return false;
  for (const Stack& result : job.out)
    for (int k = 0; k < result.rows * result.cols; ++k) static_cast<S*>(result.data)[task * result.stride + k] = kNaN;
  return true;
}

template <int N, class Solve> void for_asked(const Job& job, Supply& supply, Solve solve) {
  auto asked = tier<double, N>(job, solve);
  for (long long begin, end; take(supply, begin, end);)
    for (long long task = begin; task < end; ++task)
      if (!(job.single ? waived<float>(job, task) : waived<double>(job, task))) asked.push(task);
  asked.flush();
}

template <class T, int N, int P> SAFEGAP_OUTLINE Reduced<T, N, P> load_game(const Job& job, int first, const Lanes<T::kLanes>& lanes) {
  const Matrix<T, 3 * N, N> loop = load<T, 3 * N, N>(job, first + 1, lanes);
  const int n = loop.cols();
  return {load<T, N, N>(job, first, lanes), part<N, N>(loop, 0, 0, n, n), part<N, N>(loop, n, 0, n, n),
          part<N, N>(loop, 2 * n, 0, n, n), load<T, N, P>(job, first + 2, lanes), load<T, N, P>(job, first + 3, lanes),
          load<T, P, P>(job, first + 4, lanes), transposed(load<T, 1, N>(job, first + 5, lanes))};
}

// A guess at X, the side's `[A B₁ B₂; C D₁ D₂]` and the ridge.
template <class T, int N> void start_lanes(const Job& job, const Lanes<T::kLanes>& lanes) {
  const Matrix<T, kAny> S = load<T, kAny, kAny>(job, 1, lanes);
  const int n = job.in[0].rows, m = job.in[2].cols, q = S.rows() - n, others = S.cols() - m;
  const OneSide<T> side{part<kAny, kAny>(S, 0, 0, n, others), part<kAny, kAny>(S, 0, others, n, m), part<kAny, kAny>(S, n, 0, q, others),
                        part<kAny, kAny>(S, n, others, q, m), transposed(load<T, 1, kAny>(job, 2, lanes))};
  const auto [game, weight, noise] = h2_start(load<T, N, N>(job, 0, lanes), side);
  Matrix<T, kAny> loop = filled<T, kAny, kAny>(3 * n, n, 0.0);
  add_part(loop, 0, 0, game.F), add_part(loop, n, 0, game.G), add_part(loop, 2 * n, 0, game.H);
  int index = 0;
  const auto give = [&](const auto&... results) { (store(job, index++, lanes, results, Flags<T>::all(true)), ...); };
  give(game.X, loop, game.B, game.pull, game.direct, transposed(game.scale), weight);
  store_number(job, index, lanes, noise);
}

// One game or two, then the level and its tolerance. One game gives its X alone.
template <class T, int N, int P> void probe_lanes(const Job& job, const Lanes<T::kLanes>& lanes) {
  const Matrix<T, 1, 2> request = load<T, 1, 2>(job, job.inputs - 1, lanes);
  const Reduced<T, N, P> control = load_game<T, N, P>(job, 0, lanes);
  const Flags<T> all = Flags<T>::all(true);
  if (job.inputs == kGameStacks + 1) {
    Flags<T> active = request[0] >= 0.0;
    return store(job, 0, lanes, control.X + ascend_game(control, request[0], request[1], active).H, all);
  }
  const Probe<T, N> found = probe(control, load_game<T, N, P>(job, kGameStacks, lanes), request[0], request[1]);
  store(job, 0, lanes, found.X, all), store(job, 1, lanes, found.Y, all), store(job, 2, lanes, found.report, all);
}

// Only the largest fixed size repays its time to build.
template <class Use> void with_states(const Job& job, Supply& supply, Use use) {
  const auto run = [&](auto size) {
    for_asked<size.value>(job, supply, [&](auto type, const auto& lanes) { use(type, size, lanes); });
  };
  if constexpr (SAFEGAP_BYTES > 16)
    if (job.in[0].rows == 4) return run(Size<4>());
  run(Size<kAny>());
}

}  // namespace

void run_h2_start(const Job& job, Supply& supply) {
  with_states(job, supply, [&](auto type, auto size, const auto& lanes) { start_lanes<decltype(type), size.value>(job, lanes); });
}

void run_probe(const Job& job, Supply& supply) {
  with_states(job, supply, [&](auto type, auto size, const auto& lanes) { probe_lanes<decltype(type), size.value, kAny>(job, lanes); });
}

}  // namespace safegap::SAFEGAP_ISA
