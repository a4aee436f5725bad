// An elastic net that uses more features than there are rows, solved in terms of the rows.
#pragma once

#include <optional>

#include "gramian/solve.hpp"
#include "solve/working_set.hpp"

namespace gramian::detail {

/// One target's solution, for `alpha` and `l1` above 0, from the signs of `guess`, which may be
/// zeros. It gives nothing where the rows' equations are ill-conditioned or their signs do not
/// settle, or where a feature is tied with the threshold.
std::optional<Solution> solve_dual_net(const WideRows& data, Index target, const WorkingSet& guess,
                                       const SolveOptions& options);

}  // namespace gramian::detail
