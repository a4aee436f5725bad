#include "sums/plain_pass.hpp"

#include <cmath>

#include "rows/pass.hpp"
#include "sums/tiles.hpp"
#include "turns.hpp"

namespace gramian::detail {
namespace {

/// Blocks summed in double before they move to double-double. More would add to the rounding.
constexpr Index blocks_per_drain = 64;
/// Above this many columns, a segment's own sums in double-double cost more than waiting for a turn
/// to drain into the total.
constexpr Index banded_columns = 160;
/// The least rows, and rows a column, of a segment that is then long beside its drain.
constexpr Index least_banded_rows = 1024;
constexpr Index banded_rows_per_column = 2;
/// Reading a row takes as long as multiplying it with this many columns of the Gram matrix.
constexpr double reading_columns = 22;
/// Threads' sums in double may take this many bytes, or as many as the total does if that is more.
constexpr double spare_bytes = 256e6;
/// The shift is the mean of this many runs of `max_lanes` rows.
constexpr Index shift_runs = 8;
/// A trial reads runs of this many rows. Shorter ones would cover sorted data better, but slowly.
constexpr Index trial_run = 64;

struct Partial {
  DDVector gram;
  State counts;
  double error;
};

/// The rows that are read: `length` of every `period`.
struct Runs {
  Index length;
  Index period;
};

/// A batch with its shift and residuals, of which the last `wanted` Gram rows are summed; all, if
/// that is 0.
struct Work {
  Work(const Batch& batch, const std::vector<double>& shift, const std::vector<Residual>& residuals,
       Index wanted = 0)
      : batch(batch),
        shift(shift),
        residuals(residuals),
        size(batch.dense_cols() + added_columns(batch, residuals)),
        first(wanted > 0 ? size - wanted : 0),
        tiling(batch, first, size) {}

  [[nodiscard]] Index entries() const { return row_start(size) - row_start(first); }
  [[nodiscard]] double cycles_per_row() const {
    return static_cast<double>(entries()) / static_cast<double>(2 * kernels().lanes) +
           static_cast<double>(size);
  }
  [[nodiscard]] PlainReader reader() const { return {batch, shift, residuals, tiling.form}; }
  [[nodiscard]] Partial zero() const { return {DDVector(entries()), {}, tiling.error()}; }

  const Batch& batch;
  const std::vector<double>& shift;
  const std::vector<Residual>& residuals;
  Index size;
  Index first;
  Tiling tiling;
};

/// One thread's way through runs of rows.
class Summer {
 public:
  explicit Summer(const Work& work)
      : work_(work), tiles_(work.tiling.form, work.first, work.size), reader_(work.reader()) {}

  Partial sum(Index first, Index last, Runs runs) {
    Partial part = work_.zero();
    reader_.block().restart();
    for (Index blocks = 1, row = first; row < last; row += runs.period, ++blocks) {
      reader_.read(row, std::min(runs.length, last - row));
      tiles_.add(reader_.block());
      if (blocks % blocks_per_drain == 0 || row + runs.period >= last) tiles_.drain(part.gram.to());
    }
    reader_.block().count_into(part.counts);
    return part;
  }

 private:
  const Work& work_;
  Tiles tiles_;
  PlainReader reader_;
};

Partial sum_apart(const Work& work, const Execution& execution) {
  const Index rows = work.tiling.rows;
  return sum_segments(
      Segments::for_sums(work.batch.rows, work.cycles_per_row(), work.size - work.first), execution,
      [&] { return Summer(work); },
      [&](Summer& summer, Index from, Index to) { return summer.sum(from, to, {rows, rows}); },
      [&](Partial& total, const Partial& part) {
        kernels().add(total.gram.to(), part.gram.from(), work.entries());
        add_counts(total.counts, part.counts);
      });
}

/// The number of bands that finishes soonest, within the memory allowed. More of them keep more
/// threads busy, but each reads the rows again.
Index count_bands(const Work& work, Index segments, int threads) {
  const auto bytes = static_cast<double>(work.entries() * Index{sizeof(double)});
  const auto least =
      static_cast<Index>(std::ceil(threads * bytes / std::max(spare_bytes, 2 * bytes)));
  const auto time = [&](Index bands) {
    const Index waves = (segments * bands + threads - 1) / threads;
    return static_cast<double>(waves) *
           (static_cast<double>(work.size) / static_cast<double>(2 * bands) + reading_columns);
  };
  Index best = least;
  for (Index bands = least + 1; bands <= threads; ++bands) {
    if (time(bands) < time(best)) best = bands;
  }
  return best;
}

/// For wide matrices. A task is one segment of the rows and one band of the Gram matrix's rows. It
/// shares nothing with the others until it drains, after the same band of the segment before. So
/// the bands change no bit, and may depend on the threads.
Partial sum_in_bands(const Work& work, const Segments& segments, Runs runs,
                     const Execution& execution) {
  const Index count = segments.count;
  const int threads = threads_for(execution, count * work.size / (4 * max_lanes), segments.cycles);
  const Index bands = count_bands(work, count, threads);
  const auto start = [&](Index band) {  // Bands have equal areas.
    const double share = std::sqrt(static_cast<double>(band) / static_cast<double>(bands));
    const Index row = std::lround(share * static_cast<double>(work.size) / max_lanes) * max_lanes;
    return band < bands ? std::min(row, work.size) : work.size;
  };
  struct Room {
    std::optional<PlainReader> reader;
    std::optional<Tiles> tiles;
    Index band = -1;
  };
  std::vector<Room> rooms(threads);
  Partial total = work.zero();
  Turns turns(bands);
  parallel_for(count * bands, threads, execution, [&](Index task, int thread) {
    const Index band = task % bands;
    const Turns::Ticket ticket(turns, band, task / bands);
    Room& room = rooms[thread];
    PlainReader& reader = room.reader ? *room.reader : room.reader.emplace(work.reader());
    const Tiles& tiles = std::exchange(room.band, band) == band && room.tiles
                             ? *room.tiles
                             : room.tiles.emplace(work.tiling.form, start(band), start(band + 1));
    reader.block().restart();
    const Index last = segments.last(task / bands);
    for (Index row = segments.first(task / bands); row < last; row += runs.period) {
      reader.read(row, std::min(runs.length, last - row));
      tiles.add(reader.block());
      if (thread == 0 && execution.poll && work.size > shared_columns) execution.poll();
    }
    ticket.wait();
    tiles.drain(total.gram.to(row_start(tiles.first())));
    State again;
    reader.block().count_into(band == 0 ? total.counts : again);
  });
  return total;
}

Partial sum_in_bands(const Work& work, const Execution& execution) {
  const Index rows = work.batch.rows;
  const Index step = work.tiling.rows;
  const Index wanted =
      std::max({least_banded_rows, banded_rows_per_column * work.size, rows / wanted_segments});
  // A segment may come out twice as long as is asked for.
  const Index length = std::min(wanted, blocks_per_drain * step / 2);
  return sum_in_bands(work, Segments::of_length(rows, work.cycles_per_row(), length), {step, step},
                      execution);
}

/// The residuals' rows, as they would be if they followed all the columns.
DDVector residual_rows(const Work& work, const DDVector& gram) {
  const auto count = static_cast<Index>(work.residuals.size());
  const Index entries = row_start(work.size) - row_start(work.size - count);
  DDVector rows;
  rows.high.assign(gram.high.end() - entries, gram.high.end());
  rows.low.assign(gram.low.end() - entries, gram.low.end());
  if (count > added_columns(work.batch, work.residuals)) {
    // Its product with the column that it replaced is never needed.
    rows.high.insert(rows.high.end() - 1, 0);
    rows.low.insert(rows.low.end() - 1, 0);
  }
  return rows;
}

PlainSums split(const Work& work, Partial part) {
  PlainSums sums{std::move(part.counts), residual_rows(work, part.gram), part.error};
  const std::vector<double>& shift = work.shift;
  const Index own = row_start(static_cast<Index>(shift.size()));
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

PlainSums sum_sample(const Batch& batch, const std::vector<double>& shift, Index rows,
                     const Execution& execution) {
  const std::vector<Residual> none;
  const Work work(batch, shift, none);
  const Runs runs{trial_run, batch.rows / ((rows + trial_run - 1) / trial_run)};
  if (work.size <= banded_columns) return split(work, Summer(work).sum(0, batch.rows, runs));
  const Segments one{batch.rows, batch.rows, 1, work.cycles_per_row() * static_cast<double>(rows)};
  return split(work, sum_in_bands(work, one, runs, execution));
}

PlainSums sum_plainly(const Batch& batch, const std::vector<double>& shift,
                      const std::vector<Residual>& residuals, const Execution& execution) {
  const Work work(batch, shift, residuals);
  return split(work, batch.dense_cols() > banded_columns ? sum_in_bands(work, execution)
                                                         : sum_apart(work, execution));
}

DDVector sum_residuals(const Batch& batch, const std::vector<double>& shift,
                       const std::vector<Residual>& residuals, const Execution& execution) {
  const Work work(batch, shift, residuals, static_cast<Index>(residuals.size()));
  return residual_rows(work, sum_apart(work, execution).gram);
}

void sum_last_column(const Batch& batch, State& sums, const Execution& execution) {
  const DDVector row = sum_apart(Work(batch, sums.shift, {}, 1), execution).gram;
  std::copy(row.high.begin(), row.high.end(), sums.high.end() - row.size());
  std::copy(row.low.begin(), row.low.end(), sums.low.end() - row.size());
}

}  // namespace gramian::detail
