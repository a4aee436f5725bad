// Seeded data and comparisons that the tests share.
#pragma once

#include <doctest/doctest.h>

#include <cmath>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "gramian/gramian.hpp"

namespace fixtures {

inline bool near(double value, double expected, double tolerance) {
  return std::abs(value - expected) <= tolerance;
}

/// Seeded whole numbers from -limit to limit, the same on every platform.
template <class T = double>
std::vector<T> integers(gramian::Index count, std::int64_t limit, unsigned seed) {
  std::mt19937_64 engine(seed);
  std::vector<T> values(count);
  for (T& value : values) {
    value = static_cast<T>(static_cast<std::int64_t>(engine() % (2 * limit + 1)) - limit);
  }
  return values;
}

inline bool same_bits(const gramian::Accumulator& a, const gramian::Accumulator& b) {
  const gramian::State& s = a.state();
  const gramian::State& t = b.state();
  return s.rows == t.rows && s.dropped == t.dropped && s.log_weights == t.log_weights &&
         s.shift == t.shift && s.high == t.high && s.low == t.low;
}

}  // namespace fixtures
