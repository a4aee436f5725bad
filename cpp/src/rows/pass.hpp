// One pass over a batch, shared among threads so that their number changes no bit of the result.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "linalg/gram.hpp"
#include "parallel.hpp"
#include "rows/block.hpp"

namespace gramian::detail {

/// Segments that a mid-sized batch is cut into, so that threads finish together.
inline constexpr Index wanted_segments = 16;

/// Rows [first(k), last(k)) for k < count. The cuts depend on the batch alone.
struct Segments {
  /// Of equal length, and about `length` rows each.
  static Segments of_length(Index rows, double cycles_per_row, Index length);
  /// Long enough that starting one, and merging its sums of `size` columns, costs little; and short
  /// enough that threads have several to share.
  static Segments for_sums(Index rows, double cycles_per_row, Index size);

  [[nodiscard]] Index first(Index k) const { return k * length; }
  [[nodiscard]] Index last(Index k) const { return std::min(rows, first(k + 1)); }
  [[nodiscard]] int threads(const Execution& execution) const {
    return threads_for(execution, count, cycles);
  }

  Index rows;
  Index length;
  Index count;
  double cycles;
};

/// Calls action(first, rows) for each block of rows [first, last).
template <class Action>
void for_blocks(Index first, Index last, Action action) {
  for (; first < last; first += block_rows) action(first, std::min(block_rows, last - first));
}

/// Calls work(scratch, segment) for each segment. Each thread makes its scratch once.
template <class Make, class Work>
void for_segments(const Segments& segments, const Execution& execution, Make make, Work work) {
  const int threads = segments.threads(execution);
  std::vector<std::optional<decltype(make())>> scratch(threads);
  parallel_for(segments.count, threads, execution, [&](Index segment, int thread) {
    if (!scratch[thread]) scratch[thread].emplace(make());
    work(*scratch[thread], segment);
  });
}

/// Folds sum(scratch, first, last) over the segments in order, with merge(total, part).
template <class Make, class Sum, class Merge>
auto sum_segments(const Segments& segments, const Execution& execution, Make make, Sum sum,
                  Merge merge) {
  using Scratch = decltype(make());
  if (segments.count == 1) {
    Scratch scratch = make();
    return sum(scratch, 0, segments.rows);
  }
  InOrder<decltype(sum(std::declval<Scratch&>(), 0, 0))> total;
  for_segments(segments, execution, make, [&](Scratch& scratch, Index k) {
    total.deliver(k, sum(scratch, segments.first(k), segments.last(k)), merge);
  });
  return total.take();
}

/// Above this many columns, a Gram matrix for each thread takes too much memory.
inline constexpr Index shared_columns = 768;

/// Whether threads share one Gram matrix and split it. Otherwise each has its own, which lets them
/// run without meeting.
bool shares_matrix(const Batch& batch);

/// Blocks that threads read between two meetings. It is a power of two, at most `longest_round`.
inline constexpr Index longest_round = 32;
inline Index round_blocks(Index rows, int threads) {
  Index blocks = 4;
  while (blocks < std::min<Index>(threads, longest_round)) blocks *= 2;
  return std::min(blocks, (rows + block_rows - 1) / block_rows);
}

/// A pass in rounds, for a Gram matrix that threads share. Each round calls read(reader, first,
/// rows) for as many blocks as there are readers, then multiply(patch, first, blocks, thread) for
/// each patch; `first` is the round's first row.
template <class Reader, class Read, class Multiply>
void for_rounds(Index rows, const std::vector<Patch>& patches, int threads,
                const Execution& execution, std::vector<Reader>& readers, Read read,
                Multiply multiply) {
  const auto round_rows = static_cast<Index>(readers.size()) * block_rows;
  for (Index start = 0; start < rows; start += round_rows) {
    const Index blocks = (std::min(round_rows, rows - start) + block_rows - 1) / block_rows;
    parallel_for(blocks, threads, execution, [&](Index k, int) {
      const Index first = start + k * block_rows;
      read(readers[k], first, std::min(block_rows, rows - first));
    });
    parallel_for(static_cast<Index>(patches.size()), threads, execution,
                 [&](Index k, int thread) { multiply(patches[k], start, blocks, thread); });
  }
}

/// The lower triangle of `size` columns in patches of at most this shape, the last rows first.
std::vector<Patch> cut_into_patches(Index size, Index height, Index width);

/// Sums stay this far below overflow, so that no merge and no product of the solver can overflow.
inline constexpr double largest_squares = 1e280;

/// Whether column j's sums are beyond that, or not finite.
inline bool too_large(const State& state, Index j) {
  const double shift = state.shift[j];
  return !(entry(state, j, j).high + shift * state.high[0] * shift <= largest_squares);
}

/// Throws BadValue if the sums of rows [first, last) are not finite, or too
/// large to merge safely. `places` says which columns `state` holds.
void refuse_bad_sums(const Batch& batch, const State& state, const std::vector<Index>& places,
                     Index first, Index last);

}  // namespace gramian::detail
