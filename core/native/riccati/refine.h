// The careful way to a Riccati solution: defect correction with double-double residuals.
//
// Around any X the error solves a Riccati equation of its own (problem.h). That needs no inverse
// of R, reaches the stabilizing root from almost any start, and refines X far beyond float64.
#pragma once

#include "riccati/reachable.h"
#include "riccati/riccati.h"

namespace safegap::SAFEGAP_ISA {

using WideProblem = Problem<Wide, kAny, kAny>;
using WideAnswer = RiccatiAnswer<Wide, kAny, kAny>;

// Beyond this many states, one solve wholly in double-double takes seconds.
constexpr int kLargestWide = 64;

class Refinement {
 public:
  SAFEGAP_OUTLINE Refinement(const WideProblem& problem, const Limits& limits) : p_(problem), limits_(limits) {
    const int m = p_.R.rows();
    const Matrix<Real, kAny> B = magnitude(p_.B), QB = magnitude(p_.Q) * B;
    inputs_ = ones<Real, kAny>(m);
    for (int j = 0; j < m; ++j) {
      Real cost = magnitude(p_.R(j, j)), length = 0.0;
      for (int i = 0; i < B.rows(); ++i) {
        if (p_.discrete) cost = fma(B(i, j), QB(i, j), cost);
        length = length + B(i, j);
      }
      if (any((cost > 0.0) & finite(cost))) inputs_[j] = power_of_two(Real(1.0), cost, 1);
      else if (any(length > 0.0)) inputs_[j] = power_of_two(Real(1.0), length, 0);
    }
    p_.B = scaled_columns(p_.B, inputs_), p_.R = scaled(inputs_, p_.R, inputs_);
    if (p_.cross) p_.S = scaled_columns(p_.S, inputs_);
    const Matrix<Wide, kAny> G = sym_times_t(p_.B, p_.B);
    units_ = balance(p_.E(), &G, &p_.Q);
    p_.rescale(units_);
  }

  SAFEGAP_OUTLINE WideAnswer solve() {
    const int n = p_.A.rows();
    // Multiples of the identity reach the unstable modes that have no cost. They are not round,
    // lest they meet a pole of the equation.
    const Real q = size(p_.Q) + (p_.cross ? squares(p_.S) : 0.0), g = squares(p_.B);
    const Real rate = size(p_.E()) + (p_.discrete ? min(sqrt(q * g), 1.0) : sqrt(q * g));
    const Real middle = select(q * g > 0.0, sqrt(q / g), 1.0), above = select(g * rate > 0.0, rate / g, 1.0);
    const Real starts[] = {0.0, 0.83 * middle, 1.21 * above, 1.1e-4 * middle};

    // Corrections in float64 are cheap and nearly always enough.
    bool solved = false;
    for (int k = 0; k < 2 && !solved; ++k) solved = attempt<Real>(starts[k]);
    const bool hopeless = !solved && unreachable();
    for (int k = 2; k < 4 && !solved && !hopeless; ++k) solved = attempt<Real>(starts[k]);
    for (int k = 0; k < 4 && !solved && !hopeless && n <= kLargestWide; ++k) solved = attempt<Wide>(starts[k]);

    // What one rounding of float64 could make unsolvable is refused, though it can be solved as stored.
    if (hopeless || (solved && suspect_ && unreachable())) answer_.status = kUnstabilizable;
    else if (solved) answer_.status = fragile_ && !all_costly() ? kMarginal : kOk;
    else if (marginal_ && !all_costly()) answer_.status = kMarginal;
    else answer_.status = convex() ? kInaccurate : kNoSolution;
    return answer_;
  }

  // After a failure, the attempt with the least residual, if any was finite.
  const Matrix<Wide, kAny>& nearest() const { return nearest_; }

 private:
  using Square = Matrix<Wide, kAny>;
  using Local = Expansion<Wide, kAny, kAny>;
  static constexpr int kMostCorrections = 12;
  static constexpr double kSettled = 1e-19;       // a relative correction that no result shows
  static constexpr double kSuspect = 1e8;         // a balanced X or a loop this large needs a reason
  static constexpr double kFragile = 0.05;        // of the margin of stability, used up by rounding
  static constexpr double kNearBoundary = 1e-5;   // relative to the loop's size

  // To float64's rounding whatever is stored, since float64 may solve what float32 barely reaches.
  bool unreachable() const { return unstabilizable(p_.discrete, p_.E(), p_.B, 4 * Real::kEps); }

  // With such a cost a stabilizable plant has a solution, unless a pole sits on the boundary.
  bool convex() const {
    return any(positive(p_.R)) && any(semidefinite(p_.equation().H, limits_.root_eps) |
                                      (size(p_.equation().H) <= limits_.root_eps * size(p_.Q)));
  }

  // Then no optimal pole can sit on the boundary.
  bool all_costly() const {
    return any(positive(p_.R) & positive(shifted(p_.equation().H, -limits_.root_eps, diagonal_magnitude(p_.Q))));
  }

  template <class Low> SAFEGAP_OUTLINE bool attempt(Real start) {
    const Flags<Real> yes = Flags<Real>::all(true);
    Square X = Wide(start) * identity<Wide, kAny>(p_.A.rows());
    Local at(p_, X);
    Real before = kInfinity;
    for (int k = 0; k < kMostCorrections; ++k) {
      const Equation<Low, kAny> local{as<Low>(at.Phi), as<Low>(at.G(p_)), as<Low>(at.residual)};
      const Matrix<Low, kAny> correction = doubling(p_.discrete, local, yes).X;
      if (!any(finite(correction))) break;
      X = X + as<Wide>(correction);
      at = Local(p_, X);
      const Real change = size(correction);
      if (any(change <= kSettled * size(X)) || (k >= 3 && any(change > 0.5 * before))) break;
      before = change;
    }
    if (!any(finite(at.residual))) return false;
    if (const Real residual = size(at.residual) / size(X); any(residual < least_residual_))
      least_residual_ = residual, nearest_ = units_.dual(X);

    const Matrix<Low, kAny> Phi = as<Low>(at.Phi), G = as<Low>(at.G(p_));
    const auto [Y, holds] = error_bound(p_.discrete, Phi, &G, at.Delta, yes);
    if (!any(holds & accurate(p_, units_, X, at, as<Wide>(Y), limits_))) {
      marginal_ = marginal_ || on_boundary(X, at);
      return false;
    }
    const Real growth = amplification(p_.discrete, as<Low>(p_.E() - p_.B * as_stored(at.K, limits_)), yes);
    suspect_ = any(max(growth, size(X)) > kSuspect);
    fragile_ = fragile(at, Phi, G) && fragile(at, at.Phi, at.G(p_));
    answer_ = riccati_answer(p_, units_, X, at);
    answer_.K = scaled_rows(inputs_, answer_.K);
    answer_.differentiable = (kRuleRoundings * growth * Real::kEps <= limits_.derivative) & keeps_loop(p_, at, limits_);
    return any(finite(growth) & finite(answer_.X) & finite(answer_.K));
  }

  // Near a root with poles on the boundary, X can be accurate and its loop stable. Moving X by Δ
  // feeds back through G with a loop gain of about tr ΔΣ, for the loop's Gramian Σ of G. That is
  // 1/2 when Δ is the distance to such a root. Here Δ is what rounding the costs does.
  template <class Low> bool fragile(const Local& at, const Matrix<Low, kAny>& Phi, const Matrix<Low, kAny>& G) const {
    const Flags<Real> yes = Flags<Real>::all(true);
    const Square weight = shifted(zeros_like(p_.R), 1.0, diagonal_magnitude(p_.R));
    const Square noise = shifted(congruent(weight, at.K), 1.0, diagonal_magnitude(p_.Q));
    const Low gain = inner(stein(p_.discrete, Phi, as<Low>(noise), yes, kRough).X, gramian(p_.discrete, Phi, G, yes).X);
    return any(magnitude(gain) * Real::kEps >= kFragile);
  }

  // X nearly solves the equation, and a slight move of its loop's poles decides stability.
  bool on_boundary(const Square& X, const Local& at) const {
    const Real rate = size(at.Phi) * (1.0 / X.rows());
    if (!any(size(at.residual) <= limits_.root_eps * (size(p_.Q) + size(at.cost) + rate * size(X)))) return false;
    const Matrix<Real, kAny> Phi = as<Real>(at.Phi);
    const Matrix<Real, kAny> outward = p_.discrete ? as<Real>(at.F) : identity<Real, kAny>(X.rows());
    const Real scale = select(rate > 0.0, p_.discrete ? min(rate, 1.0) : rate, 1.0);
    return stable(p_.discrete, plus(Phi, -kNearBoundary * scale, outward)) &&
           !stable(p_.discrete, plus(Phi, limits_.root_eps * scale, outward));
  }

  WideProblem p_;  // in the units below
  const Limits& limits_;
  Vector<Real, kAny> inputs_;
  Units<Wide, kAny> units_;
  WideAnswer answer_;
  Square nearest_;
  Real least_residual_ = kInfinity;
  bool marginal_ = false, fragile_ = false, suspect_ = false;
};

}  // namespace safegap::SAFEGAP_ISA
