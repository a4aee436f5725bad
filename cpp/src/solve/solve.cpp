#include "gramian/solve.hpp"

#include <algorithm>
#include <cmath>

#include "solve/absorbed.hpp"
#include "solve/equation.hpp"
#include "solve/lasso.hpp"
#include "solve/penalty.hpp"

namespace gramian {
namespace {

/// The relative error of the sums and the solver, which the squared condition multiplies.
constexpr double gram_error = 0x1p-102;

}  // namespace

Solution detail::solve_system(const System& system, const SolveOptions& options) {
  Coefficients found =
      selects_columns(options) ? solve_lasso(system, options) : solve_equation(system, options);
  Solution fit = system.solution(found.of_targets);
  fit.aliased = std::move(found.aliased);
  fit.factor = std::move(found.factor);
  fit.rank -= static_cast<Index>(fit.aliased.size());
  fit.condition = std::sqrt(found.squared_condition);
  fit.digits = std::max(0.0, -std::log10(std::max(0x1p-53, gram_error * found.squared_condition)));
  return fit;
}

Solution solve(const Accumulator& sums, const SolveOptions& options) {
  detail::require_penalty("alpha", options.alpha);
  detail::require_penalty("l1", options.l1);
  return detail::solve_system(
      detail::system_of(sums.state(), options.fit_intercept, options.absorbed), options);
}

}  // namespace gramian
