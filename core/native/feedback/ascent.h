// Doubling for Δ = H + AᵀΔ(I + GΔ)⁻¹A, which also says how it ended.
//
// As synthesis/feedback/doubling.py, which gives the reasons for the constants. See control/doubling.h
// for the method.
#pragma once

#include "linalg/lu.h"

namespace safegap::SAFEGAP_ISA {

constexpr int kAscentDoublings = 44, kStepsAfterFall = 3, kRateSquarings = 5;
constexpr double kQuadraticDrop = 256, kDoubtMargin = 30;
constexpr double kLoosest = 1e-2, kLoosestFall = 0.1;

template <class T, int N> struct Ascent {
  Matrix<T, N> H;
  Matrix<T, N> power;  // once converged, the closed loop to the power `horizon`
  T horizon;
  T falls;  // the steps since H first fell, that one included
  T doubt;  // the largest relative rounding of a step, up to the first fall
  Flags<T> converged;
};

// A relative tolerance for a fall of H, and the sizes of its diagonal.
template <class T, int N> struct Watch {
  T tolerance;
  const Vector<T, N>& scale;
};

// The relative error of a result, from how many times larger its terms are.
template <class T> SAFEGAP_INLINE T doubt_of(T terms) { return kDoubtMargin * T::kEps * terms; }

template <class T> SAFEGAP_INLINE T allowed_fall(T tolerance, T doubt) { return min(tolerance + sqrt(doubt), T(kLoosestFall)); }

// The sum of the magnitudes of the entries' products.
template <class T, int N> SAFEGAP_INLINE T overlap(const Matrix<T, N>& a, const Matrix<T, N>& b) {
  return summed(a.count(), [&](int k) { return abs(a[k] * b[k]); });
}

template <class T, int N>
SAFEGAP_OUTLINE Ascent<T, N> ascend(Matrix<T, N> A, Matrix<T, N> G, const Matrix<T, N>& start, Flags<T> running,
                                    const Watch<T, N>* watch = nullptr) {
  Ascent<T, N> end{start, A, 1.0, 0.0, 0.0, Flags<T>::all(false)};
  Matrix<T, N>& H = end.H;
  T before = kInfinity;
  for (int k = 0; k < kAscentDoublings; ++k) {
    const T left = squares(A);
    running &= left < kInfinity;
    if (!any(running)) break;
    Matrix<T, N> W = G * H;
    add_identity(W, 1.0);
    const LU<T, N> factors(W);
    const Matrix<T, N> WA = factors.solve(A), growth = sym_t_times(A, H * WA);
    if (watch) {
      const T rounding = doubt_of((1.0 + left) * (1.0 + overlap(G, H)));
      end.doubt = select(running & (end.falls == 0.0), max(end.doubt, rounding), end.doubt);
      const T dip = allowed_fall(watch->tolerance, end.doubt);
      Flags<T> fallen = end.falls > 0.0;
      over<N>(0, H.rows(), SAFEGAP_BODY(i) { fallen |= growth(i, i) + dip * abs(H(i, i)) < -dip * watch->scale[i]; });
      end.falls = select(running & fallen, end.falls + 1.0, end.falls);
    }
    for_each<N>(0, H.count(), SAFEGAP_BODY(i) { H[i] = select(running, H[i] + growth[i], H[i]); });
    const Flags<T> ends = running & (left * max(left, squares(WA)) <= T::kEps) & (kQuadraticDrop * left <= before);
    if (any(ends)) end.power = select(ends, WA, end.power), end.converged |= ends;
    running &= (end.falls <= kStepsAfterFall) & !ends;
    if (!any(running)) break;
    end.horizon = select(running, 2.0 * end.horizon, end.horizon), before = left;
    const Matrix<T, N> reach = sym_times_t(A * factors.solve(G), A);
    for_each<N>(0, G.count(), SAFEGAP_BODY(i) { G[i] = G[i] + reach[i]; });
    A = A * WA;
  }
  return end;
}

// −log ρ of the closed loop, from the ratio of the norms of two further powers.
template <class T, int N> SAFEGAP_OUTLINE T decay(const Ascent<T, N>& end) {
  Matrix<T, N> power = end.power;
  T norms[kRateSquarings];
  for (T& norm : norms) norm = squares(power), power = (1.0 / norm) * (power * power);
  T mean = squares(power);
  for (int k = kRateSquarings - 1; k > 0; --k) mean = sqrt(norms[k] * mean);
  mean = norms[0] * mean;
  for (int lane = 0; lane < T::kLanes; ++lane) mean.set(lane, __builtin_log(mean[lane]));
  return -mean / (2.0 * end.horizon);
}

}  // namespace safegap::SAFEGAP_ISA
