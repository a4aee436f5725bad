#pragma once

#include "rows/batch.hpp"

namespace gramian::detail {

/// Sets what `state` says of the batch's columns: their types' rounding.
void describe_columns(const Batch& batch, State& state);

/// The sums of a batch that has rows, by the cheapest pass that keeps the accuracy promise, or
/// else with every product `compensated`.
State sum_batch(const Batch& batch, const Execution& execution, bool compensated);

/// As `sum_batch`, for a dense batch that needs no compensation and few residuals; else nothing. A
/// BadValue may not be that of the earliest row.
std::optional<State> sum_if_plain(const Batch& batch, const Execution& execution);

/// The unit roundoff of a part's type.
double rounding_of(const Part& part);

}  // namespace gramian::detail
