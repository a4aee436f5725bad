// Two kinds of column lose digits by lying far from 0. The batch is then summed again, with a dense
// column more for each:
// - Sparse and categorical columns are summed about 0. One whose mean is large against its spread,
//   such as a level that holds nearly all the weight, gets a dense copy, which has a shift.
// - 64-bit integers beyond 2^53 get a column of their remainders.
#pragma once

#include "gramian/accumulator.hpp"

namespace gramian::detail {

/// The sums of one batch.
State sum_with_far_columns(const Columns& x, const Columns& y, const AddOptions& options,
                           bool compensated = false);

}  // namespace gramian::detail
