// A 64-bit integer beyond 2^53, such as a time in nanoseconds, is rounded as it is packed. Its
// remainder, the integer less that double, lets a pass make up for the rounding.
#pragma once

#include <cmath>
#include <vector>

#include "rows/batch.hpp"

namespace gramian::detail {

struct LongColumn {
  const View* part;
  Index offset;  ///< In that part.
  Index column;  ///< Among the batch's dense ones.

  /// Adds `factor` times the remainders of `rows` rows from `first` to `out`.
  void add_remainders(Index first, Index rows, double factor, double* out) const;
};

/// The dense columns of 64-bit integers whose typical value, size(place), comes near 2^53.
template <class Size>
std::vector<LongColumn> long_columns(const Batch& batch, Size size) {
  std::vector<LongColumn> found;
  for (const auto& [part, first] : batch.dense) {
    if (part->dtype != Dtype::int64 && part->dtype != Dtype::uint64) continue;
    for (Index j = 0; j < part->cols; ++j) {
      if (std::abs(size(batch.dense_places[first + j])) >= 0x1p52)
        found.push_back({part, j, first + j});
    }
  }
  return found;
}

/// The same, by the root mean squares in `sums`.
std::vector<LongColumn> long_columns_in(const Batch& batch, const State& sums);

}  // namespace gramian::detail
