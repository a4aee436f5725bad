// Numbers held as the unevaluated sum of two doubles: about 32 digits. The functions are templates
// so that kernels can use them on vectors, and live in a namespace of each instruction set.
#pragma once

#include <cmath>

#ifndef GRAMIAN_ISA
#define GRAMIAN_ISA portable
#endif

// As Eigen decides it, since the kernels rely on its multiply-add being fused.
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA) || (defined(_MSC_VER) && defined(__AVX2__))
#define GRAMIAN_HAS_FMA 1
#else
#define GRAMIAN_HAS_FMA 0
#endif

#ifdef _MSC_VER
#define GRAMIAN_INLINE __forceinline
#else
#define GRAMIAN_INLINE inline __attribute__((always_inline))
#endif

namespace gramian::detail {

template <class T>
struct Twofold {
  T high;
  T low;
};
using DD = Twofold<double>;

/// Arrays keep their high and low parts apart, which is what vectors need.
struct ConstSpan {
  const double* high;
  const double* low;
};
struct Span {
  double* high;
  double* low;
};

inline namespace GRAMIAN_ISA {

/// a * b + c: rounded once where the CPU can, twice elsewhere.
GRAMIAN_INLINE double mul_add(double a, double b, double c) {
#if GRAMIAN_HAS_FMA
  return std::fma(a, b, c);
#else
  return a * b + c;
#endif
}

template <class T>
GRAMIAN_INLINE Twofold<T> exact_sum(T a, T b) {
  const T sum = a + b;
  const T part = sum - a;
  return {sum, (a - (sum - part)) + (b - part)};
}

/// Needs |large| >= |small|.
template <class T>
GRAMIAN_INLINE Twofold<T> normalised(T large, T small) {
  const T sum = large + small;
  return {sum, small - (sum - large)};
}

template <class T>
GRAMIAN_INLINE Twofold<T> exact_product(T a, T b) {
  const T product = a * b;
#if GRAMIAN_HAS_FMA
  return {product, mul_add(a, b, -product)};
#else
  // Dekker: halves of 26 bits multiply without rounding.
  const T splitter(134217729.0);
  const T wide_a = a * splitter;
  const T wide_b = b * splitter;
  const T a1 = wide_a - (wide_a - a);
  const T b1 = wide_b - (wide_b - b);
  const T a2 = a - a1;
  const T b2 = b - b1;
  return {product, (((a1 * b1 - product) + a1 * b2) + a2 * b1) + a2 * b2};
#endif
}

/// The error is 2^-104 of the operands, not of the result: that is all that a Gram matrix holds.
template <class T>
GRAMIAN_INLINE Twofold<T> operator+(Twofold<T> a, Twofold<T> b) {
  const Twofold<T> sum = exact_sum(a.high, b.high);
  return normalised(sum.high, sum.low + (a.low + b.low));
}

template <class T>
GRAMIAN_INLINE Twofold<T> operator+(Twofold<T> a, T b) {
  const Twofold<T> sum = exact_sum(a.high, b);
  return normalised(sum.high, sum.low + a.low);
}

template <class T>
GRAMIAN_INLINE Twofold<T> operator-(Twofold<T> a) {
  return {-a.high, -a.low};
}

template <class T>
GRAMIAN_INLINE Twofold<T> operator-(Twofold<T> a, Twofold<T> b) {
  return a + -b;
}

/// A product that is about to be added, and so needs no normalising.
template <class T>
GRAMIAN_INLINE Twofold<T> term(Twofold<T> a, Twofold<T> b) {
  const Twofold<T> product = exact_product(a.high, b.high);
  return {product.high, mul_add(a.high, b.low, mul_add(a.low, b.high, product.low))};
}

template <class T>
GRAMIAN_INLINE Twofold<T> operator*(Twofold<T> a, Twofold<T> b) {
  const Twofold<T> product = term(a, b);
  return normalised(product.high, product.low);
}

template <class T>
GRAMIAN_INLINE Twofold<T> operator*(Twofold<T> a, T b) {
  const Twofold<T> product = exact_product(a.high, b);
  return normalised(product.high, mul_add(a.low, b, product.low));
}

template <class T>
GRAMIAN_INLINE Twofold<T> operator/(Twofold<T> a, Twofold<T> b) {
  const T first = a.high / b.high;
  const Twofold<T> rest = a - b * first;
  const T second = rest.high / b.high;
  return normalised(first, second) + (rest - b * second).high / b.high;
}

}  // namespace GRAMIAN_ISA
}  // namespace gramian::detail
