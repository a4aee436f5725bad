#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "gramian/view.hpp"

namespace gramian::detail {

/// An estimate, from below, of the largest eigenvalue of a symmetric matrix that is not negative.
/// apply(x) multiplies a std::vector<double> by it in place.
template <class Apply>
double largest_eigenvalue(Index size, Apply apply) {
  constexpr int steps = 4;  // Enough for an eigenvalue that stands out; one that doesn't is close.
  std::vector<double> x(size);
  std::uint32_t seed = 1;
  for (double& value : x) {
    seed = seed * 1664525U + 1013904223U;
    value = seed * 0x1p-31 - 1;
  }
  double length = 0;
  for (int step = 0; step < steps; ++step) {
    apply(x);
    length = 0;
    for (const double value : x) length += value * value;
    length = std::sqrt(length);
    if (!(length > 0)) break;
    for (double& value : x) value /= length;
  }
  return length;
}

}  // namespace gramian::detail
