// Sums in double between two drains into double-double, and the choice of tiles that makes them.
#pragma once

#include "linalg/gram.hpp"
#include "rows/panel_block.hpp"

namespace gramian::detail {

class Tiles {
 public:
  /// For Gram rows [first, size) of this batch.
  Tiles(const Batch& batch, Index first, Index size);

  [[nodiscard]] Patch whole() const { return {first_, size_, 0, size_}; }
  [[nodiscard]] Index entries() const { return row_start(size_) - row_start(first_); }
  /// Whether blocks must be in panels. Only then can a patch be less than the whole.
  [[nodiscard]] bool panels() const { return panels_; }
  /// Their rounding errors over those of plain products, on data whose roundings lean one way.
  [[nodiscard]] double error() const { return winograd() ? 2 : 1; }
  /// The best number of rows for a block.
  [[nodiscard]] Index rows() const;

  /// Must come before the first `add` to a patch.
  void clear(Patch patch) const;
  void add(const PanelBlock& block, Patch patch, Lookahead& ahead) const;
  /// Moves a patch to the packed rows of `total`, which start at this object's first.
  void drain(Patch patch, DDVector& total) const;

 private:
  [[nodiscard]] bool winograd() const { return panels_ && by_winograd(size_); }

  Index first_;
  Index size_;
  bool panels_;
  Index stride_;
  Buffer sums_;
};

}  // namespace gramian::detail
