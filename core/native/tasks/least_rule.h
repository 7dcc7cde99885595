// The whole derivative rule of discrete state feedback at the least γ or with slack, in either direction.
// `fused_least.py` lists the operands and results.
#pragma once

#include "derivatives/closeness.h"
#include "tasks/lanes.h"

namespace safegap::SAFEGAP_ISA {

// B and D have up to M columns each.
template <class T, int N, int M> class LeastRule {
  static constexpr int K = 2 * M;
  static constexpr int kNumbers = 5, kLeastY = 6, kX = 7, kLinear = 8;  // places among the operands
  // Rounding a large solution spoils its small part, which Newton's method restores. At a fold it
  // would diverge, and there the solution is seldom large.
  static constexpr int kNewtonSteps = 2;
  using Terms = GameTerms<T, N, K>;
  using Linearised = LinearisedGame<T, N, K>;

 public:
  SAFEGAP_OUTLINE LeastRule(const Job& job, const Lanes<T::kLanes>& lanes)
      : job_(job), lanes_(lanes), m_(M ? M : job.in[1].cols), p_(M ? M : job.in[2].cols),
        numbers_(load<T, 1, 6>(job, kNumbers, lanes)), least_(numbers_[0]), gamma_(numbers_[1]), slack_(numbers_[2]),
        smooth_(numbers_[3] > 0.0), designed_(numbers_[4] > 0.0), eased_(designed_ & (slack_ > 0.0)),
        game_(drifting()), edge_(game_, shift_, m_, 1.0 / least_, square(kLeastY)) {
    const Flags<T> off_circle = smooth_ & (numbers_[5] == 0.0);
    for (int step = 0; step < kNewtonSteps && any(off_circle); ++step) edge_.newton_step(off_circle);
    closeness_ = closeness_gradient<M>(edge_, smooth_);
  }

  // From the tangents of A, B, D, Q, R and the slack.
  SAFEGAP_OUTLINE void push() const {
    const Terms dot = terms(kLinear, load<T, M, M>(job_, kLinear + 4, lanes_)), inward = edge_.basis.inward(dot);
    const T root_dot = -closeness_.game.dot(inward) / closeness_.root, least_dot = -least_ * (least_ * root_dot);
    const T gamma_dot = growth() * least_dot + by_slack(number(kLinear + 5));
    SolutionTerms<T, N, K> change = edge_.push(inward, root_dot, smooth_);
    give(0, least_dot), give(1, gamma_dot), store(job_, 4, lanes_, change.X, smooth_, 0.0);
    if (any(eased_)) {
      const Linearised at = design();
      const SolutionTerms<T, N, K> moved = at.push(at.basis.inward(dot), -at.root * (at.root * gamma_dot), eased_);
      change = {select(eased_, moved.X, change.X), select(eased_, moved.gains, change.gains)};
    }
    store(job_, 2, lanes_, change.X, designed_, 0.0), store(job_, 3, lanes_, change.gains, designed_, 0.0);
  }

  // From the cotangents of the least γ, γ, X, K and the solution at the least γ.
  SAFEGAP_OUTLINE void pull() const {
    const int n = game_.A.rows();
    SolutionTerms<T, N, K> bar{square(kLinear + 2), filled<T, K, N>(m_ + p_, n, 0.0)};
    add_part(bar.gains, 0, 0, load<T, M, N>(job_, kLinear + 3, lanes_));
    const Flags<T> at_limit = designed_ & !eased_;
    const Matrix<T, N> X_bar = square(kLinear + 4) + select(at_limit, bar.X, zeros_like(bar.X));
    const Matrix<T, K, N> gains_bar = select(at_limit, bar.gains, zeros_like(bar.gains));

    Terms total{zeros_like(game_.A), zeros_like(game_.Q), zeros_like(game_.inputs), zeros_like(game_.cost)}, inward = total;
    T gamma_bar = number(kLinear + 1), root_bar = 0.0;
    if (const Flags<T> wanted = eased_ & !(size(bar.X) + size(bar.gains) == 0.0); any(wanted)) {
      const Linearised at = design();
      const Pulled<T, N, K> pulled = at.pull(bar, wanted);
      total.add(wanted, 1.0, at.basis.outward(pulled.game));
      gamma_bar = select(wanted, gamma_bar - at.root * (at.root * pulled.root), gamma_bar);
    }
    if (const Flags<T> wanted = smooth_ & !(size(X_bar) + size(gains_bar) == 0.0); any(wanted)) {
      const Pulled<T, N, K> pulled = edge_.pull({X_bar, gains_bar}, wanted);
      inward.add(wanted, 1.0, pulled.game), root_bar = select(wanted, pulled.root, root_bar);
    }
    root_bar = root_bar - least_ * (least_ * (number(kLinear) + growth() * gamma_bar));
    inward.add(smooth_, -root_bar / closeness_.root, closeness_.game);
    total.add(smooth_, 1.0, edge_.basis.outward(inward));

    const auto give_matrix = [&](int index, const auto& a) {
      if (job_.out[index].rows > 0) store(job_, index, lanes_, a, smooth_, 0.0);
    };
    give_matrix(0, total.A), give_matrix(1, total.inputs), give_matrix(2, part<N, M>(total.inputs, 0, m_, n, p_));
    give_matrix(3, total.Q), give_matrix(4, total.cost), give(5, by_slack(gamma_bar));
  }

 private:
  Matrix<T, N> square(int index) const { return load<T, N, N>(job_, index, lanes_); }
  T number(int index) const { return load<T, 1, 1>(job_, index, lanes_)[0]; }
  void give(int index, T value) const { store_number(job_, index, lanes_, select(smooth_, value, T(0.0))); }

  // γ is `1 + slack` times the least. At zero slack the design is the limit's, and slack does not move it.
  T growth() const { return select(slack_ < kInfinity, 1.0 + slack_, T(0.0)); }
  T by_slack(T change) const { return select(slack_ > 0.0, least_ * change, T(0.0)); }

  // A, B, D and Q from `first` on.
  SAFEGAP_OUTLINE Terms terms(int first, const Matrix<T, M>& R) const {
    Terms made{square(first), square(first + 3), filled<T, N, K>(job_.in[0].rows, m_ + p_, 0.0), filled<T, K, K>(m_ + p_, m_ + p_, 0.0)};
    add_part(made.inputs, 0, 0, load<T, N, M>(job_, first + 1, lanes_));
    add_part(made.inputs, 0, m_, load<T, N, M>(job_, first + 2, lanes_));
    add_part(made.cost, 0, 0, R);
    return made;
  }

  // The game with A − shift I for A, where the shift is 1 if that makes it smaller.
  Terms drifting() {
    Terms made = terms(0, load_weight<T, M>(job_, 4, lanes_));
    for (int i = m_; i < m_ + p_; ++i) made.cost(i, i) = -1.0;
    shift_ = select(size(shifted(made.A, -1.0)) < size(made.A), T(1.0), T(0.0));
    add_identity(made.A, -shift_);
    return made;
  }

  // The limit's solution can be far larger than the design's, whose basis is its own.
  Linearised design() const { return {game_, shift_, m_, 1.0 / gamma_, square(kX)}; }

  const Job& job_;
  const Lanes<T::kLanes>& lanes_;
  int m_, p_;
  Matrix<T, 1, 6> numbers_;
  T least_, gamma_, slack_, shift_;
  Flags<T> smooth_, designed_, eased_;
  Terms game_;
  Linearised edge_;
  Pulled<T, N, K> closeness_;
};

}  // namespace safegap::SAFEGAP_ISA
