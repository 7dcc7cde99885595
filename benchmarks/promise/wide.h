// Double-double numbers, which hold about 32 digits, and small matrices of them.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

struct Real {
  double high = 0, low = 0;
  Real(double high = 0, double low = 0) : high(high), low(low) {}
};

inline Real exact_sum(double a, double b) {
  double sum = a + b, part = sum - a;
  return {sum, (a - (sum - part)) + (b - part)};
}
inline Real normalized(double large, double small) {
  double sum = large + small;
  return {sum, small - (sum - large)};
}
inline Real operator+(Real a, Real b) {
  Real high = exact_sum(a.high, b.high), low = exact_sum(a.low, b.low);
  high = normalized(high.high, high.low + low.high);
  return normalized(high.high, high.low + low.low);
}
inline Real operator-(Real a) { return {-a.high, -a.low}; }
inline Real operator-(Real a, Real b) { return a + -b; }
inline Real operator*(Real a, Real b) {
  double product = a.high * b.high;
  return normalized(product,
                    std::fma(a.high, b.high, -product) + (a.high * b.low + a.low * b.high));
}
inline Real operator/(Real a, Real b) {
  double first = a.high / b.high;
  Real rest = a - b * first;
  double second = rest.high / b.high;
  return normalized(first, second) + (rest - b * second).high / b.high;
}

struct Matrix {
  int rows, columns;
  std::vector<Real> entries;
  Matrix(int rows, int columns, Real fill = 0)
      : rows(rows), columns(columns), entries(rows * columns, fill) {}
  Real& operator()(int i, int j) { return entries[i * columns + j]; }
  Real operator()(int i, int j) const { return entries[i * columns + j]; }
};

inline Matrix eye(int n) {
  Matrix I(n, n);
  for (int i = 0; i < n; i++) I(i, i) = 1;
  return I;
}
inline Matrix t(const Matrix& A) {
  Matrix T(A.columns, A.rows);
  for (int i = 0; i < A.rows; i++)
    for (int j = 0; j < A.columns; j++) T(j, i) = A(i, j);
  return T;
}
inline Matrix operator+(Matrix A, const Matrix& B) {
  for (size_t i = 0; i < A.entries.size(); i++) A.entries[i] = A.entries[i] + B.entries[i];
  return A;
}
inline Matrix operator-(Matrix A, const Matrix& B) {
  for (size_t i = 0; i < A.entries.size(); i++) A.entries[i] = A.entries[i] - B.entries[i];
  return A;
}
inline Matrix operator*(Real c, Matrix A) {
  for (Real& x : A.entries) x = c * x;
  return A;
}
inline Matrix operator*(const Matrix& A, const Matrix& B) {
  // High and low parts are summed apart, which is quicker and loses little.
  Matrix C(A.rows, B.columns);
  for (int i = 0; i < A.rows; i++)
    for (int j = 0; j < B.columns; j++) {
      double high = 0, low = 0;
      for (int k = 0; k < A.columns; k++) {
        Real a = A(i, k), b = B(k, j);
        double product = a.high * b.high;
        double lost = std::fma(a.high, b.high, -product) + a.high * b.low + a.low * b.high;
        Real sum = exact_sum(high, product);
        high = sum.high, low += sum.low + lost;
      }
      C(i, j) = exact_sum(high, low);
    }
  return C;
}
inline Matrix symmetric(Matrix A) {
  for (int i = 0; i < A.rows; i++)
    for (int j = 0; j < i; j++) A(i, j) = A(j, i) = (A(i, j) + A(j, i)) * 0.5;
  return A;
}

// The largest entry's size, or infinity if any is not finite.
inline double largest(const Matrix& A) {
  double size = 0;
  for (Real x : A.entries) size = std::isnan(x.high) ? INFINITY : std::max(size, std::abs(x.high));
  return size;
}

// A⁻¹B, by elimination with row exchanges. It can also give log|det A|.
inline Matrix solve(Matrix A, Matrix B, double* log_determinant = nullptr) {
  int n = A.rows;
  for (int k = 0; k < n; k++) {
    int pivot = k;
    for (int i = k + 1; i < n; i++)
      if (std::abs(A(i, k).high) > std::abs(A(pivot, k).high)) pivot = i;
    for (int j = k; j < n; j++) std::swap(A(k, j), A(pivot, j));
    for (int j = 0; j < B.columns; j++) std::swap(B(k, j), B(pivot, j));
    if (log_determinant) *log_determinant += std::log(std::abs(A(k, k).high));
    A(k, k) = Real(1) / A(k, k);
    for (int i = k + 1; i < n; i++) {
      Real factor = A(i, k) * A(k, k);
      for (int j = k + 1; j < n; j++) A(i, j) = A(i, j) - factor * A(k, j);
      for (int j = 0; j < B.columns; j++) B(i, j) = B(i, j) - factor * B(k, j);
    }
  }
  for (int k = n - 1; k >= 0; k--) {
    for (int j = 0; j < B.columns; j++) B(k, j) = B(k, j) * A(k, k);
    for (int i = 0; i < k; i++)
      for (int j = 0; j < B.columns; j++) B(i, j) = B(i, j) - A(i, k) * B(k, j);
  }
  return B;
}
inline Matrix inverse(const Matrix& A) { return solve(A, eye(A.rows)); }

// Whether a symmetric A is positive definite.
inline bool definite(Matrix A) {
  for (int k = 0; k < A.rows; k++) {
    if (!(A(k, k).high > 0)) return false;
    for (int i = k + 1; i < A.rows; i++) {
      Real factor = A(i, k) / A(k, k);
      for (int j = k + 1; j < A.rows; j++) A(i, j) = A(i, j) - factor * A(k, j);
    }
  }
  return true;
}
