// Lasso, elastic net and non-negative fits.
#pragma once

#include "solve/equation.hpp"

namespace gramian::detail {

/// Coordinate descent guesses the signs, and the normal equation of those columns gives the values.
/// Where they fail the optimality conditions, the active-set method takes over.
Coefficients solve_lasso(const System& system, const SolveOptions& options);

}  // namespace gramian::detail
