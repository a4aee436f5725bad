// Summing small groups, one in each lane of a vector.
#pragma once

#include <utility>
#include <vector>

#include "many/grouped_rows.hpp"
#include "many/moments.hpp"
#include "rows/pass.hpp"
#include "rows/selection.hpp"

namespace gramian::detail {

/// One thread's work space. `Lanes` says what becomes of the moments: start(moments, groups, count)
/// sets them before the rows of up to a vector of groups are added, and finish(...) takes them.
template <class Lanes>
class SmallGroups {
 public:
  SmallGroups(const GroupedRows& all, Lanes lanes)
      : all_(all),
        chosen_(all.x, all.y, all.options.weights),
        summer_(all.shape()),
        moments_(moment::vectors(all.shape())),
        lanes_(std::move(lanes)) {}

  void sum(const Index* groups, Index count) {
    const Grouping& grouping = all_.grouping;
    rows_.clear();
    for (Index k = 0; k < count; ++k) {
      rows_.insert(rows_.end(), grouping.rows(groups[k]), grouping.rows(groups[k] + 1));
    }
    chosen_.choose(rows_.data(), static_cast<Index>(rows_.size()));
    try {
      sum_chosen(groups, count);
    } catch (const BadValue& error) {
      throw among_all(error, rows_.data());
    }
  }

 private:
  void sum_chosen(const Index* groups, Index count) {
    const Batch batch(chosen_.x(), &chosen_.y(), chosen_.weights(), all_.options.missing);
    RowReader reader(batch);
    Ranges ranges;
    Index row = 0;
    for (Index first = 0; first < count; first += kernels().lanes) {
      const Index lanes = std::min(kernels().lanes, count - first);
      ranges.resize(lanes);
      for (Index lane = 0; lane < lanes; ++lane) {
        ranges[lane] = {row, row + all_.grouping.size(groups[first + lane])};
        row = ranges[lane].last;
      }
      lanes_.start(moments_, groups + first, lanes);
      summer_.add(moments_[0], reader, ranges);
      lanes_.finish(moments_, groups + first, lanes);
    }
  }

  const GroupedRows& all_;
  std::vector<Index> rows_;
  Selection chosen_;
  LaneSummer summer_;
  LaneArrays moments_;
  Lanes lanes_;
};

/// Sums the small groups that have at least `least_rows`. make() gives each thread its `Lanes`.
template <class Make>
void sum_small_groups(const GroupedRows& all, Index least_rows, Make make) {
  // Cells that a task copies: enough to hide its start, few enough to stay in cache.
  constexpr Index task_cells = 1 << 15;
  const Index size = all.x.cols() + all.y.cols();
  const std::vector<Index> groups = all.small_groups(least_rows);
  const auto count = static_cast<Index>(groups.size());
  std::vector<Index> cuts{0};
  Index cells = 0;
  double cycles = 0;
  for (Index k = 1; k <= count; ++k) {
    cells += (all.grouping.size(groups[k - 1]) + all.x.cols() + 1) * size;
    if (k < count && (cells < task_cells || k % max_lanes != 0)) continue;
    cuts.push_back(k);
    cycles += static_cast<double>(std::exchange(cells, 0) * (all.x.cols() + 31)) / 2;
  }
  for_segments(
      {count, 1, static_cast<Index>(cuts.size()) - 1, cycles}, all.options.execution,
      [&] { return SmallGroups(all, make()); },
      [&](auto& task, Index k) { task.sum(&groups[cuts[k]], cuts[k + 1] - cuts[k]); });
}

}  // namespace gramian::detail
