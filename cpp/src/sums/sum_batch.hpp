#pragma once

#include "rows/batch.hpp"

namespace gramian::detail {

/// Sets what `state` says of the batch's columns: their numbers and their types' rounding.
void describe_columns(const Batch& batch, State& state);

/// The sums of a batch that has rows, by the cheapest pass that keeps the accuracy promise.
State sum_batch(const Batch& batch, const Execution& execution);

}  // namespace gramian::detail
