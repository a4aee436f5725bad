#pragma once

#include "rows/batch.hpp"

namespace gramian::detail {

/// The Gram matrix of a batch's dense columns to about 30 digits, by compensated products.
State sum_exactly(const Batch& batch, const Execution& execution);

/// Replaces the column sums and the targets' rows of `sums` by compensated ones, in time linear in
/// the columns.
void compensate_targets(const Batch& batch, State& sums, const Execution& execution);

}  // namespace gramian::detail
