// Sums in double between two drains into double-double, and the choice of tiles that makes them.
#pragma once

#include "linalg/gram.hpp"
#include "rows/panel_block.hpp"

namespace gramian::detail {

/// The tiles for Gram rows [first, size) of a batch, and the blocks that suit them.
struct Tiling {
  Tiling(const Batch& batch, Index first, Index size);

  /// The sums' rounding errors over those of plain products, on data whose roundings lean one way.
  [[nodiscard]] double error() const { return form == Form::balanced_panels ? 2 : 1; }

  Form form;
  Index rows;  ///< Of a block.
};

class Tiles {
 public:
  /// For Gram rows [first, last), from blocks of this form.
  Tiles(Form form, Index first, Index last);

  [[nodiscard]] Index first() const { return patch_.first; }
  [[nodiscard]] Index entries() const { return row_start(patch_.last) - row_start(patch_.first); }

  void add(PanelBlock& block) const;
  /// Moves the sums to the packed rows of `total`, which start at this object's first.
  void drain(Span total) const;

 private:
  [[nodiscard]] double* row(Index i) const { return sums_.data() + (i - patch_.first) * stride_; }

  Form form_;
  Patch patch_;
  Index stride_;
  Buffer sums_;
};

}  // namespace gramian::detail
