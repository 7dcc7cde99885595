// A vector of searches, whose lanes take new tasks as they finish.
//
// Searches differ in length, and in the kind of work that they need next. Each station does one
// kind for all of its lanes, and runs only when it is full or no more tasks will come.
#pragma once

#include "cpu/lanes.h"

namespace safegap::SAFEGAP_ISA {

struct CopyLane {
  int to, from;

  template <class S, int W> void operator()(Mask<S, W>& a, const Mask<S, W>& b) const { a.set(to, b[from]); }
  template <class S, int W> void operator()(Pack<S, W>& a, const Pack<S, W>& b) const { a.set(to, b[from]); }
  template <class T, int R, int C> SAFEGAP_OUTLINE void operator()(Matrix<T, R, C>& a, const Matrix<T, R, C>& b) const {
    auto* __restrict target = reinterpret_cast<typename T::Scalar*>(a.data) + to;
    const auto* source = reinterpret_cast<const typename T::Scalar*>(b.data) + from;
    const int count = a.count();
    for (int k = 0; k < count; ++k) target[k * T::kLanes] = source[k * T::kLanes];
  }
};

// `work(station)` advances the state, and lets lanes go with `leave`.
template <class State, class V, class Work> class Station {
 public:
  static constexpr int kWidth = V::kLanes;
  State state;
  Lanes<kWidth> lanes{};

  explicit Station(Work work) : work_(work) {}

  SAFEGAP_OUTLINE void admit(const State& from, const Lanes<kWidth>& tasks) {
    for (int source = 0; source < kWidth; ++source) {
      if (!tasks.busy[source]) continue;
      if (count() == 0) {
        state = from, lanes = tasks;
        for (int before = 0; before < source; ++before) lanes.busy[before] = false;
        source = kWidth;
      } else {
        int free = 0;
        while (lanes.busy[free]) ++free;
        state.each(CopyLane{free, source}, from);
        lanes.task[free] = tasks.task[source], lanes.busy[free] = true;
      }
      while (count() == kWidth) work_(*this);
    }
  }

  void finish() {
    while (count() > 0) work_(*this);
  }

  Flags<V> busy() const {
    Flags<V> flags = Flags<V>::all(false);
    for (int lane = 0; lane < kWidth; ++lane) flags.set(lane, lanes.busy[lane]);
    return flags;
  }

  // Free the busy lanes among `which`, and return them.
  Lanes<kWidth> leave(Flags<V> which) {
    const Lanes<kWidth> gone = only(lanes, which);
    lanes = only(lanes, !which);
    return gone;
  }

 private:
  int count() const {
    int found = 0;
    for (bool busy : lanes.busy) found += busy;
    return found;
  }

  Work work_;
};

template <class S, int W> Lanes<W> only(Lanes<W> lanes, Mask<S, W> which) {
  for (int lane = 0; lane < W; ++lane) lanes.busy[lane] &= which[lane];
  return lanes;
}

template <class State, class V, class Work> Station<State, V, Work> station(Work work) {
  return Station<State, V, Work>(work);
}

}  // namespace safegap::SAFEGAP_ISA
