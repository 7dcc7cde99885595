// Row-major matrices with value semantics, and what is done to them entry by entry.
//
// A dimension is a template argument, or `kAny` and known only at run time. The algorithms are
// written once for both.
#pragma once

#include "linalg/loops.h"
#include "linalg/parking.h"

namespace safegap {
// Memory for matrices of run-time size, from cpu/pool.cc or gpu/pool.h.
void* acquire(unsigned long bytes);
void release(void* block, unsigned long bytes);
}  // namespace safegap

namespace safegap::SAFEGAP_ISA {

template <int kValue> struct Size {
  static constexpr int value = kValue;
};

template <class T> SAFEGAP_INLINE T&& moved(T& value) { return static_cast<T&&>(value); }

template <class T, int R, int C, bool kFixed = R * C != 0> struct Storage {
  T data[R * C];

  SAFEGAP_INLINE Storage() {}
  SAFEGAP_INLINE Storage(int, int) {}
  static constexpr int rows() { return R; }
  static constexpr int cols() { return C; }
};

template <class T, int R, int C> struct Storage<T, R, C, false> {
  T* data = nullptr;
  int height = 0, width = 0;

  Storage() = default;
  SAFEGAP_INLINE Storage(int rows, int cols) : height(rows), width(cols) {
    data = static_cast<T*>(acquire(bytes()));
  }
  SAFEGAP_PRIMITIVE Storage(const Storage& other) : height(other.height), width(other.width) {
    if (!other.data) return;
    data = static_cast<T*>(acquire(bytes()));
    if constexpr (kTeam > 1) for_each<kAny>(0, height * width, SAFEGAP_BODY(k) { data[k] = other.data[k]; });
    else __builtin_memcpy(static_cast<void*>(data), other.data, bytes());
  }
  SAFEGAP_INLINE Storage(Storage&& other) : data(other.data), height(other.height), width(other.width) {
    other.data = nullptr;
  }
  SAFEGAP_PRIMITIVE Storage& operator=(Storage other) {
    if (data) release(data, bytes());
    data = other.data, height = other.height, width = other.width;
    other.data = nullptr;
    return *this;
  }
  SAFEGAP_INLINE ~Storage() {
    if (data) release(data, bytes());
  }
  SAFEGAP_INLINE int rows() const { return R ? R : height; }
  SAFEGAP_INLINE int cols() const { return C ? C : width; }
  SAFEGAP_INLINE unsigned long bytes() const { return sizeof(T) * height * width; }
};

template <class T, int R, int C = R> struct Matrix : Storage<T, R, C> {
  using Storage<T, R, C>::Storage;
  using Entry = T;
  SAFEGAP_INLINE Matrix() {}

  SAFEGAP_INLINE int count() const { return this->rows() * this->cols(); }
  SAFEGAP_INLINE T& operator()(int i, int j) { return this->data[i * this->cols() + j]; }
  SAFEGAP_INLINE const T& operator()(int i, int j) const { return this->data[i * this->cols() + j]; }
  SAFEGAP_INLINE T& operator[](int k) { return this->data[k]; }
  SAFEGAP_INLINE const T& operator[](int k) const { return this->data[k]; }
};

template <class T, int N> using Vector = Matrix<T, N, 1>;

#define SAFEGAP_MATRIX template <class T, int R, int C> SAFEGAP_PRIMITIVE

// The matrix of `entry(k)`, in the shape of `like`.
template <class T, int R, int C, class F>
SAFEGAP_INLINE auto entrywise(const Matrix<T, R, C>& like, F entry) {
  using U = decltype(entry(0));
  Matrix<U, R, C> made(like.rows(), like.cols());
  U* __restrict out = made.data;
  if constexpr (R * C != 0) {
    SAFEGAP_UNROLL_SOME for (int k = 0; k < R * C; ++k) out[k] = entry(k);
  } else if constexpr (kTeam > 1) {
    for_each<kAny>(0, like.count(), SAFEGAP_BODY(k) { out[k] = entry(k); });
  } else {
    SAFEGAP_APART for (int k = 0, count = like.count(); k < count; ++k) out[k] = entry(k);
  }
  return made;
}

SAFEGAP_MATRIX Matrix<T, R, C> filled(int rows, int cols, T value) {
  Matrix<T, R, C> made(rows, cols);
  for_each<R * C>(0, made.count(), SAFEGAP_BODY(k) { made[k] = value; });
  return made;
}
SAFEGAP_MATRIX Matrix<T, R, C> zeros_like(const Matrix<T, R, C>& a) {
  return filled<T, R, C>(a.rows(), a.cols(), 0.0);
}
SAFEGAP_MATRIX Matrix<T, R, C> operator+(const Matrix<T, R, C>& a, const Matrix<T, R, C>& b) {
  return entrywise(a, [x = a.data, y = b.data](int k) { return x[k] + y[k]; });
}
SAFEGAP_MATRIX Matrix<T, R, C> operator-(const Matrix<T, R, C>& a, const Matrix<T, R, C>& b) {
  return entrywise(a, [x = a.data, y = b.data](int k) { return x[k] - y[k]; });
}
SAFEGAP_MATRIX Matrix<T, R, C> operator*(typename Matrix<T, R, C>::Entry s, const Matrix<T, R, C>& a) {
  return entrywise(a, [s, x = a.data](int k) { return s * x[k]; });
}
// a + s b
SAFEGAP_MATRIX Matrix<T, R, C> plus(const Matrix<T, R, C>& a, typename Matrix<T, R, C>::Entry s,
                                    const Matrix<T, R, C>& b) {
  return entrywise(a, [s, x = a.data, y = b.data](int k) { return fma(s, y[k], x[k]); });
}
SAFEGAP_MATRIX Matrix<T, R, C> select(Flags<T> m, const Matrix<T, R, C>& a, const Matrix<T, R, C>& b) {
  return entrywise(a, [m, x = a.data, y = b.data](int k) { return select(m, x[k], y[k]); });
}
SAFEGAP_MATRIX Matrix<Narrow<T>, R, C> magnitude(const Matrix<T, R, C>& a) {
  return entrywise(a, [x = a.data](int k) { return magnitude(x[k]); });
}
// The same numbers in a wider or narrower type.
template <class U, class T, int R, int C> SAFEGAP_PRIMITIVE Matrix<U, R, C> as(const Matrix<T, R, C>& a) {
  if constexpr (!kSame<U, T> && kSame<U, Narrow<T>>)
    return entrywise(a, [x = a.data](int k) { return narrow(x[k]); });
  else return entrywise(a, [x = a.data](int k) { return U(x[k]); });
}

// The conjugate transpose.
SAFEGAP_MATRIX Matrix<T, C, R> transposed(const Matrix<T, R, C>& a) {
  Matrix<T, C, R> made(a.cols(), a.rows());
  for_entries<R, C>(a.rows(), a.cols(), SAFEGAP_ENTRY(i, j) { made(j, i) = conj(a(i, j)); });
  return made;
}
// a + aᵀ
template <class T, int N> SAFEGAP_PRIMITIVE Matrix<T, N> doubled(const Matrix<T, N>& a) {
  Matrix<T, N> made(a.rows(), a.rows());
  for_upper<N>(a.rows(), SAFEGAP_ENTRY(i, j) {
    const T sum = a(j, i) + conj(a(i, j));
    made(i, j) = conj(sum), made(j, i) = sum;
  });
  return made;
}
template <class T, int N> SAFEGAP_INLINE Matrix<T, N> symmetric(const Matrix<T, N>& a) {
  return doubled(0.5 * a);
}
template <class T, int N>
SAFEGAP_INLINE void add_identity(Matrix<T, N>& a, typename Matrix<T, N>::Entry s) {
  for_each<N>(0, a.rows(), SAFEGAP_BODY(i) { a(i, i) = a(i, i) + s; });
}
// a + s I
template <class T, int N>
SAFEGAP_INLINE Matrix<T, N> shifted(Matrix<T, N> a, typename Matrix<T, N>::Entry s) {
  add_identity(a, s);
  return a;
}
// a + s diag(d)
template <class T, int N>
SAFEGAP_INLINE Matrix<T, N> shifted(Matrix<T, N> a, Narrow<T> s, const Vector<Narrow<T>, N>& d) {
  for_each<N>(0, a.rows(), SAFEGAP_BODY(i) { a(i, i) = a(i, i) + T(s * d[i]); });
  return a;
}
template <class T, int N> SAFEGAP_INLINE Matrix<T, N> identity(int n) {
  Matrix<T, N> made = filled<T, N, N>(n, n, 0.0);
  add_identity(made, 1.0);
  return made;
}

// diag(left) a, a diag(right), and both.
SAFEGAP_MATRIX Matrix<T, R, C> scaled(const Vector<Narrow<T>, R>& left, const Matrix<T, R, C>& a,
                                      const Vector<Narrow<T>, C>& right) {
  Matrix<T, R, C> made(a.rows(), a.cols());
  for_entries<R, C>(a.rows(), a.cols(), SAFEGAP_ENTRY(i, j) { made(i, j) = a(i, j) * T(left[i]) * T(right[j]); });
  return made;
}
template <class T, int N> SAFEGAP_INLINE Vector<T, N> ones(int n) { return filled<T, N, 1>(n, 1, 1.0); }
SAFEGAP_MATRIX Matrix<T, R, C> scaled_rows(const Vector<Narrow<T>, R>& left, const Matrix<T, R, C>& a) {
  return scaled(left, a, ones<Narrow<T>, C>(a.cols()));
}
SAFEGAP_MATRIX Matrix<T, R, C> scaled_columns(const Matrix<T, R, C>& a, const Vector<Narrow<T>, C>& right) {
  return scaled(ones<Narrow<T>, R>(a.rows()), a, right);
}

// The sum of `term(k)` over a matrix's entries. Four running sums hide the adder's latency.
template <class F> SAFEGAP_INLINE auto summed(int count, F term) {
  using U = decltype(term(0));
  U s0 = 0.0, s1 = 0.0, s2 = 0.0, s3 = 0.0;
  if constexpr (kTeam > 1) {
    SAFEGAP_ROLLED for (int k = member(); k < count; k += kTeam) s0 = s0 + term(k);
    return team_sum(s0);
  }
  int k = 0;
  for (; k + 4 <= count; k += 4)
    s0 = s0 + term(k), s1 = s1 + term(k + 1), s2 = s2 + term(k + 2), s3 = s3 + term(k + 3);
  for (; k < count; ++k) s0 = s0 + term(k);
  return (s0 + s1) + (s2 + s3);
}
// The sum of the entries' magnitudes.
SAFEGAP_MATRIX Narrow<T> size(const Matrix<T, R, C>& a) {
  return summed(a.count(), [&](int k) { return magnitude(a[k]); });
}
// The square of the Frobenius norm.
SAFEGAP_MATRIX Narrow<T> squares(const Matrix<T, R, C>& a) {
  return summed(a.count(), [&](int k) { return magnitude(a[k]) * magnitude(a[k]); });
}
// tr(aᴴ b)
SAFEGAP_MATRIX T inner(const Matrix<T, R, C>& a, const Matrix<T, R, C>& b) {
  return summed(a.count(), [&](int k) { return conj(a[k]) * b[k]; });
}
template <class T, int N> SAFEGAP_INLINE T trace(const Matrix<T, N>& a) {
  T sum = a(0, 0);
  for (int i = 1; i < a.rows(); ++i) sum = sum + a(i, i);
  return sum;
}
template <class T, int N> SAFEGAP_INLINE Vector<Narrow<T>, N> diagonal_magnitude(const Matrix<T, N>& a) {
  Vector<Narrow<T>, N> made(a.rows(), 1);
  for_each<N>(0, a.rows(), SAFEGAP_BODY(i) { made[i] = magnitude(a(i, i)); });
  return made;
}
SAFEGAP_MATRIX Flags<T> finite(const Matrix<T, R, C>& a) {
  return summed(a.count(), [&](int k) { return magnitude(a[k]) * 0.0; }) == 0.0;
}

// |a| v and |a|ᵀ v. Bounds on rounding are chains of these, so they cost no matrix product.
SAFEGAP_MATRIX Vector<Narrow<T>, R> spread(const Matrix<T, R, C>& a, const Vector<Narrow<T>, C>& v) {
  forget();
  Vector<Narrow<T>, R> made(a.rows(), 1);
  for_each<R>(0, a.rows(), SAFEGAP_BODY(i) {
    Narrow<T> sum = 0.0;
    over<C>(0, a.cols(), SAFEGAP_BODY(j) { sum = fma(magnitude(a(i, j)), v[j], sum); });
    made[i] = sum;
  });
  return made;
}
SAFEGAP_MATRIX Vector<Narrow<T>, C> spread_back(const Matrix<T, R, C>& a, const Vector<Narrow<T>, R>& v) {
  forget();
  Vector<Narrow<T>, C> made(a.cols(), 1);
  if constexpr (Narrow<T>::kLanes > 1 || kTeam > 1) {
    for_each<C>(0, a.cols(), SAFEGAP_BODY(j) {
      Narrow<T> sum = magnitude(a(0, j)) * v[0];
      over<R>(1, a.rows(), SAFEGAP_BODY(i) { sum = fma(magnitude(a(i, j)), v[i], sum); });
      made[j] = sum;
    });
    return made;
  }
  for (int j = 0; j < a.cols(); ++j) made[j] = magnitude(a(0, j)) * v[0];
  for (int i = 1; i < a.rows(); ++i)
    SAFEGAP_APART for (int j = 0, cols = a.cols(); j < cols; ++j)
      made[j] = fma(magnitude(a(i, j)), v[i], made[j]);
  return made;
}

}  // namespace safegap::SAFEGAP_ISA
