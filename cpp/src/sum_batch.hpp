#pragma once

#include "batch.hpp"

namespace gramian::detail {

/// The sums of a batch that has rows, by the cheapest pass that keeps the accuracy promise.
State sum_batch(const Batch& batch, const Execution& execution);

}  // namespace gramian::detail
