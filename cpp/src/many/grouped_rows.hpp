// Summing groups with the same passes as any batch, a cache-sized piece of a group at a time.
#pragma once

#include <algorithm>
#include <vector>

#include "gramian/accumulator.hpp"
#include "gramian/errors.hpp"
#include "kernels/kernels.hpp"
#include "many/grouping.hpp"

namespace gramian::detail {

/// Beyond these, the faster products of a pass outweigh its slower start and solve.
inline constexpr Index most_lane_rows = 1024;
inline constexpr Index most_lane_columns = 128;
/// Targets count only up to a few for each feature: beside fewer features, no pass is faster.
inline bool suits_lanes(MomentShape shape) {
  return 1 + std::min(shape.size, 5 * shape.features + 1) <= most_lane_columns;
}

/// Rows with their labels, checked and sorted. It borrows its arguments.
class GroupedRows {
 public:
  GroupedRows(const Columns& x, const Columns& y, const View& labels, Index groups,
              const AddOptions& options);

  /// The sums of each of these groups. One whose squares overflow throws, unless there are
  /// `overflows` to mark it in.
  std::vector<Accumulator> sums(const std::vector<Index>& groups,
                                std::vector<bool>* overflows = nullptr) const;

  /// The groups to sum in lanes, if they have `least_rows`: smallest first, so that lanes finish
  /// together.
  [[nodiscard]] std::vector<Index> small_groups(Index least_rows) const;
  /// The others, in waves whose sums fit in memory together.
  [[nodiscard]] std::vector<std::vector<Index>> large_groups() const;

  [[nodiscard]] MomentShape shape() const { return {x.cols(), x.cols() + y.cols()}; }

  const Columns& x;
  const Columns& y;
  const AddOptions& options;
  Grouping grouping;
};

/// An error about the rows that were chosen by `rows`, in terms of those they were chosen from.
inline BadValue among_all(const BadValue& error, const Index* rows) {
  return {error.fault, error.operand, error.row < 0 ? -1 : rows[error.row], error.column};
}

}  // namespace gramian::detail
