// The middle of the sandwich is a Gram matrix like any other: of the rows weighted by their squared
// residuals, or of the clusters' scores. So an Accumulator sums it, and keeps its promise for it.
// Residuals are taken over sigma, which keeps these sums at the scale of the fit's own.
#pragma once

#include "gramian/robust.hpp"
#include "inference/basis.hpp"
#include "rows/batch.hpp"

namespace gramian::detail {

inline bool clustered(Robust kind) { return kind == Robust::one_way || kind == Robust::two_way; }

/// `x` holds the batch's features.
RobustState sum_robust(Robust kind, const Basis& basis, const Batch& batch, const Columns& x,
                       const Clusters& clusters, const Execution& execution);

/// Throws std::invalid_argument, and changes nothing, if they do not belong together.
void merge_robust(RobustState& total, const RobustState& part);

}  // namespace gramian::detail
