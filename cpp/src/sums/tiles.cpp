#include "sums/tiles.hpp"

#include <algorithm>

namespace gramian::detail {
namespace {

/// Above this many columns the dot tiles' sums outgrow the first-level cache. Panels then win if
/// the input goes straight into them, and above the second figure even if it does not.
Index direct_panel_columns(const Batch& batch) {
  if (layout_of(*batch.dense[0].view) == Layout::columns)
    return kernels().lanes == max_lanes ? 49 : 56;  // It must be transposed.
  return kernels().lanes == max_lanes ? 41 : 44;
}
constexpr Index panel_columns = 112;
/// Above this many, the dot tiles' sums alone fill that cache, so short blocks gain nothing.
constexpr Index short_block_columns = 44;
/// Above this many columns the sums leave the second-level cache too, and blocks must be long.
constexpr Index long_block_columns = 600;
/// Winograd's tiles take longer to start and end, so their blocks are long from this many on.
constexpr Index long_balanced_columns = 56;
/// Values in a block that leaves room in the first-level cache for the input and some sums.
constexpr Index cached_values = 3328;
/// Shorter blocks spend too long on their sums, however well they fit.
constexpr Index least_rows = 64;

/// A pass for one residual does little but read, so its blocks stay in the nearest cache.
constexpr Index residual_rows = 32;

Form form_for(const Batch& batch, Index first, Index size) {
  const bool direct = PanelBlock::suits(batch) && size > direct_panel_columns(batch);
  if (first > 0) return direct && size == first + 1 ? Form::panels : Form::columns;
  if (!direct && size <= panel_columns) return Form::columns;
  return by_winograd(size) ? Form::balanced_panels : Form::panels;
}

Index rows_for(Form form, Index first, Index size) {
  if (first > 0 && form == Form::panels) return residual_rows;
  if (size > (form == Form::balanced_panels ? long_balanced_columns : long_block_columns))
    return block_rows;
  if (form == Form::balanced_panels) return 2 * least_rows;
  if (size > (form == Form::columns ? short_block_columns : panel_columns)) return 2 * least_rows;
  return std::clamp(cached_values / size / least_rows * least_rows, least_rows, block_rows);
}

}  // namespace

Tiling::Tiling(const Batch& batch, Index first, Index size)
    : form(form_for(batch, first, size)), rows(rows_for(form, first, size)) {}

Tiles::Tiles(Form form, Index first, Index last)
    : form_(form),
      patch_{first, last, 0, last, first},
      stride_(round_up(last, 2 * max_lanes) + max_lanes),
      sums_(form == Form::columns ? entries() * kernels().lanes : stride_ * (last - first)) {
  if (form == Form::columns) std::fill_n(sums_.data(), entries() * kernels().lanes, 0.0);
  for (Index i = first; form != Form::columns && i < last; ++i) {
    std::fill_n(row(i), round_up(i + 1, max_lanes), 0.0);
  }
}

void Tiles::add(PanelBlock& block) const {
  const Kernels& kernel = kernels();
  if (form_ == Form::columns) {
    kernel.dot_tiles(block.column(0), block.rows(), patch_.first, patch_.last, sums_.data(),
                     block.ahead());
  } else {
    const auto tiles = form_ == Form::panels ? kernel.panel_tiles : kernel.winograd_tiles;
    tiles(block.panels(), block.rows(), patch_, sums_.data(), stride_, block.ahead());
  }
}

void Tiles::drain(Span total) const {
  if (form_ == Form::columns) return kernels().drain_lanes(sums_.data(), entries(), total);
  for (Index i = patch_.first; i < patch_.last; ++i) {
    kernels().drain(row(i), i + 1, total);
    total = {total.high + i + 1, total.low + i + 1};
  }
}

}  // namespace gramian::detail
