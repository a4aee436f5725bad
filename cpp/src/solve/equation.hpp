// The normal equation, with a ridge: LDLT in double where that can be refined, else in
// double-double.
#pragma once

#include <vector>

#include "solve/system.hpp"

namespace gramian::detail {

struct Coefficients {
  std::vector<DDVector> of_targets;
  std::vector<Index> aliased;
  double squared_condition = 1;
};

/// Ignores `l1` and `positive`.
Coefficients solve_equation(const System& system, const SolveOptions& options);

}  // namespace gramian::detail
