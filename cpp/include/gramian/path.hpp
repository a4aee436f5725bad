// Many penalties from the same sums, and the choice among them by cross-validation.
//
// A grid stands in for the options' penalties; their other fields apply as in `solve`.
#pragma once

#include <vector>

#include "gramian/accumulator.hpp"
#include "gramian/solve.hpp"

namespace gramian {

/// Every pair of an alpha and an l1, in any order. Pair (a, l) is point `a * l1s.size() + l`.
struct Grid {
  std::vector<double> alphas = {0};
  std::vector<double> l1s = {0};
};

/// `count` ridge penalties, falling in equal ratios from one that leaves almost nothing of the
/// coefficients to one that barely changes them. The last is 0 if that fit is unique.
std::vector<double> default_alphas(const Accumulator& sums, Index count,
                                   const SolveOptions& options = {});

/// The same for the lasso, from the least penalty at which every coefficient is 0.
std::vector<double> default_l1s(const Accumulator& sums, Index count,
                                const SolveOptions& options = {});

/// The coefficients at each point of the grid, as points x targets x features.
std::vector<double> coefficient_path(const Accumulator& sums, const Grid& grid,
                                     const SolveOptions& options = {});

/// The blocks to fit, and those to predict. A block that is listed twice counts twice.
struct Fold {
  std::vector<Index> train;
  std::vector<Index> test;
};

/// The weighted mean squared error of each fold's predictions, averaged over the targets, as
/// points x folds. It is NaN for a fold that has no rows to fit or none to predict. Blocks are only
/// ever merged, never subtracted, so an outlier in one cannot spoil a fit to the others. With
/// `per_target` the errors are not averaged, and come as points x targets x folds.
std::vector<double> cross_validate(const std::vector<Accumulator>& blocks,
                                   const std::vector<Fold>& folds, const Grid& grid,
                                   const SolveOptions& options = {}, bool per_target = false);

}  // namespace gramian
