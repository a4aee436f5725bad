// From sums to coefficients.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "gramian/accumulator.hpp"
#include "gramian/execution.hpp"

namespace gramian {
namespace detail {
class Ldlt;
}

/// Which solution to give where columns depend on each other.
enum class Collinear : std::uint8_t {
  min_norm,  ///< The one whose coefficients, intercept aside, have the least norm.
  drop,      ///< The one in which aliased columns get 0.
};

/// What was projected out of the columns before they were summed, as in absorb.hpp. It spans a
/// constant, so the fit takes no intercept. Left empty, nothing was.
struct Absorbed {
  double parameters = 0;
  double nested = 0;  ///< Those of them that clustered errors do not count.
  /// For each column of [X, Y]: its length about zero from before, against which its rank is
  /// judged, and a bound on the length of the projection's error.
  std::vector<double> lengths = {};
  std::vector<double> errors = {};
  std::vector<double> tss = {};  ///< Each target's, about its mean, from before.
};

struct SolveOptions {
  bool fit_intercept = true;
  /// Ridge: minimise RSS + alpha |coef|^2. The intercept is never penalised.
  double alpha = 0;
  /// With `l1` or `positive` it is always `drop`.
  Collinear collinear = Collinear::min_norm;
  /// Lasso: add 2 W l1 |coef|_1, where W is the sum of the weights.
  double l1 = 0;
  /// Keep the coefficients from being negative.
  bool positive = false;
  Execution execution = {};
  Absorbed absorbed = {};
  /// A ridge penalty for each target. Unless it is empty, it stands in for `alpha`, and the
  /// solution's `aliased` and `condition` are the worst among the targets.
  std::vector<double> alphas = {};
};

/// A solution that expects fewer correct digits than this deserves a warning.
inline constexpr double least_digits = 8;

struct Solution {
  Index features = 0;
  Index targets = 0;
  std::vector<double> coef;       ///< Target t's coefficient j is `coef[t * features + j]`.
  std::vector<double> intercept;  ///< One a target.
  /// The weighted residual sum of squares of each target, and the total one: about the target's
  /// mean with an intercept, about zero without.
  std::vector<double> rss;
  std::vector<double> tss;
  /// A point among the data, and each target's prediction there. Predicting from this point
  /// loses no digits to large offsets.
  std::vector<double> center;
  std::vector<double> level;
  /// Columns that earlier ones (and the intercept) explain to within the input's rounding; for
  /// float32 and float16, only those that the fit can do without. With `l1` or `positive`: columns
  /// at 0 that could stand in for selected ones at no cost.
  std::vector<Index> aliased;
  Index rank = 0;  ///< `features` less the aliased ones.
  /// An estimate of the 2-norm condition of the kept columns, centred if there is an intercept
  /// and scaled to unit length, and of the correct digits that it leaves the coefficients. With
  /// `l1` or `positive`, the kept columns are those whose coefficients are not 0.
  double condition = 1;
  double digits = 0;
  /// The double-double factor of a least-squares fit that needed one, for inference to reuse.
  std::shared_ptr<const detail::Ldlt> factor;
};

/// Solves the normal equation by LDLT; with `l1` or `positive`, on the columns that meet the
/// optimality conditions. Throws std::invalid_argument if no row has been added, and BadValue for a
/// column whose squares underflow.
Solution solve(const Accumulator& sums, const SolveOptions& options = {});

/// 1 - rss / tss, or NaN unless tss is positive.
double r_squared(double rss, double tss);

/// How much of each target a fit explains.
struct Goodness {
  /// Whether `tss` is about the mean: if there is an intercept, or the columns span a constant.
  /// Otherwise it is about zero.
  bool centered = false;
  std::vector<double> tss;
  std::vector<double> explained;  ///< `tss` less the RSS.
  std::vector<double> r2;
};

/// `fit` is a solution of these sums, penalised or not.
Goodness goodness(const Accumulator& sums, const Solution& fit, bool fit_intercept = true,
                  const Execution& execution = {});

}  // namespace gramian
