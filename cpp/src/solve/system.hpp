// The normal equation that an accumulator stands for.
#pragma once

#include <vector>

#include "gramian/solve.hpp"
#include "linalg/gram.hpp"
#include "linalg/rank_rule.hpp"

namespace gramian::detail {

/// The root of the sums' relative error, with a margin for the solver's.
inline constexpr double arithmetic_noise = 0x1p-48;
/// Rows may have been added one at a time, with roundings that all lean one way. Beyond this many,
/// that could outgrow the arithmetic's noise.
inline constexpr double steady_rows = 2048;

/// The share of the TSS that the features' rounding excuses. In columns far from 0, it moves the
/// fitted values by many relative resolutions of y's spread.
constexpr double negligible_share(double coarsest) {
  const double moved = 256 * coarsest;
  return std::clamp(moved * moved, 1e-20, 1e-5);
}

/// Columns span a constant only if they leave less than this share of its length, given their
/// coarsest relative resolution. Without this cap, the huge coefficients of an ill-conditioned
/// design would excuse any residual.
constexpr double constant_margin(double coarsest) { return std::max(1e-10, 4 * coarsest); }

/// The Gram matrix of [X, Y] about the means, or about zero where there is no intercept. Like the
/// sums, it has no products of one target with another.
struct System {
  /// Throws std::invalid_argument if there are no rows, and BadValue if a column underflows.
  /// Rank is judged against each column's length about zero. Where the sums are of columns that
  /// have had something projected out, `lengths` gives those of [X, Y] from before.
  System(const State& state, bool fit_intercept, const std::vector<double>& lengths = {})
      : System(state, fit_intercept, lengths, state.targets) {}
  /// With only the first `held` targets.
  System(const State& state, bool fit_intercept, const std::vector<double>& lengths, Index held);
  /// Some of `whole`'s features, in any order, and one of its targets.
  System(const System& whole, const std::vector<Index>& columns, Index target)
      : System(whole, columns, std::vector<Index>{target}) {}
  System(const System& whole, const std::vector<Index>& columns, const std::vector<Index>& chosen);

  /// Replaces the targets by `count` others of the state that it was made from, at most as many
  /// as it was made with.
  void take_targets(const State& state, const Index* chosen, Index count);
  /// The same features, with only these targets.
  [[nodiscard]] System of_targets(const std::vector<Index>& chosen) const;

  DD operator()(Index i, Index j) const { return gram[Packing{features}(i, j)]; }
  /// X'y and then y'y.
  [[nodiscard]] ConstSpan target_row(Index target) const {
    return gram.from(Packing{features}.start(features + target));
  }
  [[nodiscard]] DD centered_squares(Index j) const {
    return intercept ? (*this)(j, j) : about_means[j];
  }
  /// X'y for one target.
  [[nodiscard]] DDVector right_side(Index target) const { return products(features + target); }
  /// X'z for column j of [X, Y].
  [[nodiscard]] DDVector products(Index j) const;
  /// y'y - 2 b'X'y + b'X'X b, for b = `coef`.
  [[nodiscard]] DD residual_squares(Index target, const DDVector& coef) const;
  /// The error that the sums' precision leaves in that.
  [[nodiscard]] double rss_noise(Index target, const DDVector& coef) const {
    return rss_noise(target, coef.high.data());
  }
  [[nodiscard]] double rss_noise(Index target, const double* coef) const;
  /// `residual_squares`, rounded; 0 where it is below its noise.
  [[nodiscard]] double rss(Index target, const DDVector& coef) const;
  /// The target's squares about its mean, or about zero if it is not `centered` and there is no
  /// intercept. Likewise 0 where they are noise.
  [[nodiscard]] DD tss(Index target, bool centered) const;
  /// A rise in the RSS that the features' rounding could cause even where y has no noise.
  [[nodiscard]] double negligible_squares(Index target) const;
  /// Whether any feature is coarser than float64.
  [[nodiscard]] bool coarse() const { return coarsest > relative_resolution(0); }
  /// Everything in a Solution that follows from each target's coefficients. `known_rss` may be
  /// empty.
  [[nodiscard]] Solution solution(std::vector<DDVector> coefs,
                                  const std::vector<double>& known_rss = {}) const;
  /// A solution of zeros, for this many targets.
  [[nodiscard]] Solution blank_solution(Index count) const;
  /// Makes a target's coefficients number `place` of `fit`. It clears those that are noise.
  void write_target(Index target, Span coef, double rss, Solution& fit, Index place) const;
  /// What decides the rank. A ridge makes the solution unique however the input was rounded.
  [[nodiscard]] const std::vector<double>& resolution_under(double ridge) const {
    return ridge > 0 ? noise : resolution;
  }

  Index features;
  Index targets;
  bool intercept;
  bool weighted;
  std::int64_t rows;
  DD weight;
  DDVector gram;
  DDVector mean;         ///< All zero without an intercept.
  DDVector totals;       ///< X'1, about zero. Empty with an intercept.
  DDVector about_means;  ///< Each column's squares about its mean. Likewise.
  /// Each column's resolution (see rank_rule.hpp): that of the arithmetic alone, with the input's
  /// rounding as well, and as that would be if the input were float64.
  std::vector<double> noise;
  std::vector<double> resolution;
  std::vector<double> fine_resolution;
  double coarsest = 0;                 ///< The largest relative resolution of a feature.
  std::shared_ptr<SpareFactor> spare;  ///< The state's, if the system has an intercept.

 private:
  /// Makes the state's column `place` column i, given its length or else NaN.
  void take_column(const State& state, Index place, Index i, double length);

  /// The state's sums and shifts of the features, with room for one target's.
  DDVector sums_;
  DDVector shift_;
};

/// Throws std::invalid_argument unless the solution has the system's shape.
void require_solution_of(const System& system, const Solution& fit);

}  // namespace gramian::detail
