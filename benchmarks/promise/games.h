// H∞ levels, by bisection on the conditions that define them.
#pragma once

#include "equations.h"

// x⁺ = Ax + Bu + Dw at the cost xᵀQx + 2xᵀSw + wᵀWw + uᵀRu, with G = BR⁻¹Bᵀ. With G = 0 the least
// level is an H∞ norm, by the bounded-real lemma.
struct Game {
  Matrix A, G, D, Q, S, W;
  bool discrete, full_information = false;
  double shift = discrete ? 0 : cayley_shift({A, G, Q});

  // The stabilizing solution, if the level can be achieved.
  std::optional<Matrix> at(Real gamma) const {
    Matrix room = (gamma * gamma) * eye(D.columns) - W;
    if (!definite(room)) return std::nullopt;
    if (discrete && full_information) return informed(room);
    Matrix V = inverse(room);
    Equation e{A + D * V * t(S), symmetric(G - D * V * t(D)), symmetric(Q + S * V * t(S))};
    auto X = discrete ? doubling(e, true) : doubling(cayley(e, shift));
    // With a control, Q must see every mode. Without one, a stable A makes X semidefinite.
    if (!X || (largest(G) > 0 && !definite(*X))) return std::nullopt;
    return !discrete || definite(room - symmetric(t(D) * *X * D)) ? X : std::nullopt;
  }

  // With full information X has a pole at the least level, and a large A magnifies it past what 32
  // digits hold. Y = X(I + GX)⁻¹ has none, so this doubles the map from one Y to the next. S is 0.
  std::optional<Matrix> informed(const Matrix& room) const {
    Matrix kept = inverse(eye(A.rows) + G * Q), F = A * kept;
    auto Y = doubling({F, symmetric(F * G * t(A) - D * solve(room, t(D))), symmetric(Q * kept)}, true);
    if (!Y || !definite(*Y)) return std::nullopt;
    Matrix margin = room - symmetric(t(D) * *Y * D), pull = t(D) * *Y;
    if (!definite(margin)) return std::nullopt;
    return symmetric(Q + t(A) * (*Y + t(pull) * solve(margin, pull)) * A);
  }

  // The least level, from above and within `precision`. The bracket grows from `guess (1 ± width)`.
  Real least(Real guess, double width, double precision) const {
    constexpr double WIDEST = 1e40, GROWTH = 16;
    Real low = guess, high = guess;
    bool above = at(guess).has_value();
    for (;; width *= GROWTH) {
      if (!(width < WIDEST)) return NAN;
      Real factor = Real(1) + width, next = above ? guess / factor : guess * factor;
      bool achieved = at(next).has_value();
      (achieved ? high : low) = next;
      if (achieved != above) break;
    }
    while ((high - low).high > precision * low.high) {
      Real middle = high.high > 2 * low.high ? std::sqrt(low.high * high.high) : (low + high) * 0.5;
      (at(middle) ? high : low) = middle;
    }
    return high;
  }
};
