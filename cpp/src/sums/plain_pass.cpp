#include "sums/plain_pass.hpp"

#include "rows/pass.hpp"
#include "sums/tiles.hpp"

namespace gramian::detail {
namespace {

/// Blocks summed in double before they move to double-double. More would add to the rounding.
constexpr Index blocks_per_drain = 64;
static_assert(blocks_per_drain % longest_round == 0);
/// The patch that a thread takes of a shared matrix: its sums and columns fit its own cache.
constexpr Index patch_side = 240;
/// The shift is the mean of this many runs of `max_lanes` rows.
constexpr Index shift_runs = 8;
/// A trial reads runs of this many rows. Shorter ones would cover sorted data better, but slowly.
constexpr Index trial_run = 64;

struct Partial {
  DDVector gram;
  State counts;
  double error;
};

/// One thread's way through runs of rows, for Gram rows [first, size).
class PlainSummer {
 public:
  PlainSummer(const Batch& batch, const std::vector<double>& shift,
              const std::vector<Residual>& residuals, Index first)
      : tiles_(batch, first, batch.dense_cols() + static_cast<Index>(residuals.size())),
        reader_(batch, shift, residuals, tiles_.panels()) {
    tiles_.clear(tiles_.whole());
  }

  /// Sums `length` rows of every `period`, from `first` up to `last`.
  Partial sum(Index first, Index last, Index length, Index period) {
    Partial part{DDVector(tiles_.entries()), {}, tiles_.error()};
    PanelBlock& block = reader_.block();
    for (Index blocks = 1; first < last; first += period, ++blocks) {
      reader_.read(first, std::min(length, last - first));
      tiles_.add(block, tiles_.whole(), block.ahead());
      if (blocks % blocks_per_drain == 0 || first + period >= last) {
        tiles_.drain(tiles_.whole(), part.gram);
      }
    }
    block.count_into(part.counts);
    return part;
  }

  Partial sum(Index first, Index last) { return sum(first, last, tiles_.rows(), tiles_.rows()); }

 private:
  Tiles tiles_;
  PlainReader reader_;
};

double cycles_per_row(Index entries, Index size) {
  return static_cast<double>(entries) / 16 + static_cast<double>(size);
}

Partial sum_apart(const Batch& batch, const std::vector<double>& shift,
                  const std::vector<Residual>& residuals, Index first, const Execution& execution) {
  const Index size = batch.dense_cols() + static_cast<Index>(residuals.size());
  const Index entries = row_start(size) - row_start(first);
  return sum_segments(
      Segments::for_sums(batch.rows, cycles_per_row(entries, size), size - first), execution,
      [&] { return PlainSummer(batch, shift, residuals, first); },
      [](PlainSummer& summer, Index from, Index to) { return summer.sum(from, to); },
      [&](Partial& total, const Partial& part) {
        kernels().add(total.gram.to(), part.gram.from(), entries);
        add_counts(total.counts, part.counts);
      });
}

Partial sum_shared(const Batch& batch, const std::vector<double>& shift,
                   const std::vector<Residual>& residuals, const Execution& execution) {
  const Index size = batch.dense_cols() + static_cast<Index>(residuals.size());
  const Tiles tiles(batch, 0, size);
  const int threads = threads_for(
      execution, size, cycles_per_row(tiles.entries(), size) * static_cast<double>(batch.rows));
  const Index count = round_blocks(batch.rows, threads);
  std::vector<PlainReader> readers;
  readers.reserve(count);
  for (Index k = 0; k < count; ++k) {
    readers.emplace_back(batch, shift, residuals, true);
  }
  Partial total{DDVector(tiles.entries()), {}, tiles.error()};
  for_rounds(
      batch.rows, cut_into_patches(size, patch_side, patch_side), threads, execution, readers,
      [&](PlainReader& reader, Index first, Index rows) { reader.read(first, rows); },
      [&](Patch patch, Index first, Index blocks, int) {
        Lookahead none{};
        if (first == 0) tiles.clear(patch);
        for (Index k = 0; k < blocks; ++k) {
          tiles.add(readers[k].block(), patch, none);
          if (patch.first == 0 && patch.from == 0) readers[k].block().count_into(total.counts);
        }
        const Index done = first / block_rows + blocks;
        if (done % blocks_per_drain == 0 || done * block_rows >= batch.rows)
          tiles.drain(patch, total.gram);
      });
  return total;
}

PlainSums split(Partial part, const std::vector<double>& shift) {
  PlainSums sums{std::move(part.counts), {}, part.error};
  const Index own = row_start(static_cast<Index>(shift.size()));
  sums.residual_rows.high.assign(part.gram.high.begin() + own, part.gram.high.end());
  sums.residual_rows.low.assign(part.gram.low.begin() + own, part.gram.low.end());
  sums.state.shift = shift;
  sums.state.rounding.resize(shift.size());
  sums.state.high = std::move(part.gram.high);
  sums.state.low = std::move(part.gram.low);
  sums.state.high.resize(own);
  sums.state.low.resize(own);
  return sums;
}

}  // namespace

std::vector<double> sample_shift(const Batch& batch) {
  const Index size = batch.dense_cols();
  std::vector<double> origin(size);
  std::vector<double> sums(size);
  Block block(batch);
  const Index period = std::max(max_lanes, batch.rows / shift_runs);
  for (Index first = period / 2; first < batch.rows; first += period) {
    block.read(first, std::min(max_lanes, batch.rows - first), nullptr, Block::Scale::kept);
    for (Index i = 0; i < block.rows(); ++i) {
      if (block.column(0)[i] == 0) continue;
      // Measured from a value of its own, a constant column's mean is exact.
      for (Index j = 1; j < size && sums[0] == 0; ++j) origin[j] = block.column(j)[i];
      for (Index j = 0; j < size; ++j) sums[j] += block.column(j)[i] - origin[j];
    }
  }
  for (Index j = 1; j < size && sums[0] > 0; ++j) origin[j] += sums[j] / sums[0];
  return origin;
}

PlainSums sum_sample(const Batch& batch, const std::vector<double>& shift, Index rows) {
  const Index period = batch.rows / ((rows + trial_run - 1) / trial_run);
  return split(PlainSummer(batch, shift, {}, 0).sum(0, batch.rows, trial_run, period), shift);
}

PlainSums sum_plainly(const Batch& batch, const std::vector<double>& shift,
                      const std::vector<Residual>& residuals, const Execution& execution) {
  return split(shares_matrix(batch) ? sum_shared(batch, shift, residuals, execution)
                                    : sum_apart(batch, shift, residuals, 0, execution),
               shift);
}

DDVector sum_residuals(const Batch& batch, const std::vector<double>& shift,
                       const std::vector<Residual>& residuals, const Execution& execution) {
  return sum_apart(batch, shift, residuals, batch.dense_cols(), execution).gram;
}

}  // namespace gramian::detail
