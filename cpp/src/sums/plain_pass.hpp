// The Gram matrix of a batch's dense columns at the hardware's speed: products and short sums in
// double, long sums in double-double.
#pragma once

#include <vector>

#include "linalg/gram.hpp"
#include "rows/batch.hpp"
#include "sums/plain_reader.hpp"

namespace gramian::detail {

/// Sums of the shifted columns, and of the residuals as further columns after them.
struct PlainSums {
  State state;
  DDVector residual_rows;  ///< The packed rows that follow the state's.
  double error = 1;        ///< Their rounding errors, over those of plain products.

  [[nodiscard]] DD at(Index i, Index j) const {
    const Index k = packed(i, j);
    const auto own = static_cast<Index>(state.high.size());
    return k < own ? DD{state.high[k], state.low[k]} : residual_rows[k - own];
  }
};

/// A shift near the means, from a few rows spread over the batch.
std::vector<double> sample_shift(const Batch& batch);

/// The sums of about `rows` rows spread over the batch.
PlainSums sum_sample(const Batch& batch, const std::vector<double>& shift, Index rows,
                     const Execution& execution);

/// Where a residual takes its column's place (see `added_columns`), that column's sums mean nothing
/// until they are restored or summed again.
PlainSums sum_plainly(const Batch& batch, const std::vector<double>& shift,
                      const std::vector<Residual>& residuals, const Execution& execution);

/// `residual_rows` alone, in time linear in the columns.
DDVector sum_residuals(const Batch& batch, const std::vector<double>& shift,
                       const std::vector<Residual>& residuals, const Execution& execution);

/// Sums the last column's row of `sums` again, likewise.
void sum_last_column(const Batch& batch, State& sums, const Execution& execution);

}  // namespace gramian::detail
