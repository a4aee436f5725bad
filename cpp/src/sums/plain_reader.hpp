// Reading blocks of the shifted, weighted columns, with residuals as further columns.
#pragma once

#include <cstdint>
#include <vector>

#include "rows/panel_block.hpp"

namespace gramian::detail {

/// What is left of a column once the columns before it have explained what they can: the sum of
/// coef[k] times the shifted column index[k]. The last of them is the column itself, times 1.
struct Residual {
  std::vector<std::int32_t> index;
  std::vector<double> coef;
  /// Its terms cancel so far that it must be formed in compensated arithmetic.
  bool compensated = false;

  [[nodiscard]] Index column() const { return index.back(); }
};

/// The columns that residuals add to a block. The last column's lone residual takes its place.
inline Index added_columns(const Batch& batch, const std::vector<Residual>& residuals) {
  const auto count = static_cast<Index>(residuals.size());
  return count == 1 && batch.targets > 0 && residuals[0].column() == batch.dense_cols() - 1 ? 0
                                                                                            : count;
}

class PlainReader {
 public:
  /// Borrows `batch` and `residuals`. Each read ends with the block in this form.
  PlainReader(const Batch& batch, std::vector<double> shift, const std::vector<Residual>& residuals,
              Form form);

  void read(Index first, Index rows);

  PanelBlock& block() { return block_; }

 private:
  void unshift(Combination& terms) const;
  void split(const Residual& residual, Index features);

  Index first_residual_;  ///< Its column in the block.
  PanelBlock block_;
  std::vector<double> shift_;
  std::vector<Combination> residuals_;
  Form form_;
  bool compensated_ = false;
  /// A lone residual in two parts, for rows that go straight to panels: its coefficients on X, and
  /// the rest of it, in which X's last column stands for the first part.
  std::vector<double> on_x_;
  Residual rest_;
};

}  // namespace gramian::detail
