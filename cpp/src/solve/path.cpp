#include "gramian/path.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <string>

#include "kernels/kernels.hpp"
#include "parallel.hpp"
#include "solve/active_set.hpp"
#include "solve/descent.hpp"
#include "solve/many_targets.hpp"

namespace gramian {
namespace detail {
namespace {

/// Threads meet after about this many cycles each, so that cancelling never waits long.
constexpr double cycles_per_stage = 2e8;

/// `test` is centred, so its error is a sum of two squares: about its own mean, and of that mean.
std::vector<double> mean_squared_errors(const System& train, const System& test,
                                        const std::vector<DDVector>& coefs) {
  const Index size = train.features;
  DDVector apart(size + train.targets);
  for (Index j = 0; j < apart.size(); ++j) apart.set(j, test.mean[j] - train.mean[j]);
  std::vector<double> errors(train.targets);
  for (Index t = 0; t < train.targets; ++t) {
    const double bias = (apart[size + t] - kernels().dot(apart.from(), coefs[t].from(), size)).high;
    errors[t] = test.rss(t, coefs[t]) / test.weight.high + bias * bias;
  }
  return errors;
}

/// One system's solutions over a grid. The lasso penalty falls at each step, and each solution
/// starts from the one before.
class Walk {
 public:
  Walk(const Accumulator& sums, const Grid& grid, const SolveOptions& options)
      : system_(sums.state(), options.fit_intercept),
        grid_(grid),
        options_(options),
        order_(grid.l1s.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    std::stable_sort(order_.begin(), order_.end(),
                     [&](Index a, Index b) { return grid.l1s[a] > grid.l1s[b]; });
  }
  Walk(const Walk&) = delete;  // The active sets point at the system.
  Walk& operator=(const Walk&) = delete;

  [[nodiscard]] const System& system() const { return system_; }
  /// The point of the grid that a step visits.
  [[nodiscard]] Index point(Index step) const {
    return step - step % width() + order_[step % width()];
  }

  /// Each target's coefficients. Steps must be taken in order.
  std::vector<DDVector> take(Index step, const Execution& execution) {
    move_to(step, execution);
    if (!selects_columns(options_)) return solve_equation(system_, options_).of_targets;
    if (step % width() == 0) active_.clear();
    std::vector<DDVector> coefs;
    for (Index t = 0; t < system_.targets; ++t) {
      const Penalised problem(system_, t, options_);
      if (step % width() == 0)
        active_.emplace_back(problem, descend(problem, execution), execution);
      active_[t].minimise(problem, execution);
      coefs.push_back(active_[t].coef());
    }
    return coefs;
  }

  /// Takes a step, and gives each target's mean squared error on other rows.
  std::vector<double> errors(Index step, const System& test, const Execution& execution) {
    move_to(step, execution);
    std::optional<Inverse> inverse;
    if (!selects_columns(options_) && has_many_targets(system_)) {
      inverse = invert_in_double(system_, options_.alpha, execution);
    }
    if (!inverse) return mean_squared_errors(system_, test, take(step, execution));
    std::vector<double> errors = errors_by_inverse(system_, test, *inverse, execution);
    std::vector<Index> rest;
    for (Index t = 0; t < system_.targets; ++t) {
      if (std::isnan(errors[t])) rest.push_back(t);
    }
    if (rest.empty()) return errors;
    const System some = system_.of_targets(rest);
    const std::vector<double> precise =
        mean_squared_errors(some, test.of_targets(rest), solve_equation(some, options_).of_targets);
    for (std::size_t k = 0; k < rest.size(); ++k) errors[rest[k]] = precise[k];
    return errors;
  }

 private:
  void move_to(Index step, const Execution& execution) {
    options_.alpha = grid_.alphas[step / width()];
    options_.l1 = grid_.l1s[order_[step % width()]];
    options_.execution = execution;
  }
  [[nodiscard]] Index width() const { return static_cast<Index>(order_.size()); }

  System system_;
  const Grid& grid_;
  SolveOptions options_;
  std::vector<Index> order_;
  std::vector<ActiveSet> active_;
};

/// The number of points.
Index checked_size(const Grid& grid) {
  for (const double alpha : grid.alphas) require_penalty("alpha", alpha);
  for (const double l1 : grid.l1s) require_penalty("l1", l1);
  return static_cast<Index>(grid.alphas.size() * grid.l1s.size());
}

Accumulator merged(const std::vector<Accumulator>& blocks, const std::vector<Index>& chosen) {
  Accumulator sums(blocks[0].features(), blocks[0].targets());
  for (const Index block : chosen) {
    if (block < 0 || block >= static_cast<Index>(blocks.size())) {
      throw std::invalid_argument("a fold lists block " + std::to_string(block) + " of " +
                                  std::to_string(blocks.size()));
    }
    sums.merge(blocks[block]);
  }
  return sums;
}

/// A fold in progress. It holds nothing if the fold lacks rows.
struct Trial {
  std::optional<Walk> walk;
  std::optional<System> test;
};

}  // namespace
}  // namespace detail

std::vector<double> coefficient_path(const Accumulator& sums, const Grid& grid,
                                     const SolveOptions& options) {
  const Index points = detail::checked_size(grid);
  detail::Walk walk(sums, grid, options);
  const Index size = sums.targets() * sums.features();
  std::vector<double> path(points * size);
  for (Index step = 0; step < points; ++step) {
    auto out = path.begin() + walk.point(step) * size;
    for (const detail::DDVector& coef : walk.take(step, options.execution)) {
      out = std::copy(coef.high.begin(), coef.high.end(), out);
    }
  }
  return path;
}

std::vector<double> cross_validate(const std::vector<Accumulator>& blocks,
                                   const std::vector<Fold>& folds, const Grid& grid,
                                   const SolveOptions& options, bool per_target) {
  using namespace detail;
  if (blocks.empty()) throw std::invalid_argument("there are no blocks to cross-validate");
  const Index points = checked_size(grid);
  const auto count = static_cast<Index>(folds.size());
  const Index kept = per_target ? blocks[0].targets() : 1;
  std::vector<double> errors(points * kept * count, std::numeric_limits<double>::quiet_NaN());

  const Execution& execution = options.execution;
  const auto size = static_cast<double>(blocks[0].features());
  const auto targets = static_cast<double>(blocks[0].targets());
  const double cycles = 5e3 + size * size * (size / 32 + 20 * targets) + 100 * targets;
  const auto stage = static_cast<Index>(std::max(1.0, cycles_per_stage / cycles));
  const int threads = threads_for(execution, count, cycles * static_cast<double>(points * count));
  // Short folds share one start of the threads. Long ones go one to a thread, to bound memory.
  const Index together = threads * std::max<Index>(1, stage / std::max<Index>(1, points));
  for (Index first = 0; first < count; first += together) {
    const Index tasks = std::min(together, count - first);
    std::vector<Trial> trials(tasks);
    for (Index begin = 0; begin < points; begin += stage) {
      const Index end = std::min(points, begin + stage);
      const int crew = static_cast<int>(std::min<Index>(threads, tasks));
      parallel_for(tasks, crew, execution, [&](Index task, int thread) {
        auto& [walk, test] = trials[task];
        if (begin == 0) {
          const Accumulator fitted = merged(blocks, folds[first + task].train);
          const Accumulator held = merged(blocks, folds[first + task].test);
          if (fitted.rows() == 0 || held.rows() == 0) return;
          walk.emplace(fitted, grid, options);
          test.emplace(held.state(), true);
        }
        if (!walk || !test) return;
        const Execution own{crew == 1 ? execution.threads : 1,
                            thread == 0 ? execution.poll : nullptr};
        for (Index step = begin; step < end; ++step) {
          std::vector<double> each = walk->errors(step, *test, own);
          if (!per_target)
            each[0] =
                std::accumulate(each.begin(), each.end(), 0.0) / static_cast<double>(each.size());
          for (Index t = 0; t < kept; ++t)
            errors[(walk->point(step) * kept + t) * count + first + task] = each[t];
        }
        if (end == points) {
          walk.reset();
          test.reset();
        }
      });
    }
  }
  return errors;
}

}  // namespace gramian
