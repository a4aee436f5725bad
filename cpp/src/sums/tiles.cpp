#include "sums/tiles.hpp"

#include <algorithm>

namespace gramian::detail {
namespace {

/// Above this many columns the dot tiles' sums outgrow the first-level cache. Panels then win if
/// the input goes straight into them, and above the second figure even if it does not.
Index direct_panel_columns() { return kernels().lanes == max_lanes ? 37 : 44; }
constexpr Index panel_columns = 112;
/// Above this many, the dot tiles' sums alone fill that cache, so short blocks gain nothing.
constexpr Index short_block_columns = 44;
/// Above this many columns the sums leave the second-level cache too, and blocks must be long.
constexpr Index long_block_columns = 600;
/// Values in a block that leaves room in the first-level cache for the input and some sums.
constexpr Index cached_values = 3072;
/// Shorter blocks spend too long on their sums, however well they fit.
constexpr Index least_rows = 64;

}  // namespace

Tiles::Tiles(const Batch& batch, Index first, Index size)
    : first_(first),
      size_(size),
      panels_(first == 0 &&
              size > (PanelBlock::suits(batch) ? direct_panel_columns() : panel_columns)),
      stride_(round_up(size, 2 * max_lanes) + max_lanes),
      sums_(panels_ ? stride_ * round_up(size, max_lanes) : entries() * kernels().lanes) {}

Index Tiles::rows() const {
  if (size_ > long_block_columns || winograd()) return block_rows;
  if (size_ > panel_columns || (size_ > short_block_columns && !panels_)) return 2 * least_rows;
  return std::clamp(cached_values / size_ / least_rows * least_rows, least_rows, block_rows);
}

void Tiles::clear(Patch patch) const {
  if (!panels_) std::fill_n(sums_.data(), entries() * kernels().lanes, 0.0);
  for (Index i = std::max(patch.first, patch.from); panels_ && i < patch.last; ++i) {
    double* row = sums_.data() + i * stride_;
    std::fill(row + patch.from, row + round_up(std::min(patch.to, i + 1), max_lanes), 0.0);
  }
}

void Tiles::add(const PanelBlock& block, Patch patch, Lookahead& ahead) const {
  if (panels_) {
    const auto tiles = winograd() ? kernels().winograd_tiles : kernels().panel_tiles;
    tiles(block.panels(), block.rows(), patch, sums_.data(), stride_, ahead);
  } else {
    kernels().dot_tiles(block.column(0), block.rows(), first_, size_, sums_.data(), ahead);
  }
}

void Tiles::drain(Patch patch, DDVector& total) const {
  if (!panels_) return kernels().drain_lanes(sums_.data(), entries(), total.to());
  for (Index i = std::max(patch.first, patch.from); i < patch.last; ++i) {
    kernels().drain(sums_.data() + i * stride_ + patch.from, std::min(patch.to, i + 1) - patch.from,
                    total.to(row_start(i) + patch.from));
  }
}

}  // namespace gramian::detail
