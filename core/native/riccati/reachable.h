// Whether an input can move every mode that is not stable.
//
// The reachable subspace is spanned by B, EB, E²B, …, orthogonalised as they come: Paige,
// "Properties of numerical algorithms related to computing controllability", 1981.
#pragma once

#include "control/stein.h"
#include "linalg/wide.h"

namespace safegap::SAFEGAP_ISA {

// A direction counts as new if it stands out by `tolerance` from the terms that it was summed from.
inline bool unstabilizable(Time discrete, const Matrix<Wide, kAny>& E, const Matrix<Wide, kAny>& B, double tolerance) {
  using Column = Vector<Wide, kAny>;
  const int n = E.rows();
  Matrix<Wide, kAny> basis = zeros_like(E);  // by rows
  int rank = 0;
  const auto offer = [&](Column v, Real terms) {
    for (int pass = 0; pass < 2; ++pass) v = v - t_times(basis, basis * v);
    if (rank == n || !any(size(v) > tolerance * terms)) return;
    v = Wide(1.0 / size(v)) * v;
    const Wide length = sqrt(inner(v, v));
    for_each<kAny>(0, n, SAFEGAP_BODY(i) { basis(rank, i) = v[i] / length; });
    ++rank;
  };
  Column v(n, 1);
  for (int j = 0; j < B.cols(); ++j) {
    for_each<kAny>(0, n, SAFEGAP_BODY(i) { v[i] = B(i, j); });
    offer(v, size(v));
  }
  for (int k = 0; k < rank && rank < n; ++k) {
    for_each<kAny>(0, n, SAFEGAP_BODY(i) { v[i] = basis(k, i); });
    offer(E * v, size(spread(E, magnitude(v))) + (discrete ? size(v) : 0.0));
  }
  if (rank == n) return false;

  // The reachable modes are replaced by a stable one, and the others moved out by their rounding.
  const Matrix<Wide, kAny> reached = sym_t_times(basis, basis), rest = identity<Wide, kAny>(n) - reached;
  const Real scale = size(E) * (1.0 / n), rate = discrete ? 1.0 : select(scale > 0.0, scale, 1.0);
  const Matrix<Wide, kAny> hidden = rest * E * rest;
  const Matrix<Wide, kAny> outward = discrete ? hidden + rest : Wide(scale) * rest;
  return !stable(discrete, plus(plus(hidden, tolerance, outward), -Wide(rate), reached));
}

}  // namespace safegap::SAFEGAP_ISA
