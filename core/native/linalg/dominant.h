// The eigenvector of the eigenvalue of largest modulus, by repeated squaring.
//
// This is the power method, Golub and Van Loan, "Matrix Computations", section 7.3.1, with 2ᵏ
// steps in k products. A gap g between the two largest eigenvalues takes about log₂(18/g).
#pragma once

#include "linalg/product.h"

namespace safegap::SAFEGAP_ISA {

template <class T, int N> struct Dominant {
  Vector<T, N> vector;  // of unit length
  Narrow<T> squarings;  // until the power had rank one, or the cap
};

// The column with the largest diagonal entry, taken once more through the matrix.
template <class T, int N> SAFEGAP_OUTLINE Vector<T, N> leading_column(const Matrix<T, N>& power) {
  const int n = power.rows();
  Vector<T, N> column(n, 1);
  Narrow<T> largest = magnitude(power(0, 0));
  for_each<N>(0, n, SAFEGAP_BODY(i) { column[i] = power(i, 0); });
  for (int j = 1; j < n; ++j) {
    const Flags<T> better = magnitude(power(j, j)) > largest;
    largest = max(largest, magnitude(power(j, j)));
    for_each<N>(0, n, SAFEGAP_BODY(i) { column[i] = select(better, power(i, j), column[i]); });
  }
  column = power * column;
  const auto length = sqrt(real(inner(column, column)));
  const Flags<T> found = narrow(length) > 0.0;
  column = T(1.0 / length) * column;
  for_each<N>(0, n, SAFEGAP_BODY(i) { column[i] = select(found, column[i], T(i == 0)); });
  return column;
}

// Of a Hermitian matrix. Other eigenvectors are left with a share of about `impurity`⁴.
template <class T, int N>
SAFEGAP_OUTLINE Dominant<T, N> dominant(const Matrix<T, N>& matrix, double impurity, int cap, Flags<T> active) {
  if (matrix.rows() == 1) return {ones<T, N>(1), 0.0};
  const auto unit = [](const Matrix<T, N>& a, Narrow<T> scale) {
    return T(power_of_two(Narrow<T>(1.0), scale, 0)) * a;
  };
  Matrix<T, N> power = unit(matrix, size(matrix));
  Narrow<T> squarings = 0.0;
  for (int k = 0; k < cap && any(active); ++k) {
    const Narrow<T> before = narrow(real(trace(power)));
    const Matrix<T, N> square = sym_times(power, power);
    const Narrow<T> after = narrow(real(trace(square)));
    power = select(active, unit(square, after), power);
    squarings = select(active, squarings + 1.0, squarings);
    // The traces prove rank one only once the eigenvalues are all positive.
    if (k > 0) active &= after < before * before * (1 - 2 * impurity);
  }
  return {leading_column(power), squarings};
}

}  // namespace safegap::SAFEGAP_ISA
