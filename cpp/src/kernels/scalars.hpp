// Reading each Dtype as double, from any address.
#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/vec.hpp"

namespace gramian::detail {
inline namespace GRAMIAN_ISA {

struct Boolean {
  std::uint8_t byte;
  GRAMIAN_INLINE explicit operator double() const { return byte != 0 ? 1.0 : 0.0; }
};

struct Half {
  std::uint16_t bits;
  GRAMIAN_INLINE explicit operator double() const {
    return static_cast<float>(Eigen::numext::bit_cast<Eigen::half>(bits));
  }
};

template <class T>
GRAMIAN_INLINE double read(const char* at) {
  T value;
  std::memcpy(&value, at, sizeof(T));
  return static_cast<double>(value);
}

template <class T>
GRAMIAN_INLINE double read_swapped(const char* at) {
  char bytes[sizeof(T)];
  for (std::size_t i = 0; i < sizeof(T); ++i) bytes[i] = at[sizeof(T) - 1 - i];
  return read<T>(bytes);
}

/// `lanes` adjacent values.
template <class T>
GRAMIAN_INLINE Vec read_vector(const char* at) {
  double values[lanes];
  for (Index i = 0; i < lanes; ++i) values[i] = read<T>(at + i * Index{sizeof(T)});
  return load(values);
}

template <>
GRAMIAN_INLINE Vec read_vector<double>(const char* at) {
  Packet values;
  std::memcpy(&values, at, sizeof values);
  return Vec(values);
}

// Eigen has no widening load, and compilers split the loop above in two.
#if defined(EIGEN_VECTORIZE_AVX512)
template <>
GRAMIAN_INLINE Vec read_vector<float>(const char* at) {
  return Vec(_mm512_cvtps_pd(_mm256_loadu_ps(reinterpret_cast<const float*>(at))));
}
#elif defined(EIGEN_VECTORIZE_AVX)
template <>
GRAMIAN_INLINE Vec read_vector<float>(const char* at) {
  return Vec(_mm256_cvtps_pd(_mm_loadu_ps(reinterpret_cast<const float*>(at))));
}
#endif

/// Moves a pointer on by `step`. Left alone, the compiler keeps an offset for each turn of an
/// unrolled loop, and runs out of registers.
GRAMIAN_INLINE void advance(const char*& at, Index step) {
  at += step;
#ifdef __GNUC__
  asm("" : "+r"(at));
#endif
}

/// Reading a vector past a row's end stays inside a view that has this many rows after it.
template <class T>
GRAMIAN_INLINE Index rows_beyond(Index row_stride) {
  return (lanes * Index{sizeof(T)} + row_stride - 1) / row_stride;
}

/// Calls `action` with a value of the type that `dtype` names.
template <class Action>
GRAMIAN_INLINE void with_scalar(Dtype dtype, Action action) {
  switch (dtype) {
    case Dtype::float64:
      return action(double{});
    case Dtype::float32:
      return action(float{});
    case Dtype::float16:
      return action(Half{});
    case Dtype::int64:
      return action(std::int64_t{});
    case Dtype::int32:
      return action(std::int32_t{});
    case Dtype::int16:
      return action(std::int16_t{});
    case Dtype::int8:
      return action(std::int8_t{});
    case Dtype::uint64:
      return action(std::uint64_t{});
    case Dtype::uint32:
      return action(std::uint32_t{});
    case Dtype::uint16:
      return action(std::uint16_t{});
    case Dtype::uint8:
      return action(std::uint8_t{});
    case Dtype::boolean:
      return action(Boolean{});
  }
}

}  // namespace GRAMIAN_ISA
}  // namespace gramian::detail
