// One regression for each subset of an accumulator's features, without the rows.
#pragma once

#include <cstdint>
#include <vector>

#include "gramian/accumulator.hpp"
#include "gramian/fits.hpp"

namespace gramian {

/// The number of subsets of at most `most` features. Throws if their fits would not fit in memory.
Index count_subsets(const Accumulator& sums, Index most);

/// Fits these subsets: the empty one first, then by size, and within a size in dictionary order.
/// `included[i * features + j]` becomes 1 if subset i has feature j. A feature that it lacks gets a
/// coefficient of 0 and an error of NaN.
void fit_subsets(const Accumulator& sums, Index most, const FitOutput& out, std::uint8_t* included,
                 const FitOptions& options = {}, const Execution& execution = {});

struct SubsetFits : Fits {
  using Fits::Fits;
  std::vector<std::uint8_t> included;
};

/// The same, returned.
SubsetFits fit_subsets(const Accumulator& sums, Index most, const FitOptions& options = {},
                       const Execution& execution = {});

}  // namespace gramian
