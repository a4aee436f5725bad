// The normal equation of columns that have had something projected out.
#pragma once

#include <stdexcept>

#include "solve/system.hpp"

namespace gramian::detail {

/// The projection's error adds to each column's resolution.
inline System system_of(const State& state, bool fit_intercept, const Absorbed& absorbed) {
  const auto size = static_cast<Index>(absorbed.lengths.size());
  if (absorbed.errors.size() != absorbed.lengths.size() ||
      (size != 0 && size != state.features + state.targets)) {
    throw std::invalid_argument("what was absorbed belongs to other sums");
  }
  System system(state, fit_intercept, absorbed.lengths);
  for (Index j = 0; j < size; ++j) {
    system.resolution[j] += absorbed.errors[j];
    system.fine_resolution[j] += absorbed.errors[j];
    // A target that the projection explains has only that error left, and counts as constant.
    if (j >= state.features) system.noise[j] += 4 * absorbed.errors[j];
  }
  return system;
}

}  // namespace gramian::detail
