// The products of a group of targets with [1, X], and their squares.
#pragma once

#include <cstdint>
#include <vector>

#include "linalg/matrix.hpp"
#include "rows/targets.hpp"

namespace gramian::detail {

/// From the quickest way to sum to the most precise.
enum class Precision : std::uint8_t { plain, kahan, compensated };

/// A row for each target, in double-double and laid out as in a State.
struct TargetSums {
  Matrix high;
  Matrix low;
};

/// `x` is dense, and its y is `targets.choose({})`. `shift` has an entry for each column of
/// [1, X] and each chosen target. Bad values of the targets leave their sums not finite.
TargetSums sum_targets(const Batch& x, const Targets& targets, const Chosen& chosen,
                       const std::vector<double>& shift, Precision precision,
                       const Execution& execution);

/// A shift within an eighth of `spread` of `mean` that has few bits, so that subtracting it is
/// often exact.
double round_shift(double mean, double spread);

}  // namespace gramian::detail
