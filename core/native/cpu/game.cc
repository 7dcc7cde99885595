// `hinf` on the CPU, in float64 whatever is stored.
//
// A quick method has the first try. The tasks that it leaves pass through three stations. The first
// tries levels. Once a task needs a climb in frequency it moves to the second, since its solves will
// be near the circle and take three times as long. The third concludes.

#include "cpu/station.h"
#include "cpu/tiers.h"
#include "tasks/methods.h"

namespace safegap::SAFEGAP_ISA {

// The first tier.
template <int N, class Next> void run_definite(const Job& job, Supply& supply, Next& next) {
  using V = Full<double>;
  const Limits& limits = limits_of(job);
  const auto close = [&](const auto& lanes, const auto& arrival) {
    for_open(lanes, game_on_arrival<N, N>(job, lanes, arrival), [&](long long task) { next.push(task); });
  };
  const auto pass_on = [&](const auto& lanes) { for_open(lanes, V(kOpen), [&](long long task) { next.push(task); }); };

  auto closing = station<Arrival<V, N>, V>([&](auto& here) {
    here.state.arrived = here.busy();
    close(padded(here.leave(here.busy())), here.state);
  });
  const auto advance = [&](auto& here) {
    here.state.active &= here.busy();
    here.state.step(limits);
    closing.admit(here.state.at, here.leave(here.state.at.arrived));
    pass_on(here.leave(!here.state.active));
  };
  auto edging = station<DefiniteSearch<V, N, N>, V>(advance);
  auto trying = station<DefiniteSearch<V, N, N>, V>([&](auto& here) {
    advance(here);
    edging.admit(here.state, here.leave(here.state.at.on_circle(limits)));
  });

  tier<double, N>(job, [&](auto type, const auto& lanes) {
    using T = decltype(type);
    DefiniteSearch<T, N, N> s(load_search<T, N, N, N>(job, lanes).game, limits);
    if constexpr (T::kLanes == 1) {
      while (any(s.active)) s.step(limits);
      any(s.at.arrived) ? close(lanes, s.at) : pass_on(lanes);
    } else {
      if (any(s.active)) s.step(limits);
      const Flags<T> edge = s.at.on_circle(limits);
      pass_on(only(lanes, !s.active));
      trying.admit(s, only(lanes, s.active & !edge)), edging.admit(s, only(lanes, s.active & edge));
    }
  }).drain(supply);
  trying.finish(), edging.finish(), closing.finish();
}

template <int N> void run_game_at(const Job& job, Supply& supply) {
  using V = Full<double>;
  using State = Search<V, N, N, N>;
  const Limits& limits = limits_of(job);

  const auto close = [&](const auto& lanes, const auto& s) {
    for_open(lanes, game_after_search(job, lanes, s), [&](long long task) { SAFEGAP_CAREFUL::careful_game(job, task); });
  };
  auto closing = station<State, V>([&](auto& here) {
    here.state.game.status = select(here.busy(), here.state.game.status, V(kInaccurate));
    close(here.leave(here.busy()), here.state);
  });
  auto climbing = station<State, V>([&](auto& here) {
    here.state.active &= here.busy(), here.state.wants_peak &= here.busy();
    here.state.step(limits);
    closing.admit(here.state, here.leave(!here.state.active));
  });
  auto trying = station<State, V>([&](auto& here) {
    here.state.active &= here.busy();
    here.state.try_level(limits);
    closing.admit(here.state, here.leave(!here.state.active));
    climbing.admit(here.state, here.leave(here.state.wants_peak));
  });

  auto searches = tier<double, N>(job, [&](auto type, const auto& lanes) {
    using T = decltype(type);
    Search<T, N, N, N> s = load_search<T, N, N, N>(job, lanes);
    begin(s, job.least, Flags<T>::all(true));
    if constexpr (T::kLanes == 1) {
      while (any(s.active)) s.step(limits);
      close(lanes, s);
    } else {
      closing.admit(s, only(lanes, !s.active));
      trying.admit(s, only(lanes, s.active));
    }
  });
  if (job.least && job.discrete) {
    run_definite<N>(job, supply, searches);
    searches.flush();
  } else if (job.least) {
    searches.drain(supply);
  } else {
    tier<double, N>(job, [&](auto type, const auto& lanes) {
      for_open(lanes, game_at_level<decltype(type), N, N, N>(job, lanes), [&](long long task) { searches.push(task); });
    }).drain(supply);
    searches.flush();
  }
  trying.finish(), climbing.finish(), closing.finish();
}

void run_game(const Job& job, Supply& supply) {
  const int inputs = job.in[1].cols, disturbances = job.in[2].cols;
  with_size(job.in[0].rows, inputs > disturbances ? inputs : disturbances,
            [&](auto size) { run_game_at<size.value>(job, supply); });
}

}  // namespace safegap::SAFEGAP_ISA
