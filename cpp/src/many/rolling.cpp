// Windows are fitted in runs of consecutive ones, a run to a lane. Each window of a run is made of
// three parts: a suffix of the rows that leave during the run, the core that stays throughout, and
// a prefix of the rows that enter. That is two additions of a row and one merge for each window.
#include "gramian/rolling.hpp"

#include <algorithm>
#include <atomic>
#include <limits>
#include <string>

#include "machine.hpp"
#include "many/fitter.hpp"
#include "many/forgetting.hpp"
#include "many/moment_tree.hpp"
#include "many/ordered_rows.hpp"
#include "rows/pass.hpp"

namespace gramian {
namespace detail {
namespace {

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
/// Runs are shortened, down to the least length, until their suffixes take no more doubles a lane
/// than this. Shorter runs stay in cache, but spend more on their cores.
constexpr Index suffix_doubles = 1 << 17;
constexpr Index least_run = 64;
/// Windows are written up to this many at a time from each lane, if their moments are within so
/// many vectors. Written one at a time, the lanes' results would push each other out of the cache.
constexpr Index most_kept = 32;
constexpr Index kept_vectors = 2048;
/// Work that makes handing out a task negligible.
constexpr double task_cycles = 2e5;

struct WindowRun {
  Range entering;  ///< Also the numbers of its windows.
  Range leaving;   ///< From the start of its first window.
  [[nodiscard]] Range core() const { return {leaving.last, entering.first}; }
};

/// Cuts the windows into runs in which at most `length` rows enter, and as many leave.
std::vector<WindowRun> plan_runs(const Windows& windows, Index rows, Index length) {
  std::vector<WindowRun> runs;
  for (Index first = 0; first < rows; first = runs.back().entering.last) {
    const Index start = windows.start(first);
    const Index limit = std::min(first, start + length);
    const Index end = std::min(rows, first + length);
    Index last = windows.start(end - 1) <= limit ? end : first + 1;
    while (last < end && windows.start(last) <= limit) ++last;
    runs.push_back({{first, last}, {start, limit == first ? first : windows.start(last - 1)}});
  }
  return runs;
}

struct Rolling {
  const Batch& batch;  ///< Its rows are in the order of the series' positions.
  const State& columns;
  const Windows& windows;
  const Forgetting* forgetting;
  const FitOptions& options;
  const FitOutput& out;
  double* predictions;
  Index run_length;
  MomentTree tree;
};

class RunFitter {
 public:
  explicit RunFitter(const Rolling& rolling)
      : rolling_(rolling),
        shape_(shape_of(rolling.batch)),
        behind_(rolling.batch),
        ahead_(rolling.batch),
        summer_(shape_),
        suffixes_(moment::vectors(shape_), rolling.run_length + 1),
        prefix_(moment::vectors(shape_)),
        spare_(moment::vectors(shape_)),
        depth_(std::clamp<Index>(kept_vectors / moment::vectors(shape_), 1, most_kept)),
        windows_(moment::vectors(shape_), depth_),
        fitter_(rolling.columns, rolling.options, rolling.out, depth_) {}

  /// Takes at most one run for each lane, and gives up once go_on() is false.
  template <class GoOn>
  void fit(const WindowRun* runs, Index count, GoOn go_on) {
    const Forgetting* forgetting = rolling_.forgetting;
    runs_.assign(runs, runs + count);
    const Index leaving =
        summer_.load(behind_, ranges([](const WindowRun& run) { return run.leaving; }), true);
    if (forgetting != nullptr) summer_.age(*forgetting, ranges_, ranges_, true);
    suffixes_.clear(0);
    for (Index k = 0; k < leaving; ++k) summer_.add_row(suffixes_[k + 1], suffixes_[k], k);

    prefix_.clear();
    if (std::any_of(runs, runs + count,
                    [](const WindowRun& run) { return run.core().size() > 0; })) {
      rolling_.tree.add(prefix_[0], ranges([](const WindowRun& run) { return run.core(); }),
                        behind_, summer_, spare_);
    }

    Index steps = 0;
    for (const WindowRun& run : runs_) steps = std::max(steps, run.entering.size());
    const auto and_next = [&](const WindowRun& run) {
      return Range{run.entering.first, std::min(rolling_.batch.rows, run.entering.last + 1)};
    };
    summer_.load(ahead_, ranges(and_next), false, steps + 1);
    for (Index first = 0; first < steps && go_on(); first += depth_) {
      const Index kept = std::min(depth_, steps - first);
      for (Index k = 0; k < kept; ++k) sum_window(first + k, leaving > 0, windows_[k]);
      for (Index k = 0; k < kept; ++k) {
        if (forgetting != nullptr) forgetting->clear_faded(windows_.lane(0, k), count);
        fitter_.solve(windows_[k], summer_.row(first + k + 1), k);
      }
      for (Index lane = 0; lane < count; ++lane) {
        const Range own = runs_[lane].entering;
        write_all({own.first + first, std::min(own.last, own.first + first + kept)}, lane);
      }
    }
  }

 private:
  /// Moves the prefix on to each run's window k, and writes that window's moments.
  void sum_window(Index k, bool has_suffix, double* window) {
    const bool forgets = rolling_.forgetting != nullptr;
    if (forgets) {
      age(prefix_, prefix_[0], k, [&](const WindowRun& run) { return run.entering.first + k; });
    }
    summer_.add_row(prefix_[0], prefix_[0], k);
    if (!has_suffix) {
      std::copy(prefix_[0], prefix_[1], window);
      return;
    }
    const double* suffix = suffixes(k);
    if (forgets) age(spare_, suffix, k, [](const WindowRun& run) { return run.leaving.last; });
    summer_.merge(window, prefix_[0], forgets ? spare_[0] : suffix);
  }

  template <class Pick>
  const Ranges& ranges(Pick pick) {
    ranges_.resize(runs_.size());
    std::transform(runs_.begin(), runs_.end(), ranges_.begin(), pick);
    return ranges_;
  }

  /// Weights moments of the rows before end(run) as of each run's window k.
  template <class End>
  void age(const LaneArrays& to, const double* from, Index k, End end) const {
    summer_.scale(to, from, static_cast<Index>(runs_.size()), [&](Index lane) {
      const WindowRun& run = runs_[lane];
      const Index last = end(run) - 1;
      const Index i = run.entering.first + k;
      const bool any = i < run.entering.last && last >= run.leaving.first;
      return any ? rolling_.forgetting->kept(last, i) : 1;
    });
  }

  /// The suffix of each run's window k. Windows by time differ in its length from lane to lane.
  const double* suffixes(Index k) {
    const auto length = [&](const WindowRun& run) {
      return run.leaving.last -
             rolling_.windows.start(std::min(run.entering.first + k, run.entering.last - 1));
    };
    const Index first = length(runs_[0]);
    if (std::all_of(runs_.begin(), runs_.end(),
                    [&](const WindowRun& run) { return length(run) == first; })) {
      return suffixes_[first];
    }
    if (static_cast<Index>(runs_.size()) < kernels().lanes) spare_.clear();
    for (Index lane = 0; lane < static_cast<Index>(runs_.size()); ++lane) {
      spare_.copy(suffixes_.lane(lane, length(runs_[lane])), spare_.lane(lane));
    }
    return spare_[0];
  }

  [[nodiscard]] bool full(Index i, Lane moments) const {
    const Index coefficients = rolling_.batch.features + (rolling_.options.fit_intercept ? 1 : 0);
    return rolling_.windows.full(i, moments[moment::rows], coefficients);
  }

  /// Writes a lane's kept windows, which have these numbers.
  void write_all(Range numbers, Index lane) {
    const Series& series = rolling_.windows.series();
    const Forgetting* forgetting = rolling_.forgetting;
    const auto usual = [&](Index i) {
      return i + 1 < rolling_.batch.rows && series.first(i + 1) <= i &&
             full(i, windows_.lane(lane, i - numbers.first)) &&
             (forgetting == nullptr || forgetting->pending(i) == 1);
    };
    for (Index i = numbers.first; i < numbers.last; ++i) {
      Index end = i;
      while (end < numbers.last && !series.moves_rows() && usual(end)) ++end;
      if (end > i) {
        i += fitter_.write_steps(i, lane, i - numbers.first, end - i,
                                 rolling_.predictions + (i + 1) * rolling_.batch.targets);
      }
      if (i < numbers.last) write(i, lane, i - numbers.first);
    }
  }

  void write(Index i, Index lane, Index step) {
    const Batch& batch = rolling_.batch;
    const Series& series = rolling_.windows.series();
    const Lane moments = windows_.lane(lane, step);
    bool fitted = full(i, moments);
    if (fitted) {
      fitted = fitter_.write_lane(
          series.row(i), lane, rolling_.forgetting != nullptr ? rolling_.forgetting->pending(i) : 1,
          step);
    } else {
      fitter_.skip(series.row(i), static_cast<std::int64_t>(moments[moment::rows]),
                   static_cast<std::int64_t>(moments[moment::dropped]), Status::too_few_rows);
    }
    if (i + 1 == batch.rows) return;
    double* next = rolling_.predictions + series.row(i + 1) * batch.targets;
    fitted = fitted && series.first(i + 1) <= i;
    for (Index t = 0; t < batch.targets; ++t)
      next[t] = fitted ? fitter_.prediction(lane, t, step) : nan;
  }

  const Rolling& rolling_;
  MomentShape shape_;
  RowReader behind_;
  RowReader ahead_;
  LaneSummer summer_;
  LaneArrays suffixes_;
  LaneArrays prefix_;
  LaneArrays spare_;
  Index depth_;
  LaneArrays windows_;
  LaneFitter fitter_;
  std::vector<WindowRun> runs_;
  Ranges ranges_;
};

/// A wide problem's tasks are too long to wait for, so a cancelled call stops between windows.
void fit_runs(const Rolling& rolling, const std::vector<WindowRun>& runs, const Segments& tasks,
              const Execution& execution) {
  std::atomic<bool> cancelled{false};
  const Execution watched{execution.threads, [&] {
                            try {
                              if (execution.poll) execution.poll();
                            } catch (...) {
                              cancelled = true;
                              throw;
                            }
                          }};
  const bool wide = rolling.run_length < block_rows;
  const Index lanes = kernels().lanes;
  const int threads = tasks.threads(execution);
  std::vector<std::optional<RunFitter>> fitters(threads);
  parallel_for(tasks.count, threads, watched, [&](Index task, int thread) {
    std::optional<RunFitter>& fitter = fitters[thread];
    if (!fitter) fitter.emplace(rolling);
    for (Index first = tasks.first(task); first < tasks.last(task); first += lanes) {
      fitter->fit(&runs[first], std::min(lanes, tasks.rows - first), [&] {
        if (wide && thread == 0) watched.poll();
        return !cancelled;
      });
    }
  });
}

}  // namespace
}  // namespace detail

void fit_rolling(const Columns& x, const Columns& y, const Windows& windows, const FitOutput& out,
                 double* predictions, const AddOptions& reading, const FitOptions& options) {
  using namespace detail;
  const Index size = size_of(Accumulator(x.cols(), y.cols()).state()) - 1;
  const Batch given(x, &y, reading.weights, reading.missing);
  windows.require_rows(given.rows);
  std::optional<OrderedRows> ordered;
  if (windows.series().moves_rows()) {
    ordered.emplace(given, windows.series(), reading.execution);
    const Fitter fitter(given.features, given.targets, options, out);
    for (Index row = 0; row < given.rows; ++row) {
      if (ordered->holds(row)) continue;
      fitter.skip(row, 0, 0, Status::too_few_rows);
      std::fill_n(predictions + row * given.targets, given.targets, detail::nan);
    }
  }
  const Batch& batch = ordered ? ordered->batch() : given;
  if (batch.rows == 0) return;
  const Index lanes = kernels().lanes;
  const Index doubles = moment::vectors(shape_of(batch));
  Index length = block_rows;
  while (length > least_run && length * doubles > suffix_doubles) length /= 2;
  const std::vector<WindowRun> runs = plan_runs(windows, batch.rows, length);
  const bool long_cores = std::any_of(runs.begin(), runs.end(), [](const WindowRun& run) {
    return MomentTree::whole_tiles(run.core()).size() > 0;
  });

  const auto count = static_cast<Index>(runs.size());
  const double cycles = static_cast<double>(batch.rows) *
                        static_cast<double>(800 + doubles * (batch.features + 17)) / 8;
  const Index runs_a_task =
      round_up(1 + static_cast<Index>(task_cycles / cycles * static_cast<double>(count)), lanes);
  const Segments tasks{count, runs_a_task, (count + runs_a_task - 1) / runs_a_task, cycles};
  const Index held = tasks.threads(reading.execution) * lanes * length +
                     (long_cores ? 2 * batch.rows / MomentTree::tile_rows : 0);
  require_memory(8 * static_cast<double>(held) * static_cast<double>(doubles),
                 [&] { return "windows of " + std::to_string(size) + " columns"; });

  std::optional<Forgetting> ages;
  const Forgetting* forgetting = windows.forgets() ? &ages.emplace(batch, windows) : nullptr;
  const State columns = described(given);
  const Rolling rolling{
      batch,
      columns,
      windows,
      forgetting,
      options,
      out,
      predictions,
      length,
      long_cores ? MomentTree(batch, forgetting, reading.execution) : MomentTree(forgetting)};
  std::fill_n(predictions + windows.series().row(0) * batch.targets, batch.targets, detail::nan);
  fit_runs(rolling, runs, tasks, reading.execution);
}

RollingFits fit_rolling(const Columns& x, const Columns& y, const Windows& windows,
                        const AddOptions& reading, const FitOptions& options) {
  RollingFits fits(x.rows(), x.cols(), y.cols());
  fits.predictions.resize(x.rows() * y.cols());
  fit_rolling(x, y, windows, fits.output(), fits.predictions.data(), reading, options);
  return fits;
}

}  // namespace gramian
