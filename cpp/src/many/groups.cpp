// Unless a table serves them better, rows are sorted into groups. Small groups are then summed and
// solved one to a lane. Large ones fill the vectors by themselves, and go through an Accumulator.
#include "gramian/groups.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "many/fitter.hpp"
#include "many/group_sums.hpp"
#include "many/group_table.hpp"
#include "rows/pass.hpp"
#include "rows/selection.hpp"

namespace gramian {
namespace detail {
namespace {

/// Beyond these, the faster products of a pass outweigh its slower start and solve.
constexpr Index most_lane_rows = 1024;
constexpr Index most_lane_columns = 128;
/// Cells that a task copies: enough to hide its start, few enough to stay in cache.
constexpr Index task_cells = 1 << 15;
/// Large groups are summed in waves whose sums take about this much memory.
constexpr double wave_bytes = 2e8;

double solving_cycles(Index size) { return static_cast<double>(size * size * (size + 400)); }

/// The groups of at most `limit` rows, smallest first, so that lanes finish together.
std::vector<Index> small_groups(const Grouping& grouping, Index limit) {
  std::vector<Index> next(limit + 2);
  for (Index g = 0; g < grouping.groups(); ++g) {
    if (grouping.size(g) <= limit) ++next[grouping.size(g) + 1];
  }
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::vector<Index> sorted(next.back());
  for (Index g = 0; g < grouping.groups(); ++g) {
    if (grouping.size(g) <= limit) sorted[next[grouping.size(g)]++] = g;
  }
  return sorted;
}

class SmallGroups {
 public:
  SmallGroups(const GroupedRows& all, const FitOptions& options, const FitOutput& out)
      : all_(all),
        chosen_(all.x, all.y, all.options.weights),
        summer_(all.x.cols() + all.y.cols()),
        moments_(moment::vectors(all.x.cols() + all.y.cols())),
        fitter_(Batch(all.x, &all.y, all.options.weights, all.options.missing), options, out) {}

  void fit(const Index* groups, Index count) {
    const Grouping& grouping = all_.grouping;
    rows_.clear();
    for (Index k = 0; k < count; ++k) {
      rows_.insert(rows_.end(), grouping.rows(groups[k]), grouping.rows(groups[k] + 1));
    }
    chosen_.choose(rows_.data(), static_cast<Index>(rows_.size()));
    try {
      fit_chosen(groups, count);
    } catch (const BadValue& error) {
      throw among_all(error, rows_.data());
    }
  }

 private:
  void fit_chosen(const Index* groups, Index count) {
    const Batch batch(chosen_.x(), &chosen_.y(), chosen_.weights(), all_.options.missing);
    RowReader reader(batch);
    Ranges ranges;
    Index row = 0;
    for (Index first = 0; first < count; first += kernels().lanes) {
      const Index lanes = std::min(kernels().lanes, count - first);
      ranges.resize(lanes);
      for (Index lane = 0; lane < lanes; ++lane) {
        ranges[lane] = {row, row + all_.grouping.size(groups[first + lane])};
        row = ranges[lane].last;
      }
      moments_.clear();
      summer_.add(moments_[0], reader, ranges);
      fitter_.solve(moments_[0]);
      for (Index lane = 0; lane < lanes; ++lane) fitter_.write_lane(groups[first + lane], lane);
    }
  }

  const GroupedRows& all_;
  std::vector<Index> rows_;
  Selection chosen_;
  LaneSummer summer_;
  LaneArrays moments_;
  LaneFitter fitter_;
};

void fit_small(const GroupedRows& all, const FitOptions& options, const FitOutput& out) {
  const Index size = all.x.cols() + all.y.cols();
  const std::vector<Index> groups = small_groups(all.grouping, most_lane_rows);
  const auto count = static_cast<Index>(groups.size());
  std::vector<Index> cuts{0};
  Index cells = 0;
  double cycles = 0;
  for (Index k = 1; k <= count; ++k) {
    cells += (all.grouping.size(groups[k - 1]) + size) * size;
    if (k < count && (cells < task_cells || k % max_lanes != 0)) continue;
    cuts.push_back(k);
    cycles += static_cast<double>(std::exchange(cells, 0) * (size + 30)) / 2;
  }
  for_segments(
      {count, 1, static_cast<Index>(cuts.size()) - 1, cycles}, all.options.execution,
      [&] { return SmallGroups(all, options, out); },
      [&](SmallGroups& task, Index k) { task.fit(&groups[cuts[k]], cuts[k + 1] - cuts[k]); });
}

/// Calls fit(k, execution) for each k below `count`.
template <class Fit>
void for_fits(Index count, Index size, const Execution& execution, Fit fit) {
  const int threads =
      threads_for(execution, count, static_cast<double>(count) * solving_cycles(size));
  const Execution quiet{1};
  parallel_for(count, threads, execution,
               [&](Index k, int thread) { fit(k, thread == 0 ? execution : quiet); });
}

void fit_large(const GroupedRows& all, const std::vector<Index>& groups, const FitOptions& options,
               const FitOutput& out) {
  std::vector<bool> overflows(groups.size());
  const std::vector<Accumulator> sums = all.sums(groups, &overflows);
  const Fitter fitter(all.x.cols(), all.y.cols(), options, out);
  for_fits(static_cast<Index>(groups.size()), all.x.cols() + all.y.cols(), all.options.execution,
           [&](Index k, const Execution& execution) {
             if (overflows[k]) {
               fitter.skip(groups[k], all.grouping.size(groups[k]), 0, Status::out_of_range);
             } else {
               fitter.fit(groups[k], sums[k], execution);
             }
           });
}

}  // namespace
}  // namespace detail

void fit_groups(const Columns& x, const Columns& y, const View& labels, Index groups,
                const FitOutput& out, const AddOptions& reading, const FitOptions& options) {
  using namespace detail;
  const Index size = size_of(Accumulator(x.cols(), y.cols()).state());
  const Batch batch(x, &y, reading.weights, reading.missing);
  if (fit_by_table(batch, Labels(labels, batch.rows, groups), options, out, reading.execution))
    return;
  const GroupedRows all(x, y, labels, groups, reading);
  const bool narrow = size <= most_lane_columns;
  if (narrow) fit_small(all, options, out);
  std::vector<Index> wave;
  for (Index g = 0; g < groups; ++g) {
    if (narrow && all.grouping.size(g) <= most_lane_rows) continue;
    wave.push_back(g);
    if (static_cast<double>(wave.size()) * sums_bytes(size) < wave_bytes) continue;
    fit_large(all, wave, options, out);
    wave.clear();
  }
  fit_large(all, wave, options, out);
}

Fits fit_groups(const Columns& x, const Columns& y, const View& labels, Index groups,
                const AddOptions& reading, const FitOptions& options) {
  Fits fits(std::max<Index>(groups, 0), x.cols(), y.cols());
  fit_groups(x, y, labels, groups, fits.output(), reading, options);
  return fits;
}

void fit_sums(const std::vector<const Accumulator*>& sums, Index features, Index targets,
              const FitOutput& out, const FitOptions& options, const Execution& execution) {
  for (const Accumulator* one : sums) {
    if (one == nullptr || one->features() != features || one->targets() != targets) {
      throw std::invalid_argument("all sums must have " + std::to_string(features) +
                                  " features and " + std::to_string(targets) + " targets");
    }
  }
  const detail::Fitter fitter(features, targets, options, out);
  detail::for_fits(static_cast<Index>(sums.size()), features + targets, execution,
                   [&](Index k, const Execution& own) { fitter.fit(k, *sums[k], own); });
}

}  // namespace gramian
