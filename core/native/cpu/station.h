// A vector of searches, whose lanes take new tasks as they finish.
//
// Searches differ in length, and in the kind of work that they need next. Each station does one
// kind for all of its lanes, and runs only when it is full or no more tasks will come.
#pragma once

#include "cpu/moves.h"

namespace safegap::SAFEGAP_ISA {

// Replaces some lanes of one state's fields by lanes of another's.
template <class V> struct Merge {
  typename Flags<V>::Raw picks;

  Merge() {
    SAFEGAP_UNROLL for (int lane = 0; lane < V::kLanes; ++lane) picks[lane] = lane;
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
    for (unsigned waiting = tasks.busy; waiting;) {
      Merge<V> merge;
      const typename Flags<V>::Raw numbers = merge.picks;
      for (; waiting && lanes.busy != kFull; waiting &= waiting - 1) {
        const int source = __builtin_ctz(waiting), lane = __builtin_ctz(~lanes.busy);
        lanes.task[lane] = tasks.task[source], lanes.busy |= 1U << lane;
        merge.picks = numbers == lane ? kWidth + source : merge.picks;
      }
      if (!used_) state = from, used_ = true;  // which gives every matrix its shape
      state.each(merge, from);
      while (lanes.busy == kFull) work_(*this);
    }
  }

  void finish() {
    while (lanes.busy) work_(*this);
  }

  Flags<V> busy() const { return Flags<V>::of_bits(lanes.busy); }

  // Free the busy lanes among `which`, and return them.
  Lanes<kWidth> leave(Flags<V> which) {
    const Lanes<kWidth> gone = only(lanes, which);
    lanes = only(lanes, !which);
    return gone;
  }

 private:
  static constexpr unsigned kFull = (1U << kWidth) - 1;
  Work work_;
  bool used_ = false;
};

template <class S, int W> Lanes<W> only(Lanes<W> lanes, Mask<S, W> which) {
  lanes.busy &= which.bits();
  return lanes;
}

template <class State, class V, class Work> Station<State, V, Work> station(Work work) {
  return Station<State, V, Work>(work);
}

}  // namespace safegap::SAFEGAP_ISA
