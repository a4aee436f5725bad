#include "rows/pass.hpp"

namespace gramian::detail {
namespace {

/// Work in the shortest segment worth handing out, and in the longest that is needed to make the
/// overhead of a segment negligible.
constexpr double least_cycles = 4e4;
constexpr double ample_cycles = 1e6;
/// Rows that make the merging of a segment's sums negligible beside the summing.
constexpr Index ample_rows = 8192;
/// From this many columns there are enough patches to share, where there are too few segments.
constexpr Index patched_columns = 360;

}  // namespace

Segments Segments::of_length(Index rows, double cycles_per_row, Index length) {
  Index count = std::max<Index>(1, rows / std::max(length, block_rows));
  count -= count > 2 ? count % 2 : 0;  // An odd one out would leave all threads but one idle.
  length = std::max(block_rows, round_up((rows + count - 1) / count, block_rows));
  return {rows, length, (rows + length - 1) / length, cycles_per_row * static_cast<double>(rows)};
}

Segments Segments::for_sums(Index rows, double cycles_per_row, Index size) {
  const Index longest = std::max(ample_rows, static_cast<Index>(ample_cycles / cycles_per_row));
  const Index shortest = std::max(4 * size, static_cast<Index>(least_cycles / cycles_per_row));
  return of_length(rows, cycles_per_row,
                   std::max(shortest, std::min(longest, rows / wanted_segments)));
}

bool shares_matrix(const Batch& batch) {
  const Index size = batch.dense_cols();
  return size > shared_columns || (size > patched_columns && batch.rows < 2 * ample_rows);
}

std::vector<Patch> cut_into_patches(Index size, Index height, Index width) {
  std::vector<Patch> patches;
  for (Index first = (size - 1) / height * height; first >= 0; first -= height) {
    const Index last = std::min(size, first + height);
    for (Index from = 0; from < last; from += width) {
      patches.push_back({first, last, from, std::min(last, from + width)});
    }
  }
  return patches;
}

void refuse_bad_sums(const Batch& batch, const State& state, const std::vector<Index>& places,
                     Index first, Index last) {
  for (Index j = 0; j < static_cast<Index>(places.size()); ++j) {
    if (too_large(state, j)) {
      Block::refuse_bad_values(batch, first, last);
      throw batch.bad_value(Fault::too_large, -1, places[j]);
    }
  }
}

}  // namespace gramian::detail
