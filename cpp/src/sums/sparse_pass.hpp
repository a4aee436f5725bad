#pragma once

#include "rows/batch.hpp"

namespace gramian::detail {

/// The sums of a batch that has sparse columns. They are not shifted, and what they explain is not
/// known while the dense ones are summed, so every product is compensated.
State sum_with_sparse(const Batch& batch, const Execution& execution);

}  // namespace gramian::detail
