// Each cluster's score, the sum of w e [1, x] over its rows, and the sum of their outer products.
#pragma once

#include "inference/second_pass.hpp"

namespace gramian::detail {

/// A row that is alone in its cell goes to its two clusters apart, each paired with `no_cluster`.
RobustState sum_cluster_scores(const Equations& fit, const Batch& batch, const Columns& x,
                               const Clusters& clusters, const Execution& execution);

void merge_each(std::vector<Accumulator>& total, const std::vector<Accumulator>& part);

bool consistent(const Scores& scores);

/// Throws std::invalid_argument, and changes nothing, if they do not belong together.
void merge_robust(RobustState& total, const RobustState& part, const Relabelling& labels = {});

/// The clusters of one way, 0 or 1, or with 2 the cells that have both labels.
Scores clusters_of(const Scores& cells, int way);

/// One target's sum of outer products, as a Gram matrix of [1, X] with a shift.
State outer_products(const Scores& scores, const State& sums, Index target,
                     const Execution& execution);

/// The Gram matrix of [1, X], as an accumulator whose target is 0.
Accumulator products_of(const Columns& x, const AddOptions& options);

}  // namespace gramian::detail
