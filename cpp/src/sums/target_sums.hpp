// The products of a group of targets with [1, X], and their squares.
#pragma once

#include <vector>

#include "linalg/gram.hpp"
#include "linalg/matrix.hpp"
#include "rows/batch.hpp"

namespace gramian::detail {

/// A row for each target, in double-double and laid out as in a State.
struct TargetSums {
  Matrix high;
  Matrix low;
};

/// About `shift`, which has an entry for each column of a dense batch. They are compensated, or
/// else summed by Kahan's method. Bad values leave them not finite.
TargetSums sum_targets(const Batch& batch, const std::vector<double>& shift, bool compensated,
                       const Execution& execution);

/// A shift within an eighth of `spread` of `mean` that has few bits, so that subtracting it is
/// often exact.
double round_shift(double mean, double spread);

}  // namespace gramian::detail
