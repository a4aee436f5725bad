// The digits that a condition leaves.
#pragma once

#include <algorithm>
#include <cmath>

#include "gramian/solve.hpp"

namespace gramian::detail {

/// The relative error of the sums and the solver, which the squared condition multiplies.
inline constexpr double gram_error = 0x1p-102;

inline void set_condition(Solution& fit, double squared_condition) {
  fit.condition = std::sqrt(squared_condition);
  fit.digits = std::max(0.0, -std::log10(std::max(0x1p-53, gram_error * squared_condition)));
}

}  // namespace gramian::detail
