#include "sums/exact_pass.hpp"

#include "rows/pass.hpp"

namespace gramian::detail {
namespace {

/// Gram rows whose columns stay in the second-level cache while all others pass over them.
constexpr Index cached_rows = 48;
/// Sums are kept about the means of a block that no other outweighs by more than this factor. If
/// that block has a share s of the weight, its means are within 1 / sqrt(s) standard deviations.
constexpr double outweighing = 4;

double cycles_per_row(Index size) { return static_cast<double>(size * (size + 12)) / 14; }

/// A block, shifted by its own means so that drifting data loses nothing.
class ExactReader {
 public:
  explicit ExactReader(const Batch& batch)
      : size_(batch.dense_cols()),
        block_(batch),
        storage_(size_ * ((batch.weights != nullptr ? 3 : 1) * column_stride + 4)) {
    double* next = storage_.data();
    const auto carve = [&](Index count) { return std::exchange(next, next + count); };
    exact_.cols = size_;
    exact_.weights = block_.weights();
    exact_.right = {block_.column(0), carve(size_ * column_stride)};
    if (batch.weights != nullptr) {
      exact_.left = {carve(size_ * column_stride), carve(size_ * column_stride)};
    }
    exact_.shift = carve(size_);
    exact_.norm = carve(size_);
    exact_.sums = {carve(size_), carve(size_)};
  }

  void read(Index first, Index rows) {
    block_.read(first, rows, nullptr, Block::Scale::kept);
    exact_.rows = rows;
    kernels().prepare_exact(exact_, block_.ahead());
  }

  /// The sums of this block alone, about its own shift.
  State sums() {
    State state = zero_state(size_);
    std::copy_n(exact_.shift, size_, state.shift.begin());
    for (Index i = 0; i < size_; i += cached_rows) {
      kernels().exact_tiles(exact_, i, std::min(size_, i + cached_rows),
                            gram_to(state, row_start(i)), block_.ahead());
    }
    block_.count_into(state);
    return state;
  }

  [[nodiscard]] double weight() const { return exact_.sums.high[0]; }

  [[nodiscard]] std::vector<double> means() const {
    std::vector<double> means(size_);
    for (Index j = 1; j < size_; ++j) {
      means[j] = exact_.shift[j] + exact_.sums.high[j] / exact_.sums.high[0];
    }
    return means;
  }

  /// Prepares `add_to` for a total with this shift.
  void aim(const std::vector<double>& shift) {
    if (!reshift_) reshift_.emplace(size_);
    reshift_->aim(exact_.shift, shift.data(), {exact_.sums.high, exact_.sums.low});
  }

  /// Adds Gram rows [first, last) to `total`, which starts at row `first`, by way of `room`.
  void add_to(Span total, Index first, Index last, DDVector& room, Lookahead& ahead) const {
    const Kernels& kernel = kernels();
    if (room.size() == 0) room = DDVector(size_ * std::min(size_, cached_rows));
    for (; first < last; first += cached_rows) {
      const Index end = std::min(last, first + cached_rows);
      const Index count = row_start(end) - row_start(first);
      kernel.exact_tiles(exact_, first, end, room.to(), ahead);
      kernel.add(total, room.from(), count);
      reshift_->apply(total, first, end);  // NOLINT(bugprone-unchecked-optional-access)
      total = {total.high + count, total.low + count};
    }
  }

  /// Adds the column sums to the first entries of `total`.
  void add_sums_to(DDVector& total) const {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access)
    for (Index j = 0; j < size_; ++j) total.set(j, total[j] + reshift_->moved_sum(j));
  }

  /// Fetches the first `cols` columns just before the tiles need them: another core has packed
  /// them.
  [[nodiscard]] Lookahead fetching(Index cols) const {
    Lookahead ahead{};
    ahead.at = reinterpret_cast<const char*>(block_.column(std::min(cols, max_lanes)));
    ahead.end = reinterpret_cast<const char*>(block_.column(cols));
    ahead.pace = 2 * kernels().lanes;
    return ahead;
  }

  Block& block() { return block_; }

 private:
  Index size_;
  Block block_;
  Buffer storage_;
  ExactBlock exact_{};
  std::optional<Reshift> reshift_;
};

State sum_rows(ExactReader& reader, Index size, Index first, Index last) {
  if (last - first <= block_rows) {
    reader.read(first, last - first);
    return reader.sums();
  }
  State total = zero_state(size);
  DDVector room;
  double shift_weight = 0;
  for_blocks(first, last, [&](Index start, Index rows) {
    reader.read(start, rows);
    if (!(reader.weight() > 0)) return;
    if (reader.weight() > outweighing * shift_weight) {
      move_shift(total, reader.means());
      shift_weight = reader.weight();
    }
    reader.aim(total.shift);
    reader.add_to(gram_to(total), 0, size, room, reader.block().ahead());
  });
  reader.block().count_into(total);
  return total;
}

std::vector<double> means_of_heavy_block(const Batch& batch) {
  ExactReader reader(batch);
  std::vector<double> means(batch.dense_cols());
  double weight = 0;
  for_blocks(0, batch.rows, [&](Index first, Index rows) {
    if (batch.weights == nullptr && outweighing * weight >= block_rows) return;
    reader.read(first, rows);
    if (!(reader.weight() > outweighing * weight)) return;
    means = reader.means();
    weight = reader.weight();
  });
  return means;
}

State sum_shared(const Batch& batch, const Execution& execution) {
  const Index size = batch.dense_cols();
  const int threads =
      threads_for(execution, size, cycles_per_row(size) * static_cast<double>(batch.rows));
  const Index count = round_blocks(batch.rows, threads);
  std::vector<ExactReader> readers;
  readers.reserve(count);
  for (Index k = 0; k < count; ++k) readers.emplace_back(batch);
  State total = zero_state(size);
  total.shift = means_of_heavy_block(batch);
  std::vector<DDVector> rooms(threads);
  for_rounds(
      batch.rows, cut_into_patches(size, cached_rows, size), threads, execution, readers,
      [&](ExactReader& reader, Index first, Index rows) {
        reader.read(first, rows);
        reader.aim(total.shift);
      },
      [&](Patch patch, Index, Index blocks, int thread) {
        for (Index k = 0; k < blocks; ++k) {
          Lookahead ahead = readers[k].fetching(patch.last);
          readers[k].add_to(gram_to(total, row_start(patch.first)), patch.first, patch.last,
                            rooms[thread], ahead);
          if (patch.first == 0) readers[k].block().count_into(total);
        }
      });
  return total;
}

}  // namespace

State sum_exactly(const Batch& batch, const Execution& execution) {
  const Index size = batch.dense_cols();
  if (shares_matrix(batch)) {
    State total = sum_shared(batch, execution);
    refuse_bad_sums(batch, total, batch.dense_places, 0, batch.rows);
    return total;
  }
  return sum_segments(
      Segments::for_sums(batch.rows, cycles_per_row(size), size), execution,
      [&] { return ExactReader(batch); },
      [&](ExactReader& reader, Index first, Index last) {
        State part = sum_rows(reader, size, first, last);
        refuse_bad_sums(batch, part, batch.dense_places, first, last);
        return part;
      },
      merge_states);
}

void compensate_targets(const Batch& batch, State& sums, const Execution& execution) {
  const Index size = batch.dense_cols();
  const Index first_target = size - batch.targets;
  const Index entries = row_start(size) - row_start(first_target);
  const auto cycles = static_cast<double>(size) + static_cast<double>(entries) / 7;
  const DDVector exact = sum_segments(
      Segments::for_sums(batch.rows, cycles, batch.targets), execution,
      [&] { return ExactReader(batch); },
      [&](ExactReader& reader, Index first, Index last) {
        DDVector part(size + entries);
        DDVector room;
        for_blocks(first, last, [&](Index start, Index rows) {
          reader.read(start, rows);
          reader.aim(sums.shift);
          reader.add_sums_to(part);
          reader.add_to(part.to(size), first_target, size, room, reader.block().ahead());
        });
        return part;
      },
      [](DDVector& total, const DDVector& part) {
        kernels().add(total.to(), part.from(), total.size());
      });
  for (Index j = 0; j < size; ++j) set_entry(sums, j, 0, exact[j]);
  std::copy_n(&exact.high[size], entries, &sums.high[row_start(first_target)]);
  std::copy_n(&exact.low[size], entries, &sums.low[row_start(first_target)]);
}

}  // namespace gramian::detail
