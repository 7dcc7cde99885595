// Reading and writing a block of a matrix.
#pragma once

#include "linalg/matrix.h"

namespace safegap::SAFEGAP_ISA {

// The block whose corner is entry (top, left).
template <int R, int C, class T, int RA, int CA>
SAFEGAP_PRIMITIVE Matrix<T, R, C> part(const Matrix<T, RA, CA>& a, int top, int left, int rows, int cols) {
  Matrix<T, R, C> made(rows, cols);
  for_entries<R, C>(rows, cols, SAFEGAP_ENTRY(i, j) { made(i, j) = a(top + i, left + j); });
  return made;
}

template <class T, int RA, int CA, int R, int C>
SAFEGAP_PRIMITIVE void add_part(Matrix<T, RA, CA>& a, int top, int left, const Matrix<T, R, C>& b) {
  for_entries<R, C>(b.rows(), b.cols(), SAFEGAP_ENTRY(i, j) { a(top + i, left + j) = a(top + i, left + j) + b(i, j); });
}

}  // namespace safegap::SAFEGAP_ISA
