// Summing any number of targets, in time and memory that grow linearly with them.
#pragma once

#include "gramian/accumulator.hpp"

namespace gramian::detail {

/// Adds a batch to `total`. If it throws, nothing has changed.
void add_any_targets(State& total, const Columns& x, const Columns& y, const AddOptions& options);

}  // namespace gramian::detail
