// How small problems are laid out, one to a lane. Offsets count vectors; a double-double takes two.
//
// A *row* is its weight, then its `size` values of [X, Y]. A weight of 0 is an absent row and one
// of -1 a dropped row, whatever their values. *Moments* are the counts, the weight, the means, and
// the Gram matrix about those means, packed as in a State. Being centred, they merge by adding
// positive terms alone, and need no shift that all their rows lie near.
#pragma once

#include "kernels/kernels.hpp"

namespace gramian::detail {

inline constexpr double dropped_weight = -1;
/// Of a row so old that its weight underflows. It adds to the count of rows alone.
inline constexpr double forgotten_weight = -2;

struct LaneProblem {
  Index features;
  Index targets;
  bool intercept;
  bool least_norm;       ///< Whether aliased columns take a share of the fit.
  bool identified_only;  ///< Whether a coefficient that they leave open has no error.
  /// Resolutions (see rank_rule.hpp) as shares of a column's length: each feature's type's,
  /// float64's, and the arithmetic's, which grows beyond `steady_rows`.
  const double* resolution;
  double fine_resolution;
  double noise;
  double steady_rows;
  /// The rank rule is tried on a pivot below this share of its column's raw squares.
  double small_pivot;
  /// The general solver's bounds: see solve/rank.hpp, min_norm.hpp and system.hpp.
  double last_bits;
  double most_surprise;
  double rss_slack;
  double negligible;
  /// Without an intercept: the columns surely span a constant if they leave less than the first
  /// share of its squares, and surely do not if they leave more than the second.
  double spans_below;
  double spans_not_above;
  /// A lane is in doubt unless its raw sums of squares and its weight lie within these bounds, and
  /// its squared condition below the last.
  double least_squares;
  double most_squares;
  double least_weight;
  double most_condition;
};

inline namespace GRAMIAN_ISA {

namespace moment {
inline constexpr Index rows = 0;
inline constexpr Index dropped = 1;
inline constexpr Index weight = 2;
GRAMIAN_INLINE Index mean(Index j) { return 4 + 2 * j; }
/// The entries of the Gram matrix before row i.
GRAMIAN_INLINE Index entries(Index features, Index i) {
  const Index rows = i < features ? i : features;
  return rows * (rows + 1) / 2 + (i - rows) * (features + 1);
}
/// j is at most i, and below it only if it is a feature.
GRAMIAN_INLINE Index gram(MomentShape shape, Index i, Index j) {
  return mean(shape.size) +
         2 * (entries(shape.features, i) + (j < shape.features ? j : shape.features));
}
GRAMIAN_INLINE Index vectors(MomentShape shape) { return gram(shape, shape.size, 0); }
}  // namespace moment

/// Where a fit's estimates are: first what the targets share, then each target's own.
struct EstimateLayout {
  Index features;

  /// Below zero where only the general solver can tell.
  static constexpr Index rank = 0;
  /// Standard errors for a sigma of 1: 0 for an aliased column, and below 0 or NaN if there is
  /// none.
  static constexpr Index intercept_error = 1;
  [[nodiscard]] GRAMIAN_INLINE static Index error(Index j) { return 2 + j; }
  [[nodiscard]] GRAMIAN_INLINE Index target(Index t) const {
    return error(features) + t * (coef + features);
  }
  // These count from `target(t)`.
  static constexpr Index rss = 0;
  static constexpr Index tss = 1;
  static constexpr Index intercept = 2;
  static constexpr Index prediction = 3;
  static constexpr Index coef = 4;
};

/// The vectors of work space that `solve_lanes` needs; enough for the other kernels too.
GRAMIAN_INLINE Index lane_work(MomentShape shape) {
  return 4 * (5 * shape.size + moment::entries(shape.features, shape.size));
}

}  // namespace GRAMIAN_ISA
}  // namespace gramian::detail
