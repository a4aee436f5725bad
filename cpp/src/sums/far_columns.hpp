// Sparse and categorical columns are summed about 0. One whose mean is far from 0 against its
// spread loses digits that way: a time, or a level that holds nearly all the weight. It is summed
// again as a dense column, which gets a shift.
#pragma once

#include <vector>

#include "rows/batch.hpp"

namespace gramian::detail {

/// The features that `sums` show to be such columns.
std::vector<Index> far_features(const Batch& batch, const State& sums);

/// The batch's sums, with those features read from a dense copy. `x` and `y` are the batch's.
Accumulator sum_with_dense_copies(const Batch& batch, const Columns& x, const Columns& y,
                                  const std::vector<Index>& far, const AddOptions& options);

}  // namespace gramian::detail
