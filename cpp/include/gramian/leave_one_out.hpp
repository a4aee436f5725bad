// Leave-one-out cross-validation of ridge penalties, in closed form.
#pragma once

#include <vector>

#include "gramian/wide.hpp"

namespace gramian {

/// The squared errors of predicting each row from a fit to all others.
struct LeftOut {
  /// Alphas x rows of x, averaged over the targets; or with `per_target`, alphas x targets x rows.
  /// NaN for a row that is absent, or the only one.
  std::vector<double> by_row;
  /// Alphas x targets, averaged over the rows by their weights.
  std::vector<double> by_target;
};

/// `sums` are those of x and y under `rows`. `alphas` stand in for the options' penalty. Throws
/// std::invalid_argument for `l1` or `positive`, which have no closed form.
LeftOut leave_one_out(const Accumulator& sums, const Columns& x, const Columns& y,
                      const std::vector<double>& alphas, const SolveOptions& options = {},
                      const AddOptions& rows = {}, bool per_target = false);

LeftOut leave_one_out(const Wide& rows, const std::vector<double>& alphas,
                      const SolveOptions& options = {}, bool per_target = false);

}  // namespace gramian
