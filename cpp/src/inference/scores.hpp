// Each cluster's sums of weight * residual * [1, x], and the sum of their outer products.
#pragma once

#include "gramian/robust.hpp"
#include "inference/second_pass.hpp"

namespace gramian::detail {

/// No cells yet, laid out for this batch, and compensated if the design's condition calls for it.
Scores empty_scores(const Basis& basis, const Batch& batch);

bool consistent(const Scores& scores);

/// Adds a block whose residuals have been replaced by each row's factor. A row that is alone in its
/// cell goes to its two clusters apart, each paired with `no_cluster`.
void add_block(Scores& scores, const Basis& basis, const SecondPass& pass, const Block& block,
               Index first, const Clusters& clusters);

/// Throws std::invalid_argument, and changes nothing, if they are laid out differently.
void merge_scores(Scores& total, const Scores& part);

/// The clusters of one way, 0 or 1, or with 2 the cells that have both labels.
Scores clusters_of(const Scores& cells, int way);

/// One target's sum of outer products, as a Gram matrix of [1, X] with a shift.
State outer_products(const Scores& scores, const Basis& basis, Index target,
                     const Execution& execution);

/// The Gram matrix of [1, X], as an accumulator whose target is 0.
Accumulator products_of(const Columns& x, const AddOptions& options);

}  // namespace gramian::detail
