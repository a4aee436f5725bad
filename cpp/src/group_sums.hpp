// Summing groups with the same passes as any batch, a cache-sized piece of a group at a time.
#pragma once

#include <vector>

#include "gramian/accumulator.hpp"
#include "gramian/errors.hpp"
#include "grouping.hpp"

namespace gramian::detail {

/// Rows with their labels, checked and sorted. It borrows its arguments.
class GroupedRows {
 public:
  GroupedRows(const Columns& x, const Columns& y, const View& labels, Index groups,
              const AddOptions& options);

  /// The sums of each of these groups.
  [[nodiscard]] std::vector<Accumulator> sums(const std::vector<Index>& groups) const;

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
