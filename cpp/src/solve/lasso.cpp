#include "solve/lasso.hpp"

#include <algorithm>
#include <cmath>

#include "solve/active_set.hpp"
#include "solve/descent.hpp"

namespace gramian::detail {
namespace {

/// The minimum over the columns that a point uses, if they kept their signs.
struct Restricted {
  DDVector coef;
  double squared_condition;
  bool keeps_signs;
};

Restricted solve_on_support(const Penalised& problem, const DDVector& point, SolveOptions options) {
  std::vector<Index> support;
  for (Index j = 0; j < point.size(); ++j) {
    if (point.high[j] != 0) support.push_back(j);
  }
  const auto sign = [&](Index k) { return std::copysign(1.0, point.high[support[k]]); };
  System part(*problem.system, support, problem.target);
  for (Index k = 0; k < part.features; ++k) {
    part.gram.set(packed(part.features, k), problem.side(support[k], sign(k)));
  }
  options.collinear = Collinear::drop;
  const Coefficients found = solve_equation(part, options);
  Restricted restricted{DDVector(point.size()), found.squared_condition, true};
  for (Index k = 0; k < part.features; ++k) {
    const DD value = found.of_targets[0][k];
    restricted.coef.set(support[k], value);
    restricted.keeps_signs = restricted.keeps_signs && sign(k) * value.high > 0;
  }
  return restricted;
}

}  // namespace

Coefficients solve_lasso(const System& system, const SolveOptions& options, const DDVector* guess) {
  const Execution& execution = options.execution;
  Coefficients found;
  for (Index t = 0; t < system.targets; ++t) {
    const Penalised problem(system, t, options);
    const DDVector start = guess != nullptr ? *guess : descend(problem, execution);
    Restricted best = solve_on_support(problem, start, options);
    if (!best.keeps_signs || !find_candidates(problem, best.coef).empty()) {
      ActiveSet active(problem, start, execution);
      active.minimise(problem, execution);
      best.coef = active.coef();
      best.squared_condition = solve_on_support(problem, best.coef, options).squared_condition;
      for (const Index j : active.ties(execution)) found.aliased.push_back(j);
    }
    found.of_targets.push_back(std::move(best.coef));
    found.squared_condition = std::max(found.squared_condition, best.squared_condition);
  }
  std::vector<Index>& aliased = found.aliased;
  std::sort(aliased.begin(), aliased.end());
  aliased.erase(std::unique(aliased.begin(), aliased.end()), aliased.end());
  return found;
}

}  // namespace gramian::detail
