// The moments of any long range of rows, from a few stored ones.
#pragma once

#include <vector>

#include "many/moments.hpp"

namespace gramian::detail {

/// The moments of each tile of rows, of each pair of tiles, of each pair of pairs, and so on.
/// Merging in pairs also keeps the rounding of a million rows as small as that of a few hundred.
class MomentTree {
 public:
  /// Longer tiles take less memory, and leave more rows to sum at the ends of a range.
  static constexpr Index tile_rows = 128;

  /// Holds nothing, which serves for ranges that hold no whole tile.
  explicit MomentTree(const Forgetting* forgetting) : forgetting_(forgetting) {}
  /// `forgetting` is null if weights do not change with age.
  MomentTree(const Batch& batch, const Forgetting* forgetting, const Execution& execution);

  /// The rows of `range` that lie in whole tiles.
  static Range whole_tiles(Range range);

  /// Adds each range to its lane of `moments`. `spare` is room for moments.
  void add(double* moments, const Ranges& ranges, RowReader& reader, LaneSummer& summer,
           const LaneArrays& spare) const;

 private:
  [[nodiscard]] Lane node(Index level, Index k) const {
    return {levels_[level].data() + k * length_, 1};
  }

  const Forgetting* forgetting_;
  Index length_ = 0;
  std::vector<Buffer> levels_;
};

}  // namespace gramian::detail
