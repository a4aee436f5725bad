// Ridge and least norm for more columns than rows, from the rows' Gram matrix XX'; and the lasso,
// from the sums of the few columns that it uses.
//
// The functions are those of solve.hpp and path.hpp, with the same rank rule and accuracy. They
// throw std::invalid_argument for `l1` or `positive`, which need an Accumulator; but `solve`
// takes an `l1` above 0, with or without `positive`.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "gramian/path.hpp"

namespace gramian {
namespace detail {
class WideRows;
}

/// Rows and their products with each other. Memory follows rows^2 + columns, and `max_features`
/// does not apply. Solving reads x again, so like a view it borrows: x's values must outlive it,
/// unchanged.
class Wide {
 public:
  /// Throws as `Accumulator::add` does. The options of a solve must have the same `fit_intercept`.
  /// Without `products`, XX' waits until a solve needs it, which then reads x once more.
  Wide(const Columns& x, const Columns& y, const AddOptions& options = {},
       bool fit_intercept = true, bool products = true);

  [[nodiscard]] Index features() const;
  [[nodiscard]] Index targets() const;
  [[nodiscard]] std::int64_t rows() const;  ///< Neither dropped nor of weight 0.
  [[nodiscard]] std::int64_t dropped() const;
  [[nodiscard]] double weight() const;
  [[nodiscard]] const detail::WideRows& data() const { return *data_; }

 private:
  std::shared_ptr<const detail::WideRows> data_;
};

/// The solution's `condition` is that of the rows, centred and scaled; with `l1`, as in solve.hpp.
Solution solve(const Wide& rows, const SolveOptions& options = {});

std::vector<double> default_alphas(const Wide& rows, Index count, const SolveOptions& options = {});

std::vector<double> coefficient_path(const Wide& rows, const Grid& grid,
                                     const SolveOptions& options = {});

/// Each row of x is a block.
std::vector<double> cross_validate(const Wide& rows, const std::vector<Fold>& folds,
                                   const Grid& grid, const SolveOptions& options = {},
                                   bool per_target = false);

}  // namespace gramian
