// One tier of a solver on a GPU. Tiers are compiled apart, side by side, and linked into one kernel.
//
// `program.py` defines SAFEGAP_METHOD, one of the functions below, and SAFEGAP_SCALAR, its arithmetic.
// A thread's tier is built for one problem: see `Job`. A team's serves every size and option.

#include "job.h"

#if defined(SAFEGAP_THREAD)
namespace safegap::SAFEGAP_ISA {

using Stored = SAFEGAP_STORED;
constexpr int kStates = SAFEGAP_STATES, kInputs = SAFEGAP_INPUTS, kDisturbances = SAFEGAP_DISTURBANCES;
constexpr int kOutputs = SAFEGAP_OUTPUTS;

// It hides `safegap::Job` from the code below, whose branches on the options then fold away.
struct Job {
  static constexpr bool single = sizeof(Stored) == sizeof(float);
  static constexpr bool discrete = SAFEGAP_DISCRETE, full = SAFEGAP_FULL, least = SAFEGAP_LEAST;
  static constexpr int inputs = SAFEGAP_OPERANDS;
  const Stack *in, *out;

  Job(const safegap::Job& job) : in(job.in), out(job.out) {}
};

}  // namespace safegap::SAFEGAP_ISA
#endif

#include "gpu/moves.h"
#include "tasks/methods.h"
#if defined(SAFEGAP_TEAM)
#include "tasks/careful.h"
#endif

namespace safegap::SAFEGAP_ISA {

#if defined(SAFEGAP_TEAM)
constexpr int kStates = kAny, kInputs = kAny, kDisturbances = kAny, kOutputs = kAny;
#endif

// Each returns the task's status.
template <class T, int N = kStates, int M = kInputs, int P = kDisturbances> struct Methods {
  const Job& job;
  Lanes<1> lane;

  T reduction() const { return riccati_by_reduction<T, N, M>(job, lane); }
  T doubling() const { return riccati_by_doubling<T, N, M>(job, lane); }
  T squaring() const { return lyapunov_by_squaring<T, N>(job, lane); }
  T given_level() const { return game_at_level<T, N, M, P>(job, lane); }

  SAFEGAP_OUTLINE Arrival<T, N> arrive() const {
    DefiniteSearch<T, N, P> s(load_search<T, N, M, P>(job, lane).game, limits_of(job));
    while (any(s.active)) s.step(limits_of(job));
    return moved(s.at);
  }
  T definite_search() const {
    const Arrival<T, N> at = arrive();
    return any(at.arrived) ? game_on_arrival<M, P>(job, lane, at) : T(kOpen);
  }

  T search() const {
    Search<T, N, M, P> s = load_search<T, N, M, P>(job, lane);
    begin(s, job.least, Flags<T>::all(true));
    while (any(s.active)) s.step(limits_of(job));
    return game_after_search(job, lane, s);
  }

  T norm() const {
    NormSearch<T, N, P> s = load_norm<T, N, P, kOutputs>(job, lane);
    while (any(s.active)) s.step(limits_of(job));
    store_norm(job, lane, s);
    return s.status;
  }

  T stein() const { return stein_unchecked<T, N>(job, lane), T(kOk); }
  T solve() const { return solve_unchecked<T, N, M>(job, lane), T(kOk); }
  T pull_back() const { return SAFEGAP_ISA::pull_back<T, N, M>(job, lane), T(kOk); }

#if defined(SAFEGAP_TEAM)
  T careful_riccati() const { return riccati_with_care(job, lane), T(kOk); }
  T careful_lyapunov() const { return lyapunov_with_care(job, lane), T(kOk); }
  T careful_game() const { return game_with_care(job, lane), T(kOk); }
  T careful_norm() const { return norm_with_care(job, lane), T(kOk); }
#endif
};

#if defined(SAFEGAP_LATER_BY_TEAM)
static
#endif
SAFEGAP_OUTLINE bool leaves_open(const safegap::Job& whole, long long task) {
  using T = Pack<SAFEGAP_SCALAR, 1>;
  const Job& job = whole;
  return any(Methods<T>{job, {{task}, 1}}.SAFEGAP_METHOD() == T(kOpen));
}

}  // namespace safegap::SAFEGAP_ISA

// The kernel is compiled with the first tier.
#if defined(SAFEGAP_LATER_BY_TEAM)
#include "gpu/kernel.h"
#endif
