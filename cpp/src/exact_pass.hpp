#pragma once

#include "batch.hpp"

namespace gramian::detail {

/// The Gram matrix of a batch's dense columns to about 30 digits, by compensated products.
State sum_exactly(const Batch& batch, const Execution& execution);

}  // namespace gramian::detail
