// The layout of clusters' scores, and summing them in a table where their keys lie close together.
#pragma once

#include <algorithm>

#include "inference/second_pass.hpp"
#include "rows/pass.hpp"

namespace gramian::detail {

inline Index count_of(const std::vector<Index>& columns) {
  return static_cast<Index>(columns.size());
}
inline Index parts_of(const Scores& scores) { return scores.compensated ? 2 : 1; }
inline Index entry_width(const Scores& scores) { return scores.targets * parts_of(scores); }
inline Index cell_width(const Scores& scores) {
  return entry_width(scores) * count_of(scores.dense_columns);
}

inline void add_to(double* pair, DD value) {
  const DD sum = DD{pair[0], pair[1]} + value;
  pair[0] = sum.high;
  pair[1] = sum.low;
}

inline void add_row(double* to, const double* from, Index width, bool compensated) {
  if (compensated) {
    for (Index k = 0; k < width; k += 2) add_to(to + k, {from[k], from[k + 1]});
  } else {
    for (Index k = 0; k < width; ++k) to[k] += from[k];
  }
}

inline Scores without_cells(const Scores& scores) {
  return {scores.targets, scores.dense_columns, scores.sparse_columns, scores.compensated, {}, {}};
}

/// Sums whose cells have no keys yet: cell c is cluster `least + c`, if any row has that.
struct ScoreTable {
  std::int64_t least = 0;
  std::vector<std::uint8_t> present = {};
  RobustState sums = {};
};

/// Writes the cell of each row of a block, and lists the rows that count. Returns their number.
Index find_cells(ScoreTable& table, const Block& block, const std::int64_t* keys, Index first,
                 std::int32_t* cells, Index* rows);

/// Dense scores in plain arithmetic are sums by level, with the residuals as weights.
void add_by_level(ScoreTable& table, const SecondPass& pass, const Block& block,
                  const std::int32_t* cells, const Index* rows, Index count);

/// The least and the greatest key of some rows, but for `no_cluster`.
struct KeyRange {
  void add(KeyRange other) {
    least = std::min(least, other.least), most = std::max(most, other.most);
  }
  /// In double, which cannot overflow.
  [[nodiscard]] double size() const {
    return most < least ? 1
                        : 1 + static_cast<double>(static_cast<std::uint64_t>(most) -
                                                  static_cast<std::uint64_t>(least));
  }

  std::int64_t least = std::numeric_limits<std::int64_t>::max();
  std::int64_t most = no_cluster;
};

/// Where keys lie close enough to index a table, the range of each segment's. Segments are joined
/// until their tables are small beside the rows.
std::vector<KeyRange> table_ranges(const std::int64_t* keys, Segments& segments,
                                   const Execution& execution);

/// The sum of the tables, with keys for the cells that have rows.
RobustState joined(std::vector<ScoreTable>& tables, const std::vector<KeyRange>& ranges);

}  // namespace gramian::detail
