// Each solver's operands and results, in the order of native.py and contract.py.
#pragma once

#include "hinf/hinf.h"
#include "hinf/norm.h"
#include "riccati/lyapunov.h"
#include "riccati/riccati.h"
#include "tasks/lanes.h"

namespace safegap::SAFEGAP_ISA {

// A, B, Q, R and perhaps S.
template <class T, int N, int M> SAFEGAP_INLINE Problem<T, N, M> load_riccati(const Job& job, const Lanes<T::kLanes>& lanes) {
  const bool cross = job.inputs == 5;
  return {job.discrete, cross, load<T, N, N>(job, 0, lanes), load<T, N, N>(job, 2, lanes), load<T, N, M>(job, 1, lanes),
          cross ? load<T, N, M>(job, 4, lanes) : Matrix<T, N, M>(), load_weight<T, M>(job, 3, lanes)};
}

template <class T, int N, int M>
Narrow<T> store_riccati(const Job& job, const Lanes<T::kLanes>& lanes, const RiccatiAnswer<T, N, M>& answer) {
  using V = Narrow<T>;
  V status = answer.status;
  if (any(status == V(kOk)))
    status = select((status == V(kOk)) & !(storable(job, answer.X) & storable(job, answer.K)), V(kInaccurate), status);
  const Flags<T> ok = status == V(kOk);
  store(job, 0, lanes, answer.X, ok), store(job, 1, lanes, answer.K, ok), store(job, 2, lanes, answer.Phi, ok);
  store_number(job, 3, lanes, select(ok, answer.residual, V(kNaN)));
  store_verdict(job, 4, lanes, status, ok & answer.differentiable);
  return status;
}

template <class T, int N>
Narrow<T> store_lyapunov(const Job& job, const Lanes<T::kLanes>& lanes, const LyapunovAnswer<T, N>& answer) {
  using V = Narrow<T>;
  const V status = select((answer.status == V(kOk)) & !storable(job, answer.X), V(kInaccurate), answer.status);
  store(job, 0, lanes, answer.X, status == V(kOk));
  store_verdict(job, 1, lanes, status, status == V(kOk));
  return status;
}

// A, B, D, Q, R and the level.
template <class T, int N, int M> SAFEGAP_INLINE Problem<T, N, M> load_plant(const Job& job, const Lanes<T::kLanes>& lanes) {
  return {job.discrete, false, load<T, N, N>(job, 0, lanes), load<T, N, N>(job, 3, lanes), load<T, N, M>(job, 1, lanes),
          {}, load_weight<T, M>(job, 4, lanes)};
}

template <class T, int N, int M, int P>
SAFEGAP_OUTLINE Search<T, N, M, P> load_search(const Job& job, const Lanes<T::kLanes>& lanes) {
  const T level = load<T, 1, 1>(job, 5, lanes)[0];
  const Problem<T, N, M> plant = load_plant<T, N, M>(job, lanes);
  return {Game<T, N, M, P>(plant, load<T, N, P>(job, 2, lanes), job.full, level, limits_of(job)), level};
}

template <class T, int N, int M, int P>
SAFEGAP_OUTLINE void store_game(const Job& job, const Lanes<T::kLanes>& lanes, const GameAnswer<T, N, M, P>& answer) {
  using V = Narrow<T>;
  V status = answer.status;
  if (any(status == V(kOk)))
    status = select((status == V(kOk)) & !(storable(job, answer.X) & storable(job, answer.K)), V(kInaccurate), status);
  const Flags<T> ok = status == V(kOk), found = ok | (status == V(kNeedsSlack));
  const Flags<T> bounded = found | (status == V(kInaccurate)) | (status == V(kInfeasible));
  const Flags<T> smooth = found & answer.smooth_level, limit = found & Flags<T>::all(job.least);
  store_number(job, 0, lanes, select(found, answer.gamma, V(kNaN)));
  // Rounding to the stored precision must not raise a lower bound.
  store_number(job, 1, lanes, select(bounded, answer.gamma_lower * (1 - limits_of(job).eps), V(kNaN)));
  store(job, 2, lanes, answer.X, ok), store(job, 3, lanes, answer.K, ok), store(job, 4, lanes, answer.Kw, ok);
  store_verdict(job, 5, lanes, status, smooth & !answer.rough_gain);
  store_number(job, 8, lanes, answer.least);
  store_as<bool>(job, 9, lanes, answer.on_circle);
  store(job, 10, lanes, answer.least_Y, limit), store(job, 11, lanes, answer.Y, ok);
  store(job, 12, lanes, any(limit) ? transposed(answer.sigma) : Matrix<V, 1, N>(), limit, 0.0);
  store_as<bool>(job, 13, lanes, smooth);
}

// A, B, C and perhaps D.
template <class T, int N, int P, int O> NormSearch<T, N, P> load_norm(const Job& job, const Lanes<T::kLanes>& lanes) {
  const bool direct = job.inputs == 4;
  return {job.discrete, load<T, N, N>(job, 0, lanes), load<T, N, P>(job, 1, lanes), load<T, O, N>(job, 2, lanes),
          direct ? load<T, O, P>(job, 3, lanes) : filled<T, O, P>(job.in[2].rows, job.in[1].cols, 0.0), direct};
}

template <class T, int N, int P> void store_norm(const Job& job, const Lanes<T::kLanes>& lanes, const NormSearch<T, N, P>& s) {
  using V = Narrow<T>;
  const Frequency<V>& f = s.peak.frequency;
  V frequency = f.tau * abs(f.sine / f.cosine);
  for (int lane = 0; job.discrete && lane < T::kLanes; ++lane) frequency.set(lane, 2 * __builtin_atan(frequency[lane] / 2));
  const V value = stored(s.unit * sqrt(s.peak.value), job.single);
  const V status = select((s.status == V(kOk)) & !finite(value), V(kInaccurate), s.status);
  const Flags<T> ok = status == V(kOk);
  store_number(job, 0, lanes, select(ok, value, select(status == V(kUnstable), V(kInfinity), V(kNaN))));
  store_number(job, 1, lanes, select(ok, frequency, V(kNaN)));
  store_verdict(job, 2, lanes, status, ok & s.differentiable);
}

}  // namespace safegap::SAFEGAP_ISA
