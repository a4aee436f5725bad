// Reading a matrix in compressed sparse columns by rows.
#pragma once

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "buffer.hpp"
#include "gramian/compressed.hpp"

namespace gramian::detail {

/// Whether a column is contiguous, aligned, in this machine's byte order and without masks.
bool is_plain(const View& view);

/// Whether offsets and indices are plain arrays, both of int32 or both of int64.
bool has_plain_indices(const Sparse& matrix);

/// Calls action(offsets, indices) with pointers to such arrays.
template <class Action>
auto with_indices(const Sparse& matrix, Action action) {
  const void* offsets = matrix.offsets.data;
  const void* indices = matrix.indices.data;
  return matrix.indices.dtype == Dtype::int32 ? action(static_cast<const std::int32_t*>(offsets),
                                                       static_cast<const std::int32_t*>(indices))
                                              : action(static_cast<const std::int64_t*>(offsets),
                                                       static_cast<const std::int64_t*>(indices));
}

/// Where the rows from `row` on begin, among a sorted column's entries [first, last). The search
/// starts where they would if the entries were spread evenly over all `rows`.
template <class Integer>
Index find_row(const Integer* indices, Index first, Index last, Index row, Index rows) {
  if (row == 0 || row >= rows) return row == 0 ? first : last;
  const double share = static_cast<double>(row) / static_cast<double>(rows);
  Index low = first + static_cast<Index>(share * static_cast<double>(last - first));
  Index high = low;
  for (Index step = 16; low > first && indices[low - 1] >= row; step *= 2) {
    high = low;
    low = std::max(first, low - step);
  }
  for (Index step = 16; high < last && indices[high] < row; step *= 2) {
    low = high;
    high = std::min(last, high + step);
  }
  return std::partition_point(indices + low, indices + high, [&](Index i) { return i < row; }) -
         indices;
}

/// What the copies and slices of one matrix share, on any thread. Each is worked out at most once.
struct ColumnStore {
  explicit ColumnStore(Index rows) : rows(rows) {}

  Index rows;
  std::mutex mutex;
  std::optional<bool> sorted;
  std::optional<Sparse> by_rows;
};

/// Some rows of such a matrix, turned into compressed rows. They are few enough to stay in the
/// cache.
class Band {
 public:
  /// Compressed rows that start with row `first` of the matrix and have `rows` rows. They last
  /// until the next call, which must be for the same matrix. Reading on from there is quickest.
  Sparse read(const Sparse& matrix, Index first, Index rows);

  /// All rows, whether or not the columns are sorted.
  static Sparse of_all_rows(const Sparse& matrix);

 private:
  void fill(const Sparse& matrix, Index first, Index last);
  template <class Integer>
  void count(const Sparse& matrix, const Integer* offsets, const Integer* indices);
  template <class Integer, class Value>
  void scatter(const View& values, const Integer* indices);

  Index first_ = 0;
  Index last_ = -1;
  std::vector<Index> from_;  ///< Each column's entries in the band are `from_[j]` up to `to_[j]`.
  std::vector<Index> to_;
  std::vector<Index> offsets_;
  Index room_ = 0;
  Buffer indices_;
  Buffer values_;
  Sparse rows_;
};

}  // namespace gramian::detail
