#pragma once

#include "batch.hpp"

namespace gramian::detail {

/// Completes the sums of a batch's dense columns with its sparse ones, which are not shifted.
State add_sparse_columns(const Batch& batch, const State& dense, const Execution& execution);

}  // namespace gramian::detail
