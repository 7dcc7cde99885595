// The complex Schur form a = U T Uᴴ, by shifted QR steps on a Hessenberg form.
//
// Golub and Van Loan, "Matrix Computations", sections 7.4 and 7.5, with plane rotations throughout.
#pragma once

#include "linalg/complex.h"
#include "linalg/matrix.h"

namespace safegap::SAFEGAP_ISA {

class Schur {
 public:
  using Number = Complex<Real>;
  Matrix<Number, kAny> U, T;
  bool converged = true;

  explicit Schur(const Matrix<Real, kAny>& a) : U(identity<Number, kAny>(a.rows())), T(as<Number>(a)) {
    const int n = a.rows();
    for (int j = 0; j + 2 < n; ++j)
      for (int i = n - 2; i > j; --i) annihilate(i, j);
    const double scale = size(a).raw / (n * n);
    for (int last = n - 1, stalled = 0; last > 0 && converged;) {
      int first = last;
      while (first > 0 && !negligible(first, scale)) --first;
      if (first > 0) put(T(first, first - 1), 0.0);
      if (first == last) {
        --last, stalled = 0;
        continue;
      }
      converged = ++stalled < kMostSteps;
      rotate(first, T(first, first) - shift(last, stalled), T(first + 1, first), first);
      for (int i = first + 1; i < last; ++i) annihilate(i, i - 1);
    }
  }

 private:
  static constexpr int kMostSteps = 300;      // for one eigenvalue, which usually takes three
  static constexpr int kStepsToUnsettle = 10;  // a cycle is broken by a shift from elsewhere

  static double modulus(Number z) { return __builtin_hypot(z.re.raw, z.im.raw); }

  static Number root(Number z) {
    const double large = __builtin_sqrt((modulus(z) + __builtin_fabs(z.re.raw)) / 2);
    const double small = large > 0 ? z.im.raw / (2 * large) : 0;
    return z.re.raw >= 0 ? Number(large, small) : Number(small, large);
  }

  bool negligible(int i, double scale) const {
    const double beside = modulus(T(i, i)) + modulus(T(i - 1, i - 1));
    return modulus(T(i, i - 1)) <= Real::kEps * (beside > scale ? beside : scale);
  }

  // Wilkinson's: the eigenvalue of the last 2 by 2 block that is nearer its corner.
  Number shift(int last, int stalled) const {
    const Number corner = T(last, last), below = T(last, last - 1);
    if (stalled % kStepsToUnsettle == 0) return corner + Number(0.75, 0.4) * Real(modulus(below));
    const Number half = (T(last - 1, last - 1) - corner) * Real(0.5), coupling = T(last - 1, last) * below;
    const Number gap = root(half * half + coupling);
    const Number far = modulus(half + gap) > modulus(half - gap) ? half + gap : half - gap;
    return modulus(far) > 0 ? corner - coupling / far : corner;
  }

  void annihilate(int i, int column) {
    rotate(i, T(i, column), T(i + 1, column), column);
    put(T(i + 1, column), 0.0);
  }

  // Apply the similarity in the plane (i, i + 1) that takes (x, y) onto the first axis.
  void rotate(int i, Number x, Number y, int from) {
    if (modulus(y) == 0) return;
    const double length = __builtin_hypot(modulus(x), modulus(y));
    const Number c(x.re / length, x.im / length), s(y.re / length, y.im / length);
    const auto turn = [](Number& p, Number& q, Number c, Number s) {
      const Number first = p;
      p = c * first + s * q, q = conj(c) * q - conj(s) * first;
    };
    for_each<kAny>(from, T.rows(), SAFEGAP_BODY(j) { turn(T(i, j), T(i + 1, j), conj(c), conj(s)); });
    for_each<kAny>(0, T.rows(), SAFEGAP_BODY(k) { turn(T(k, i), T(k, i + 1), c, s), turn(U(k, i), U(k, i + 1), c, s); });
  }
};

}  // namespace safegap::SAFEGAP_ISA
