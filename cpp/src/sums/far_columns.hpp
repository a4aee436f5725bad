// Sparse columns are summed about 0. One that lies far from 0 against its spread, as a time does,
// loses digits that way. It has hardly any zeros, so it is better summed as a dense column.
#pragma once

#include <vector>

#include "rows/batch.hpp"

namespace gramian::detail {

/// The features of Sparse parts that `sums` show to be such columns.
std::vector<Index> far_features(const Batch& batch, const State& sums);

/// The batch's sums, with those features read from a dense copy. `x` and `y` are the batch's.
Accumulator sum_with_dense_copies(const Batch& batch, const Columns& x, const Columns& y,
                                  const std::vector<Index>& far, const AddOptions& options);

}  // namespace gramian::detail
