// Summing groups with the same passes as any batch, a cache-sized piece of a group at a time.
#pragma once

#include <vector>

#include "gramian/accumulator.hpp"
#include "gramian/errors.hpp"
#include "many/grouping.hpp"

namespace gramian::detail {

/// Rows with their labels, checked and sorted. It borrows its arguments.
class GroupedRows {
 public:
  GroupedRows(const Columns& x, const Columns& y, const View& labels, Index groups,
              const AddOptions& options);

  /// The sums of each of these groups. One whose squares overflow throws, unless there are
  /// `overflows` to mark it in.
  std::vector<Accumulator> sums(const std::vector<Index>& groups,
                                std::vector<bool>* overflows = nullptr) const;

  const Columns& x;
  const Columns& y;
  const AddOptions& options;
  Grouping grouping;
};

/// The memory that one Accumulator of `size` columns takes.
inline double sums_bytes(Index size) { return 8 * static_cast<double>(size * (size + 5)) + 200; }

/// An error about the rows that were chosen by `rows`, in terms of those they were chosen from.
inline BadValue among_all(const BadValue& error, const Index* rows) {
  return {error.fault, error.operand, error.row < 0 ? -1 : rows[error.row], error.column};
}

}  // namespace gramian::detail
