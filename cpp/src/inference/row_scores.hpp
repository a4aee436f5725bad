// The meat for independent rows, the sum of (w e)^2 x x' / (1 - h)^power, is a Gram matrix like any
// other. So an Accumulator sums it, and keeps its accuracy promise for it.
#pragma once

#include "inference/second_pass.hpp"

namespace gramian::detail {

/// `x` holds the batch's features.
RobustState sum_row_scores(const Equations& fit, const Batch& batch, const Columns& x, int power,
                           const double* absorbed_leverage, const Execution& execution);

}  // namespace gramian::detail
