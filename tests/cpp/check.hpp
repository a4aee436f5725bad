// A test is a function that `main` runs once on each kernel that this CPU has.
#pragma once

#include <cmath>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "gramian/gramian.hpp"

namespace check {

bool enrol(const char* name, void (*test)());
void expect(bool holds, const char* condition, const char* file, int line);
/// Printed with any failure that follows in this test.
void context(std::string text);

inline bool near(double value, double expected, double tolerance) {
  return std::abs(value - expected) <= tolerance;
}

template <class Error, class Action>
bool throws(Action action) {
  try {
    action();
  } catch (const Error&) {
    return true;
  }
  return false;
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

}  // namespace check

#define TEST(name)                                               \
  static void name();                                            \
  static const bool name##_enrolled = check::enrol(#name, name); \
  static void name()

#define CHECK(...) check::expect((__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)
#define CHECK_THROWS(Error, ...) CHECK(check::throws<Error>([&] { (void)(__VA_ARGS__); }))
