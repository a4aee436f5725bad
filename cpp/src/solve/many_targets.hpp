// One normal equation with many right sides, by matrix products.
#pragma once

#include <optional>
#include <vector>

#include "linalg/matrix.hpp"
#include "solve/equation.hpp"

namespace gramian::detail {

/// Whether an inverse, and products with it, cost less than solving for each target in turn.
inline bool has_many_targets(Index features, Index targets) {
  return targets >= 16 && 48 * targets >= features;
}
inline bool has_many_targets(const System& system) {
  return has_many_targets(system.features, system.targets);
}

/// Gives each target b = inverse X'y, corrected against the double-double system if need be. Those
/// for which that is enough also get their RSS, and the others -1.
void solve_by_inverse(const System& system, const Inverse& inverse, Coefficients& solved,
                      const Execution& execution);

/// `gramian::solve` for ridge and least squares, a few targets at a time and so without a System of
/// them all. Nothing unless the targets are many and the features plainly independent.
std::optional<Solution> solve_many_targets(const State& state, const SolveOptions& options);

/// The mean squared errors with which `train`'s ridge fits predict `test`, worked out in double.
/// NaN marks those that need more precision. `test` is centred.
std::vector<double> errors_by_inverse(const System& train, const System& test,
                                      const Inverse& inverse, const Execution& execution);

}  // namespace gramian::detail
