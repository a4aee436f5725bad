// Judging plain sums, and mending those that are not good enough.
//
// Rounding puts an error of about u sqrt(G_ii G_jj) in entry (i, j). That is harmless if it is
// small against G in every direction, which holds when G, scaled to a unit diagonal, has no small
// eigenvalue. It then stays harmless whatever rows are added later. Where a few columns are nearly
// explained by the others, the same holds for the matrix with their residuals in their place.
#pragma once

#include <optional>
#include <vector>

#include "plain_pass.hpp"

namespace gramian::detail {

/// Whether `sums`, once restored from `residuals`, keep the accuracy promise.
bool keeps_promise(const PlainSums& sums, const std::vector<Residual>& residuals, Index targets,
                   const Execution& execution);

/// The residuals that would make sums like these good enough; nothing if compensating every
/// product is the better way. None are needed where the list is empty. `sampled` sums are only a
/// guide to their batch, and look somewhat weaker.
std::optional<std::vector<Residual>> find_residuals(const State& sums, Index targets, bool sampled,
                                                    const Execution& execution);

/// The sums, with each weak column's products worked out from its residual's.
State restore(PlainSums sums, const std::vector<Residual>& residuals);

}  // namespace gramian::detail
