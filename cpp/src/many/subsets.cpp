// The moments of a subset are some of the whole's. Subsets of one size are solved a lane each.
#include "gramian/subsets.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <string>

#include "linalg/gram.hpp"
#include "machine.hpp"
#include "many/fitter.hpp"

namespace gramian {
namespace detail {
namespace {

/// Enough to hide the cost of setting up a task's fitter.
constexpr Index task_subsets = 128;
/// A subset's results take at most this much for each target and feature, and as much for four
/// more.
constexpr double bytes_per_coefficient = 18;

/// Subsets of one size, in dictionary order from `columns` on.
struct Task {
  Range subsets;
  std::vector<Index> columns;
};

/// Moves to the next subset of the same size, if there is one.
bool advance(std::vector<Index>& columns, Index features) {
  auto moved = columns.end();
  while (moved != columns.begin() && moved[-1] == features - (columns.end() - moved) - 1) --moved;
  if (moved == columns.begin()) return false;
  std::iota(moved - 1, columns.end(), moved[-1] + 1);
  return true;
}

std::vector<Task> plan_tasks(Index features, Index most) {
  std::vector<Task> tasks;
  for (Index size = 0, count = 0; size <= std::min(most, features); ++size) {
    std::vector<Index> columns(size);
    std::iota(columns.begin(), columns.end(), 0);
    Index k = 0;
    for (bool more = true; more; more = advance(columns, features)) {
      if (k++ % task_subsets == 0) tasks.push_back({{count, count}, columns});
      tasks.back().subsets.last = ++count;
    }
  }
  return tasks;
}

struct Subsets {
  const Accumulator& sums;
  const FitOptions& options;
  const FitOutput& out;
  std::uint8_t* included;
  std::vector<double> moments = {};
  bool one_type = true;  ///< Lanes share their columns' types.

  void fit(const Task& task) const {
    const Index lanes = kernels().lanes;
    const auto size = static_cast<Index>(task.columns.size());
    Fits fits(lanes, size, sums.targets());
    LaneFitter fitter(sums.select(task.columns).state(), options, fits.output());
    const LaneArrays chosen(moment::vectors({size, size + sums.targets()}));
    chosen.clear();
    std::vector<std::vector<Index>> columns(lanes);
    std::vector<Index> next = task.columns;
    const bool in_lanes = one_type && size > 0;
    for (Index first = task.subsets.first; first < task.subsets.last; first += lanes) {
      const Index used = std::min(lanes, task.subsets.last - first);
      for (Index lane = 0; lane < used; ++lane) {
        columns[lane] = next;
        advance(next, sums.features());
        if (in_lanes) gather(columns[lane], chosen.lane(lane));
      }
      if (in_lanes) fitter.solve(chosen[0]);
      for (Index lane = 0; lane < used; ++lane) {
        in_lanes ? void(fitter.write_lane(lane, lane))
                 : fitter.fit(lane, sums.select(columns[lane]), {1});
        spread(fits, lane, columns[lane], first + lane);
      }
    }
  }

  void gather(const std::vector<Index>& columns, Lane to) const {
    const Index whole = sums.features() + sums.targets();
    const auto features = static_cast<Index>(columns.size());
    const Index size = features + sums.targets();
    const auto source = [&](Index j) { return j < features ? columns[j] : j + whole - size; };
    const auto copy = [&](Index at, Index from) {
      to[at] = moments[from];
      to[at + 1] = moments[from + 1];
    };
    for (Index at = 0; at < moment::mean(0); ++at) to[at] = moments[at];
    for (Index i = 0; i < size; ++i) {
      const Index row = source(i);
      copy(moment::mean(i), moment::mean(row));
      for (Index j = 0; j < std::min(i, features); ++j) {
        copy(moment::gram({features, size}, i, j),
             moment::gram({sums.features(), whole}, row, columns[j]));
      }
      copy(moment::gram({features, size}, i, i), moment::gram({sums.features(), whole}, row, row));
    }
  }

  /// Writes fit k of some columns as fit i of all.
  void spread(const Fits& fits, Index k, const std::vector<Index>& columns, Index i) const {
    const Index features = sums.features();
    const Index targets = sums.targets();
    const auto size = static_cast<Index>(columns.size());
    const auto scatter = [&](auto* to, auto rest, auto value) {
      std::fill_n(to, features, rest);
      for (Index j = 0; j < size; ++j) to[columns[j]] = value(j);
    };
    scatter(included + i * features, 0, [](Index) { return 1; });
    if (out.aliased != nullptr)
      scatter(out.aliased + i * features, 0, [&](Index j) { return fits.aliased[k * size + j]; });
    for (Index t = 0; t < targets; ++t) {
      const Index from = k * targets + t;
      const Index to = i * targets + t;
      scatter(out.coef + to * features, 0.0, [&](Index j) { return fits.coef[from * size + j]; });
      scatter(out.std_err + to * features, std::numeric_limits<double>::quiet_NaN(),
              [&](Index j) { return fits.std_err[from * size + j]; });
      out.intercept[to] = fits.intercept[from];
      out.intercept_std_err[to] = fits.intercept_std_err[from];
      out.sigma[to] = fits.sigma[from];
      out.r2[to] = fits.r2[from];
    }
    out.df_resid[i] = fits.df_resid[k];
    out.rows[i] = fits.rows[k];
    out.dropped[i] = fits.dropped[k];
    out.rank[i] = fits.rank[k];
    out.status[i] = fits.status[k];
  }
};

}  // namespace
}  // namespace detail

Index count_subsets(const Accumulator& sums, Index most) {
  if (most < 0) throw std::invalid_argument("a subset cannot have fewer than 0 features");
  const auto features = static_cast<double>(sums.features());
  const double each =
      detail::bytes_per_coefficient * (features + 4) * static_cast<double>(sums.targets());
  double count = 1;
  double of_size = 1;
  for (Index k = 1; k <= std::min(most, sums.features()); ++k) {
    of_size = of_size * (features + 1 - static_cast<double>(k)) / static_cast<double>(k);
    count += of_size;
    detail::require_memory(count * each, [&] {
      return "subsets of up to " + std::to_string(k) + " of " + std::to_string(sums.features()) +
             " features";
    });
  }
  return static_cast<Index>(count);
}

void fit_subsets(const Accumulator& sums, Index most, const FitOutput& out, std::uint8_t* included,
                 const FitOptions& options, const Execution& execution) {
  using namespace detail;
  const Index count = count_subsets(sums, most);
  Subsets subsets{sums, options, out, included};
  subsets.moments.resize(moment::vectors(shape_of(sums.state())));
  write_moments(sums.state(), {subsets.moments.data(), 1});
  const double* rounding = sums.state().rounding.data() + 1;
  subsets.one_type = std::all_of(rounding, rounding + sums.features(),
                                 [&](double own) { return own == rounding[0]; });
  const std::vector<Task> tasks = plan_tasks(sums.features(), most);
  const auto tasks_count = static_cast<Index>(tasks.size());
  const double cycles = 1000 * static_cast<double>(count * sums.targets());
  parallel_for(tasks_count, threads_for(execution, tasks_count, cycles), execution,
               [&](Index k, int) { subsets.fit(tasks[k]); });
}

SubsetFits fit_subsets(const Accumulator& sums, Index most, const FitOptions& options,
                       const Execution& execution) {
  const Index count = count_subsets(sums, most);
  SubsetFits fits(count, sums.features(), sums.targets());
  fits.included.resize(count * sums.features());
  fit_subsets(sums, most, fits.output(), fits.included.data(), options, execution);
  return fits;
}

}  // namespace gramian
