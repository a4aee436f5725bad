// All that a covariance knows of an estimator. The estimator solves Q'We = 0, where the columns Q
// are orthogonal under the weights W, and e is the residual. With x a row of [1, X], and with C
// such that Q = [1, X] C,
//
//   score  s = w e x      meat  M = sum of s s', over rows or over clusters
//   bread  B = inv(Q'WQ) C'      covariance of the coefficients on Q = B M B'
//
// Least squares takes the design itself, made orthogonal, for Q. Two-stage least squares takes
// its first stage's design, and absorbed effects count among the parameters.
#pragma once

#include <cmath>
#include <limits>
#include <memory>
#include <mutex>
#include <vector>

#include "linalg/gram.hpp"

namespace gramian::detail {

class Leverage;

inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// The coefficients of a linear combination of the leading columns of [1, X, y] - shift, where y
/// is one of the targets.
using LinearCombination = DDVector;

struct Bread {
  [[nodiscard]] bool kept(Index k) const { return inverse_squares.high[k] != 0; }
  [[nodiscard]] double length(Index k) const { return 1 / std::sqrt(inverse_squares.high[k]); }

  std::vector<LinearCombination> columns;  ///< Of Q. None is shorter than one before it.
  DDVector inverse_squares;  ///< 1 / q'Wq, or 0 for a column that the model leaves out.
};

/// B M B', packed as the meat M is.
DDVector sandwich(const Bread& bread, const DDVector& meat, const Execution& execution);

struct DegreesOfFreedom {
  [[nodiscard]] double residual() const { return n - parameters; }

  double n;  ///< Rows, or with frequency weights their sum.
  double parameters;
  double nested = 0;  ///< Parameters that lie within one cluster each, and cost its errors nothing.
};

struct Equations {
  /// The columns of [1, X], which is also the place of the first target.
  [[nodiscard]] Index size() const { return 1 + sums.features; }
  /// The equations that share this bread, each with a residual of its own.
  [[nodiscard]] Index targets() const { return static_cast<Index>(residuals.size()); }
  /// The y in a residual. Equations beyond the targets of the sums are first stages, and use none.
  [[nodiscard]] Index y_of(Index target) const { return target < sums.targets ? target : 0; }
  [[nodiscard]] DegreesOfFreedom df_of(Index target) const {
    return {df.n, target < sums.targets ? df.parameters : first_stage_parameters, df.nested};
  }
  [[nodiscard]] double sigma(Index target) const {
    const double residual = df_of(target).residual();
    return residual > 0 ? std::sqrt(rss[target] / residual) : not_a_number;
  }
  /// Scores are taken over sigma, which keeps their sums at the scale of the fit's own.
  [[nodiscard]] double score_scale(Index t) const { return sigma(t) > 0 ? 1 / sigma(t) : 0; }

  const State& sums;  ///< Of the columns that a second pass reads.
  const Bread& bread;
  std::vector<LinearCombination> residuals;  ///< One a target.
  std::vector<double> rss;
  DegreesOfFreedom df;
  bool frequency;  ///< Whether a weight repeats its row.
  double first_stage_parameters = 0;

  /// The batches of one stream have the same sparse columns, and so share the work for leverage.
  mutable std::shared_ptr<const Leverage> last_leverage = {};
  mutable std::mutex leverage_mutex = {};
};

}  // namespace gramian::detail
