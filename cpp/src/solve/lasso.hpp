// Lasso, elastic net and non-negative fits.
#pragma once

#include "solve/equation.hpp"

namespace gramian::detail {

/// Coordinate descent guesses the signs, and the normal equation of those columns gives the values.
/// Where they fail the optimality conditions, the active-set method takes over.
/// `guess`, if it is given, stands in for the descent; the system then has one target.
Coefficients solve_lasso(const System& system, const SolveOptions& options,
                         const DDVector* guess = nullptr);

}  // namespace gramian::detail
