#include "gramian/solve.hpp"

#include <algorithm>
#include <map>

#include "linalg/spare_factor.hpp"
#include "parallel.hpp"
#include "solve/absorbed.hpp"
#include "solve/condition.hpp"
#include "solve/equation.hpp"
#include "solve/lasso.hpp"
#include "solve/many_targets.hpp"
#include "solve/penalty.hpp"

namespace gramian {
namespace {

/// Targets that share a penalty are solved together.
Solution solve_by_penalty(const detail::System& system, const SolveOptions& options) {
  using namespace detail;
  require_one_each(options.alphas, system.targets);
  std::map<double, std::vector<Index>> by_alpha;
  for (Index t = 0; t < system.targets; ++t) {
    require_penalty("alpha", options.alphas[t]);
    by_alpha[options.alphas[t]].push_back(t);
  }
  const std::vector<std::pair<double, std::vector<Index>>> groups(by_alpha.begin(), by_alpha.end());
  const auto count = static_cast<Index>(groups.size());
  const Index size = system.features;
  const Execution& execution = options.execution;
  const auto side = static_cast<double>(size + 8);
  const int threads =
      threads_for(execution, count, static_cast<double>(count) * side * side * (side / 16 + 50));
  SolveOptions shared = options;
  shared.alphas = {};
  std::vector<Solution> parts(count);
  parallel_for(count, threads, execution, [&](Index k, int thread) {
    SolveOptions own = shared;
    own.alpha = groups[k].first;
    if (threads > 1) own.execution = {1, thread == 0 ? execution.poll : nullptr};
    parts[k] = solve_system(system.of_targets(groups[k].second), own);
  });

  Solution fit = parts[0];  // The least penalty leaves the most columns aliased.
  fit.targets = system.targets;
  fit.factor = nullptr;
  const auto gather = [&](std::vector<double> Solution::* field, Index width) {
    (fit.*field).resize(system.targets * width);
    for (Index k = 0; k < count; ++k) {
      auto from = (parts[k].*field).begin();
      for (const Index t : groups[k].second) {
        std::copy_n(from, width, (fit.*field).begin() + t * width);
        from += width;
      }
    }
  };
  gather(&Solution::coef, size);
  for (const auto field : {&Solution::intercept, &Solution::rss, &Solution::tss, &Solution::level})
    gather(field, 1);
  for (const Solution& part : parts) {
    fit.condition = std::max(fit.condition, part.condition);
    fit.digits = std::min(fit.digits, part.digits);
  }
  return fit;
}

}  // namespace

Solution detail::solve_system(const System& system, const SolveOptions& options) {
  if (!options.alphas.empty()) return solve_by_penalty(system, options);
  Coefficients found =
      selects_columns(options) ? solve_lasso(system, options) : solve_equation(system, options);
  Solution fit = system.solution(std::move(found.of_targets), found.rss);
  fit.aliased = std::move(found.aliased);
  fit.factor = std::move(found.factor);
  fit.rank -= static_cast<Index>(fit.aliased.size());
  set_condition(fit, found.squared_condition);
  return fit;
}

Solution solve(const Accumulator& sums, const SolveOptions& options) {
  detail::require_penalty("alpha", options.alpha);
  detail::require_penalty("l1", options.l1);
  const State& state = sums.state();
  std::optional<Solution> fit = detail::solve_many_targets(state, options);
  if (!fit) {
    detail::System system = detail::system_of(state, options.fit_intercept, options.absorbed);
    if (system.intercept) system.spare = state.spare;
    fit = detail::solve_system(system, options);
  }
  if (state.spare) state.spare->take();  // Frees it, if this fit had no use for it.
  return std::move(*fit);
}

}  // namespace gramian
