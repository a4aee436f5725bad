#include "solve/descent.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <utility>

#include "solve/homotopy.hpp"

namespace gramian::detail {
namespace {

/// Sweeps stop once they cost about what the active-set method would take to do their work.
constexpr Index least_sweep_limit = 40;
constexpr Index columns_per_sweep = 4;
/// Or once no step is over this share of the smallest coefficient, so that signs have settled.
constexpr double settled_share = 1e-3;
/// One sweep in this many visits the columns at 0 too, and so may be the last.
constexpr Index sweeps_per_full = 5;
/// With no more rows than columns, descent may need thousands of sweeps. It gets one for each so
/// many rows beyond the first few hundred, a small part of what the homotopy then takes.
constexpr Index rows_per_sweep = 16;
constexpr Index rows_without_sweeps = 512;

}  // namespace

DDVector descend(const Penalised& problem, const Execution& execution) {
  const System& system = *problem.system;
  const std::vector<double>& resolution = system.resolution_under(problem.ridge);
  const Index size = problem.size();
  const double* side = system.target_row(problem.target).high;
  DDVector start(size);
  Eigen::Map<Eigen::VectorXd> coef(start.high.data(), size);
  // What later columns add to each gradient is gathered a sweep ahead, so that only rows of the
  // packed triangle are read.
  Eigen::VectorXd later = Eigen::VectorXd::Zero(size);
  const bool wide = system.rows <= size && problem.ridge == 0 && problem.threshold.high > 0;
  const Index sweeps = wide ? (system.rows - rows_without_sweeps) / rows_per_sweep
                            : least_sweep_limit + size / columns_per_sweep;
  for (Index sweep = 0; sweep < sweeps; ++sweep) {
    const bool full = sweep % sweeps_per_full == 0;
    double moved = 0;
    double smallest = HUGE_VAL;
    for (Index j = 0; j < size; ++j) {
      const double from_later = std::exchange(later[j], 0.0);
      if (!full && coef[j] == 0) continue;
      const Eigen::Map<const Eigen::VectorXd> row(&system.gram.high[row_start(j)], j);
      const double squares = system(j, j).high + problem.ridge;
      if (squares <= resolution[j] * resolution[j]) continue;
      const double pull = side[j] - row.dot(coef.head(j)) - from_later;
      const double over = (problem.positive ? pull : std::abs(pull)) - problem.threshold.high;
      const double value = over > 0 ? std::copysign(over, pull) / squares : 0;
      const double length = std::sqrt(squares);
      moved = std::max(moved, std::abs(value - coef[j]) * length);
      coef[j] = value;
      if (value == 0) continue;
      later.head(j) += value * row;
      smallest = std::min(smallest, std::abs(value) * length);
    }
    if (execution.poll) execution.poll();
    if (full && moved <= settled_share * smallest) return start;
  }
  return wide ? follow_homotopy(problem, execution) : start;
}

}  // namespace gramian::detail
