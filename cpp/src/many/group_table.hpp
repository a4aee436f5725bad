// Fitting groups without sorting: each row, as it comes, is added to its group's place in a table.
#pragma once

#include "gramian/fits.hpp"
#include "many/grouping.hpp"
#include "rows/batch.hpp"

namespace gramian::detail {

/// Writes every group's fit and returns true, if the table is small enough to stay in cache and
/// neighbouring rows are mostly in different groups. Otherwise it writes nothing.
bool fit_by_table(const Batch& batch, const GroupNumbers& labels, const FitOptions& options,
                  const FitOutput& out, const Execution& execution);

}  // namespace gramian::detail
