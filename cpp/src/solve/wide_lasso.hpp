#pragma once

#include "gramian/solve.hpp"
#include "solve/wide_rows.hpp"

namespace gramian::detail {

/// What `solve` would give from the sums of all features, for an `l1` above 0.
Solution solve_wide_lasso(const WideRows& data, const SolveOptions& options);

}  // namespace gramian::detail
