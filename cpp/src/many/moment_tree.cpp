#include "many/moment_tree.hpp"

#include <algorithm>
#include <array>

#include "many/forgetting.hpp"
#include "rows/pass.hpp"

namespace gramian::detail {
namespace {

Index last_row(Index level, Index node) {
  return (node + 1) * (MomentTree::tile_rows << level) - 1;
}

}  // namespace

MomentTree::MomentTree(const Batch& batch, const Forgetting* forgetting, const Execution& execution)
    : forgetting_(forgetting), length_(moment::vectors(shape_of(batch))) {
  const Index lanes = kernels().lanes;
  struct Scratch {
    RowReader reader;
    LaneSummer summer;
    LaneArrays moments;
  };
  for (Index level = 0, count = batch.rows / tile_rows; count > 0; ++level, count /= 2) {
    levels_.emplace_back(count * length_);
    const auto sum = [&](Scratch& scratch, Index task) {
      const LaneArrays& moments = scratch.moments;
      const Index first = task * lanes;
      const Index used = std::min(lanes, count - first);
      moments.clear(0);
      if (level == 0) {
        Ranges tiles;
        for (Index k = first; k < first + used; ++k)
          tiles.push_back({k * tile_rows, (k + 1) * tile_rows});
        scratch.summer.add(moments[0], scratch.reader, tiles, forgetting, tiles);
      } else {
        moments.clear(1);
        for (Index k = 0; k < 2 * used; ++k) {
          moments.copy(node(level - 1, 2 * first + k), moments.lane(k / 2, k % 2));
        }
        if (forgetting != nullptr) {
          scratch.summer.scale(moments, moments[0], used, [&](Index k) {
            return forgetting->kept(last_row(level - 1, 2 * (first + k)),
                                    last_row(level, first + k));
          });
        }
        scratch.summer.merge(moments[0], moments[0], moments[1]);
      }
      for (Index k = 0; k < used; ++k) moments.copy(moments.lane(k), node(level, first + k));
    };
    const auto cycles = static_cast<double>(count * length_ * (level == 0 ? tile_rows : 4));
    for_segments(
        {count, lanes, (count + lanes - 1) / lanes, cycles}, execution,
        [&] {
          return Scratch{RowReader(batch), LaneSummer(shape_of(batch)), LaneArrays(length_, 2)};
        },
        sum);
  }
}

Range MomentTree::whole_tiles(Range range) {
  const Range tiles{round_up(range.first, tile_rows), range.last / tile_rows * tile_rows};
  return tiles.size() > 0 ? tiles : Range{range.last, range.last};
}

void MomentTree::add(double* moments, const Ranges& ranges, RowReader& reader, LaneSummer& summer,
                     const LaneArrays& spare) const {
  Ranges before;
  Ranges after;
  Ranges nodes;
  for (const Range& range : ranges) {
    const Range tiles = whole_tiles(range);
    before.push_back({range.first, tiles.first});
    after.push_back({tiles.last, range.last});
    nodes.push_back({tiles.first / tile_rows, tiles.last / tile_rows});
  }
  summer.add(moments, reader, before, forgetting_, ranges);
  summer.add(moments, reader, after, forgetting_, ranges);
  std::array<double, max_lanes> kept{};
  // Each level supplies the odd nodes at a range's two ends, and leaves pairs to the next.
  for (Index level = 0; level < static_cast<Index>(levels_.size()); ++level) {
    for (const bool front : {true, false}) {
      bool any = false;
      for (std::size_t lane = 0; lane < nodes.size(); ++lane) {
        Range& rest = nodes[lane];
        if (rest.size() == 0 || (front ? rest.first : rest.last) % 2 == 0) continue;
        if (!std::exchange(any, true)) spare.clear();
        const Index k = front ? rest.first++ : --rest.last;
        spare.copy(node(level, k), spare.lane(static_cast<Index>(lane)));
        if (forgetting_ != nullptr)
          kept[lane] = forgetting_->kept(last_row(level, k), ranges[lane].last - 1);
      }
      if (!any) continue;
      if (forgetting_ != nullptr)
        summer.scale(spare, spare[0], max_lanes, [&](Index lane) { return kept[lane]; });
      summer.merge(moments, moments, spare[0]);
    }
    for (Range& rest : nodes) rest = {rest.first / 2, rest.last / 2};
  }
}

}  // namespace gramian::detail
