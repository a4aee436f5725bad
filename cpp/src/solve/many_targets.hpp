// One normal equation with many right sides, by matrix products.
#pragma once

#include <optional>
#include <vector>

#include "linalg/matrix.hpp"
#include "solve/equation.hpp"

namespace gramian::detail {

/// Whether an inverse, and products with it, cost less than solving for each target in turn.
inline bool has_many_targets(const System& system) {
  return system.targets >= 16 && 8 * system.targets >= system.features;
}

/// Gives each target b = inverse X'y, corrected once against the double-double system. Those for
/// which that is enough also get their RSS, and the others 0.
void solve_by_inverse(const System& system, double ridge, const Matrix& inverse,
                      Coefficients& solved, const Execution& execution);

/// The mean squared errors with which `train`'s ridge fits predict `test`, worked out in double.
/// NaN marks those that need more precision. `test` is centred.
std::vector<double> errors_by_inverse(const System& train, const System& test,
                                      const Inverse& inverse);

}  // namespace gramian::detail
