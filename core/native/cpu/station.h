// A vector of searches, whose lanes take new tasks as they finish.
//
// Searches differ in length, and in the kind of work that they need next. Each station does one
// kind for all of its lanes, and runs only when it is full or no more tasks will come.
#pragma once

#include "cpu/lanes.h"

namespace safegap::SAFEGAP_ISA {

// Replaces some lanes of one state's fields by lanes of another's.
template <class V> struct Merge {
  typename Flags<V>::Raw picks;

  Merge() {
    for (int lane = 0; lane < V::kLanes; ++lane) picks[lane] = lane;
  }
  void operator()(V& a, const V& b) const { a.raw = shuffled(a.raw, b.raw, picks); }
  void operator()(Flags<V>& a, const Flags<V>& b) const { a.raw = shuffled(a.raw, b.raw, picks); }
  template <int R, int C> SAFEGAP_OUTLINE void operator()(Matrix<V, R, C>& a, const Matrix<V, R, C>& b) const {
    const Merge merge = *this;
    for (int k = 0, count = a.count(); k < count; ++k) merge(a[k], b[k]);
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
    for (int source = 0; source < kWidth;) {
      Merge<V> merge;
      bool moves = false;
      for (int lane = 0; lane < kWidth; ++lane) {
        while (source < kWidth && !tasks.busy[source]) ++source;
        if (lanes.busy[lane] || source == kWidth) continue;
        lanes.task[lane] = tasks.task[source], lanes.busy[lane] = moves = true;
        merge.picks[lane] = kWidth + source++;
      }
      if (!moves) return;
      if (!used_) state = from, used_ = true;  // which gives every matrix its shape
      state.each(merge, from);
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
  bool used_ = false;
};

template <class S, int W> Lanes<W> only(Lanes<W> lanes, Mask<S, W> which) {
  for (int lane = 0; lane < W; ++lane) lanes.busy[lane] &= which[lane];
  return lanes;
}

template <class State, class V, class Work> Station<State, V, Work> station(Work work) {
  return Station<State, V, Work>(work);
}

}  // namespace safegap::SAFEGAP_ISA
