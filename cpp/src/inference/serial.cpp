#include "gramian/serial.hpp"

#include <algorithm>
#include <cmath>
#include <string>

#include "inference/basis.hpp"
#include "inference/keyed_sums.hpp"
#include "inference/periods.hpp"
#include "prefetch.hpp"
#include "rows/pass.hpp"

namespace gramian {
namespace detail {
namespace {

/// Rows whose scores are held in one piece: enough for huge pages, and few enough to share out.
constexpr Index run_rows = 1 << 17;

Index rows_of(const TimedScores& run) { return static_cast<Index>(run.keys.size() / 2); }

TimedScores run_of(KeyedSums table) {
  return {std::move(table.keys),
          std::make_shared<const std::vector<double>>(std::move(table.sums))};
}

/// Leaves one run, with one score for each time.
void sum_by_time(std::vector<TimedScores>& runs, Index width) {
  if (runs.size() < 2) return;
  KeyedSums total;
  for (const TimedScores& run : runs) {
    for (Index i = 0; i < rows_of(run); ++i) {
      const Index row = row_of(total, run.keys[2 * i], 0, width);
      for (Index j = 0; j < width; ++j) total.sums[row * width + j] += (*run.scores)[i * width + j];
    }
  }
  runs = {run_of(std::move(total))};
}

/// The scores of rows [from, to): one for each row, or with `summed` for each time.
TimedScores read_run(const ScoreReader& reader, ScoreReader::Rows& rows, Index from, Index to,
                     const Times& times, bool summed, Tally& tally) {
  const auto size = static_cast<Index>(rows.columns.size());
  const Index width = size * static_cast<Index>(rows.factors.size());
  KeyedSums table;
  if (!summed) table = {zeros<std::int64_t>(2 * (to - from)), zeros((to - from) * width)};
  Index held = 0;
  for_blocks(from, to, [&](Index first, Index count) {
    reader.read(rows, first, count, &tally);
    const double* weights = SecondPass::weights(rows.block);
    for (Index i = 0; i < count; ++i) {
      if (weights[i] == 0) continue;
      const std::int64_t time = times.time != nullptr ? times.time[first + i] : first + i;
      const std::int64_t unit = times.unit != nullptr ? times.unit[first + i] : 0;
      if (time == no_cluster || unit == no_cluster) {
        throw BadValue(Fault::missing, Operand::clusters, first + i, time == no_cluster ? 0 : 1);
      }
      const Index row = summed ? row_of(table, time, 0, width) : held++;
      table.keys[2 * row] = time;
      table.keys[2 * row + 1] = unit;
      double* score = &table.sums[row * width];
      for (const double* factors : rows.factors) {
        const double factor = factors[i];
        for (const double* column : rows.columns) *score++ += factor * column[i];
      }
    }
  });
  if (!summed) table.keys.resize(2 * held), table.sums.resize(held * width);
  return run_of(std::move(table));
}

void require_rows_apart(const Equations& fit) {
  if (fit.frequency && fit.df.n != static_cast<double>(fit.sums.rows)) {
    throw std::invalid_argument(
        "frequency weights repeat a row at its own time, which Newey-West errors cannot take; "
        "use precision weights, or Driscoll-Kraay errors");
  }
}

std::int64_t lags_for(std::optional<std::int64_t> lags, std::int64_t periods) {
  if (lags && (*lags < 0 || *lags > max_lags)) {
    throw std::invalid_argument("lags must be from 0 to " + std::to_string(max_lags));
  }
  return lags.value_or(std::sqrt(std::sqrt(static_cast<double>(periods))));
}

std::vector<Covariance> covariances_of(const Equations& fit, const WindowProducts& products,
                                       std::int64_t span, std::int64_t periods,
                                       const Execution& execution) {
  Bread units{{}, fit.bread.inverse_squares};
  for (Index k = 0; k < units.inverse_squares.size(); ++k) {
    units.columns.emplace_back(k + 1).high[k] = 1;
  }
  const Bread& bread = scores_in_basis(fit) ? units : fit.bread;
  const auto count = static_cast<double>(periods);
  std::vector<Covariance> found(products.size());
  for (std::size_t t = 0; t < found.size(); ++t) {
    found[t].periods = periods;
    const DegreesOfFreedom df = fit.df_of(static_cast<Index>(t));
    if (df.residual() <= 0) continue;
    const double factor = periods > 1 ? count / (count - 1) * (df.n - 1) / df.residual() : 0;
    const DDVector windows = meat_of(products[t]);
    DDVector meat(windows.size());
    kernels().add_scaled(meat.to(), {factor / static_cast<double>(span), 0}, windows.from(),
                         meat.size());
    DDVector product = sandwich(bread, meat, execution);
    found[t].high = std::move(product.high);
    found[t].low = std::move(product.low);
  }
  return found;
}

/// Lays the sorted units end to end on one line of periods, so far apart that no window holds two.
/// Gaps longer than a window are shortened to one.
void line_up(std::vector<ScoreAt>& held, const Periods& periods, std::uint64_t span) {
  ScoreAt before{};
  std::uint64_t period = 0;
  std::int64_t place = 0;
  for (ScoreAt& one : held) {
    const bool follows = before.scores != nullptr && one.unit == before.unit;
    if (follows && one.time == before.time) throw RepeatedTime(one.time, one.unit);
    const std::uint64_t earlier = std::exchange(period, periods.of(one.time));
    before = one;
    one.time = place +=
        static_cast<std::int64_t>(follows ? std::min(period - earlier, span) : span);
  }
}

/// The scores of a series, each in the row of its period.
struct PlacedScores {
  PlacedScores(const Equations& fit, const Batch& batch, const std::int64_t* time, const Grid& grid,
               const Execution& execution)
      : width(score_size(fit) * fit.targets()), scores(grid.size * width) {
    const ScoreReader reader(fit, batch, execution);
    const auto sum = [&](ScoreReader::Rows& rows, Index from, Index to) {
      Seen part;
      for_blocks(from, to, [&](Index first, Index count) {
        for (Index i = first; i < first + count; ++i) {
          if (time[i] != no_cluster) prefetch_line(scores.data() + grid.place(time[i]) * width);
        }
        reader.read(rows, first, count, &part.tally);
        place(rows, time, first, grid, part);
      });
      return part;
    };
    const auto merge = [](Seen& total, const Seen& part) {
      add_tally(total.tally, part.tally);
      total.first = std::min(total.first, part.first), total.last = std::max(total.last, part.last);
    };
    seen = sum_segments(
        Segments::for_sums(batch.rows, 2 * reader.cycles_per_row(), 0), execution,
        [&] { return reader.rows(); }, sum, merge);
    for (std::size_t k = 0; k < grid.taken.size(); ++k) {
      if (grid.taken[k] == 0) std::fill_n(scores.data() + k * width, width, 0.0);
    }
  }

  /// With the first and the last period that have a fitted row.
  struct Seen {
    Tally tally;
    Index first = std::numeric_limits<Index>::max();
    Index last = 0;
  };

  void place(const ScoreReader::Rows& rows, const std::int64_t* time, Index first, const Grid& grid,
             Seen& part) const {
    const double* weights = SecondPass::weights(rows.block);
    for (Index i = 0; i < rows.block.rows(); ++i) {
      if (time[first + i] == no_cluster) {
        if (weights[i] == 0) continue;
        throw BadValue(Fault::missing, Operand::clusters, first + i, 0);
      }
      const Index period = grid.place(time[first + i]);
      double* score = scores.data() + period * width;
      if (weights[i] == 0) {
        std::fill_n(score, width, 0.0);
        continue;
      }
      part.first = std::min(part.first, period), part.last = std::max(part.last, period);
      for (const double* factors : rows.factors) {
        const double factor = factors[i];
        for (const double* column : rows.columns) *score++ = factor * column[i];
      }
    }
  }

  Index width;
  Buffer scores;
  Seen seen;
};

}  // namespace
}  // namespace detail

using namespace detail;

RepeatedTime::RepeatedTime(std::int64_t time, std::int64_t unit)
    : std::invalid_argument("unit " + std::to_string(unit) + " has two rows at time " +
                            std::to_string(time)),
      time(time),
      unit(unit) {}

SerialSums::SerialSums(SerialState state) : state_(std::move(state)) {
  const auto filled = [&](const TimedScores& run) {
    return run.scores && static_cast<Index>(run.scores->size()) == rows_of(run) * state_.width;
  };
  if (state_.kind > Serial::driscoll_kraay ||
      !std::all_of(state_.runs.begin(), state_.runs.end(), filled)) {
    throw std::invalid_argument("the state is not that of serial sums");
  }
  if (state_.kind == Serial::driscoll_kraay) sum_by_time(state_.runs, state_.width);
}

SerialSums& SerialSums::add(Estimator estimator, const Columns& x, const Columns& y,
                            const AddOptions& options, const Times& times) {
  const Equations& fit = estimator.equations;
  const Batch batch(x, &y, options.weights, options.missing);
  require_columns(fit, batch);
  const bool summed = state_.kind == Serial::driscoll_kraay;
  if (!summed) require_rows_apart(fit);
  if (times.unit != nullptr && (summed || times.time == nullptr)) {
    throw std::invalid_argument("units go with Newey-West errors, and need times");
  }
  if (batch.rows == 0) return *this;
  const ScoreReader reader(fit, batch, options.execution);
  const Segments segments = Segments::of_length(batch.rows, 2 * reader.cycles_per_row(), run_rows);
  std::vector<TimedScores> runs(segments.count);
  std::vector<Tally> tallies(segments.count);
  for_segments(
      segments, options.execution, [&] { return reader.rows(); },
      [&](ScoreReader::Rows& rows, Index k) {
        runs[k] =
            read_run(reader, rows, segments.first(k), segments.last(k), times, summed, tallies[k]);
      });
  Tally tally;
  for (const Tally& part : tallies) add_tally(tally, part);
  const Index width = score_size(fit) * fit.targets();
  const Index numbered = times.time == nullptr ? batch.rows : 0;
  SerialSums added(SerialState{state_.kind, std::move(tally), width, numbered, std::move(runs)});
  return state_.runs.empty() ? *this = std::move(added) : merge(added);
}

SerialSums& SerialSums::merge(const SerialSums& other, const std::vector<std::int64_t>& units) {
  SerialState part = other.state_;
  if (part.kind != state_.kind) throw std::invalid_argument("cannot merge two kinds of errors");
  if (part.runs.empty()) return *this;
  if (!state_.runs.empty() &&
      (part.width != state_.width || part.tally.sums.size() != state_.tally.sums.size() ||
       (part.numbered > 0) != (state_.numbered > 0))) {
    throw std::invalid_argument("batches must come from one fit, and all have times or none");
  }
  for (TimedScores& run : part.runs) {
    for (Index i = 0; i < rows_of(run); ++i) {
      run.keys[2 * i] += state_.numbered;
      if (!units.empty()) run.keys[2 * i + 1] = units.at(run.keys[2 * i + 1]);
    }
  }
  std::move(part.runs.begin(), part.runs.end(), std::back_inserter(state_.runs));
  add_tally(state_.tally, part.tally);
  state_.width = part.width;
  state_.numbered += part.numbered;
  if (state_.kind == Serial::driscoll_kraay) sum_by_time(state_.runs, state_.width);
  return *this;
}

SerialErrors SerialSums::finish(Estimator estimator, const SerialOptions& options) const {
  const Equations& fit = estimator.equations;
  verify_tally(fit, state_.tally);
  Index count = 0;
  for (const TimedScores& run : state_.runs) count += rows_of(run);
  if (count == 0 || state_.width != score_size(fit) * fit.targets()) {
    throw std::invalid_argument("the sums are another fit's");
  }
  std::vector<ScoreAt> held = zeros<ScoreAt>(count);
  auto next = held.begin();
  for (const TimedScores& run : state_.runs) {
    for (Index i = 0; i < rows_of(run); ++i) {
      *next++ = {run.keys[2 * i], run.keys[2 * i + 1], run.scores->data() + i * state_.width};
    }
  }
  const Periods periods(held, options.day, state_.numbered > 0);
  const std::int64_t span = lags_for(options.lags, periods.filled()) + 1;
  line_up(held, periods, span);
  const WindowProducts products = products_of_held(fit, held, span, options.execution);
  const double gaps =
      state_.numbered > 0 ? static_cast<double>(state_.numbered - count) : periods.gaps();
  return {covariances_of(fit, products, span, periods.filled(), options.execution), span - 1,
          periods.length(), gaps};
}

SerialErrors newey_west(Estimator estimator, const Columns& x, const Columns& y,
                        std::optional<std::int64_t> lags, const AddOptions& options) {
  const Equations& fit = estimator.equations;
  const Batch batch(x, &y, options.weights, options.missing);
  require_columns(fit, batch);
  require_rows_apart(fit);
  const std::int64_t periods = fit.sums.rows;
  const std::int64_t span = lags_for(lags, periods) + 1;
  Tally tally;
  WindowProducts products;
  if (batch.rows > 0) products = products_of_series(fit, batch, span, tally, options.execution);
  verify_tally(fit, tally);
  return {covariances_of(fit, products, span, periods, options.execution), span - 1, 1,
          static_cast<double>(batch.rows - periods)};
}

SerialErrors newey_west(Estimator estimator, const Columns& x, const Columns& y,
                        const std::int64_t* time, const SerialOptions& serial,
                        const AddOptions& options) {
  const Equations& fit = estimator.equations;
  const Batch batch(x, &y, options.weights, options.missing);
  const std::int64_t periods = fit.sums.rows;
  // With over half the places filled, two fitted rows are neighbours, so the step is the period.
  const std::optional<Grid> grid = Grid::of(time, batch.rows, 2 * periods - 2);
  if (!grid)
    return SerialSums(Serial::newey_west).add(fit, x, y, options, {time}).finish(fit, serial);
  const auto step = static_cast<double>(grid->step);
  if (grid->in_order && batch.rows == periods) {
    SerialErrors found = newey_west(fit, x, y, serial.lags, options);
    found.period = step;
    return found;
  }
  require_columns(fit, batch);
  require_rows_apart(fit);
  const std::int64_t span = lags_for(serial.lags, periods) + 1;
  const PlacedScores placed(fit, batch, time, *grid, options.execution);
  verify_tally(fit, placed.seen.tally);
  const Index count = placed.seen.last - placed.seen.first + 1;
  const WindowProducts products = products_of_table(
      fit, placed.scores.data() + placed.seen.first * placed.width, count, span, options.execution);
  return {covariances_of(fit, products, span, periods, options.execution), span - 1, step,
          static_cast<double>(count - periods)};
}

}  // namespace gramian
