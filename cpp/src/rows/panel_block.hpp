// A block whose rows end up in panels. Floating-point X goes there in one step; everything else,
// and every decision about a row, goes by way of a Block's columns.
#pragma once

#include <algorithm>
#include <vector>

#include "rows/block.hpp"

namespace gramian::detail {

/// Whether panels of this many columns are balanced, and summed by Winograd's identity.
inline bool by_winograd(Index cols) { return cols >= kernels().winograd_columns; }

/// How a block is laid out for the tiles: the dot tiles, the panel tiles or Winograd's.
enum class Form : std::uint8_t { columns, panels, balanced_panels };

class PanelBlock : public Block {
 public:
  /// The arguments are a Block's.
  PanelBlock(const Batch& batch, Index spare_cols);

  /// Whether the batch's X has a type and a layout that `read_directly` can take.
  static bool suits(const Batch& batch);

  /// Like `read` with Scale::roots, except that X's columns are only in the panels, and in the
  /// place of its last stands the sum of them all times `coef`. `shift` and `coef` have an entry
  /// for each column up to a whole panel; `coef` is 0 outside X, or null. Returns false, having
  /// done nothing, for rows that cannot be read this way.
  bool read_directly(Index first, Index rows, const double* shift, const double* coef);

  /// After either kind of read, gives the block this form.
  void arrange(Form form);

  /// Makes the next block's bits independent of the blocks that were read before it.
  void restart() { std::fill(factors_.begin(), factors_.end(), 1.0); }

  [[nodiscard]] double* panels() const { return direct_ ? panels_.data() : column(0); }

 private:
  [[nodiscard]] double& cell(Index row, Index j) const;
  void read_rows(Index first, Index rows, const PanelJob& job);
  void screen_panels();

  Index cols_;
  Index features_;
  const View* by_rows_ = nullptr;
  std::vector<const char*> by_columns_;
  std::vector<double> no_coef_;
  /// Powers of two by which a direct read multiplies the columns: those that balanced the last
  /// block.
  std::vector<double> factors_;
  Buffer panels_;
  bool direct_ = false;
  bool just_read_ = false;
};

}  // namespace gramian::detail
