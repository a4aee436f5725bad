// The normal equation that an accumulator stands for.
#pragma once

#include <vector>

#include "gramian/solve.hpp"
#include "linalg/gram.hpp"

namespace gramian::detail {

/// Below this, the low parts of a column's products underflow.
inline constexpr double smallest_squares = 1e-250;
inline constexpr double smallest_weight = 1e-100;
/// The root of the sums' relative error, with a margin for the solver's.
inline constexpr double arithmetic_noise = 0x1p-48;

/// The share of a column's length that rounding can explain, given its type's unit roundoff.
double input_resolution(double rounding);

/// The Gram matrix of [X, Y] about the means, or about zero where there is no intercept.
struct System {
  /// Throws std::invalid_argument if there are no rows, and BadValue if a column underflows.
  System(const State& state, bool intercept);
  /// Some of `whole`'s features, in rising order, and one of its targets.
  System(const System& whole, const std::vector<Index>& columns, Index target);

  DD operator()(Index i, Index j) const { return gram[packed(i, j)]; }
  /// X'y for one target.
  [[nodiscard]] DDVector right_side(Index target) const;
  /// The target's residual sum of squares under `coef`; 0 where that is below the sums' precision.
  [[nodiscard]] double rss(Index target, const DDVector& coef) const;
  /// Everything in a Solution that follows from each target's coefficients.
  [[nodiscard]] Solution solution(const std::vector<DDVector>& coefs) const;
  /// What decides the rank. A ridge makes the solution unique however the input was rounded.
  [[nodiscard]] const std::vector<double>& resolution_under(double ridge) const {
    return ridge > 0 ? noise : resolution;
  }

  Index features;
  Index targets;
  DD weight;
  DDVector gram;
  DDVector mean;  ///< All zero without an intercept.
  /// For each column, the length of a residual that the arithmetic cannot tell from none, and the
  /// length that rounding the input could explain as well. Both add up over a linear combination.
  std::vector<double> noise;
  std::vector<double> resolution;
};

}  // namespace gramian::detail
