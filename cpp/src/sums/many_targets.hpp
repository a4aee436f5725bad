// Summing any number of targets, in time and memory that grow linearly with them.
#pragma once

#include "gramian/accumulator.hpp"

namespace gramian::detail {

/// The sums of a batch.
State sum_any_targets(const Columns& x, const Columns& y, const AddOptions& options);

}  // namespace gramian::detail
