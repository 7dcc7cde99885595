// The careful way through `hinf`: the same stages in double-double, from LQR's solution upwards.
#pragma once

#include "hinf/hinf.h"
#include "riccati/refine.h"

namespace safegap::SAFEGAP_ISA {

inline GameAnswer<Wide, kAny, kAny, kAny> careful_hinf(const WideProblem& problem, const Matrix<Wide, kAny>& D, bool full,
                                                       bool least, Real request, const Limits& limits) {
  const Flags<Wide> yes = Flags<Wide>::all(true);
  GameAnswer<Wide, kAny, kAny, kAny> answer;
  Search<Wide, kAny, kAny, kAny> s;
  s.game = {problem, D, full, request, limits}, s.request = request;
  const WideAnswer lqr = Refinement(s.game.inner_problem(), limits).solve();
  answer.status = lqr.status, answer.gamma_lower = 0.0;
  if (!any(lqr.status == Real(kOk))) return answer;
  s.X_lqr = lqr.X;

  if (!least) {
    answer = at_level(s.game, request, &s.X_lqr, limits);
    if (any(answer.status == Real(kOk))) return answer;
    s.goal = select(request > 0.0, narrow(Wide(1.0) / strength(s.game, request)), 0.0);
  }
  if (any(s.start(yes))) {  // the disturbance costs nothing, so every level has LQR's solution
    answer = at_level(s.game, Real(kInfinity), &s.X_lqr, limits);
    answer.gamma = least ? 0.0 : request, answer.least = answer.gamma_lower = 0.0;
    answer.smooth_level = !yes, answer.least_Y = answer.Y, answer.sigma = ones<Real, kAny>(D.rows());
  } else {
    while (any(s.active)) s.step(limits);
    answer = conclude(s, least, limits);
  }
  if (!least && any(request <= 0.0)) answer.status = kInfeasible;
  rule(answer.status, yes, kInaccurate);
  return answer;
}

}  // namespace safegap::SAFEGAP_ISA
