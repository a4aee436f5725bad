// The normal equation, with a ridge: LDLT in double where that can be refined, else in
// double-double.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "linalg/matrix.hpp"
#include "solve/system.hpp"

namespace gramian::detail {

struct Coefficients {
  std::vector<DDVector> of_targets;
  std::vector<Index> aliased;
  double squared_condition = 1;
  std::shared_ptr<const Ldlt> factor = {};  ///< As in `Solution`.
  std::vector<double> rss = {};             ///< Empty, or each target's.
};

/// That of X'X + ridge I, and its norm once the matrix is scaled to a unit diagonal.
struct Inverse {
  Matrix matrix;
  double ridge;
  double norm;
  double squared_condition;
  /// Solves the scaled equations in place, by the factor that it came from.
  std::function<void(double*)> solve;
};

/// Nothing where a column might be aliased.
std::optional<Inverse> invert_in_double(const System& system, double ridge,
                                        const Execution& execution);

/// One target's coefficients, to the precision of the system.
DDVector refine_by_inverse(const System& system, const Inverse& inverse, Index target);

/// Ignores `l1` and `positive`.
Coefficients solve_equation(const System& system, const SolveOptions& options);

/// As in rank.hpp, where no factor is at hand. One in double nearly always settles it.
bool spans_constant(const System& system, const Execution& execution);

/// `gramian::solve`, for a system in hand and options that have been checked.
Solution solve_system(const System& system, const SolveOptions& options);

}  // namespace gramian::detail
