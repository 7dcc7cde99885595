// The last tier of every solver: one task at a time, in double-double arithmetic.
#pragma once

#include "hinf/careful_hinf.h"
#include "riccati/bartels_stewart.h"
#include "riccati/careful_riccati.h"
#include "tasks/operands.h"

namespace safegap::SAFEGAP_ISA {

inline void riccati_with_care(const Job& job, const Lanes<1>& lane) {
  WideProblem problem = load_riccati<Wide, kAny, kAny>(job, lane);
  check_inputs(problem, limits_of(job), Flags<Wide>::all(true));
  store_riccati(job, lane, careful_riccati(problem, limits_of(job)));
}

inline void lyapunov_with_care(const Job& job, const Lanes<1>& lane) {
  const auto F = load<Wide, kAny, kAny>(job, 0, lane), C = load<Wide, kAny, kAny>(job, 1, lane);
  store_lyapunov(job, lane, bartels_stewart(job.discrete, F, C, limits_of(job)));
}

inline void game_with_care(const Job& job, const Lanes<1>& lane) {
  store_game(job, lane, careful_hinf(load_plant<Wide, kAny, kAny>(job, lane), load<Wide, kAny, kAny>(job, 2, lane),
                                     job.full, job.least, load<Real, 1, 1>(job, 5, lane)[0], limits_of(job)));
}

inline void norm_with_care(const Job& job, const Lanes<1>& lane) {
  NormSearch<Wide, kAny, kAny> search = load_norm<Wide, kAny, kAny, kAny>(job, lane);
  while (any(search.active)) search.step(limits_of(job));
  rule(search.status, Flags<Wide>::all(true), kInaccurate);
  store_norm(job, lane, search);
}

}  // namespace safegap::SAFEGAP_ISA
