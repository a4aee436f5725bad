// What the coefficients of a least-squares fit mean: their errors, tests and the quality of the
// fit. Coefficients are listed with the intercept, if there is one, first. Statistics are defined
// as in statsmodels; their tail probabilities are left to the caller.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "gramian/accumulator.hpp"
#include "gramian/solve.hpp"

namespace gramian {
namespace detail {
struct Basis;
struct Equations;
}  // namespace detail

enum class WeightKind : std::uint8_t {
  precision,  ///< A row's variance is sigma^2 / weight. Degrees of freedom count rows.
  frequency,  ///< A weight repeats its row.
};

struct InferenceOptions {
  bool fit_intercept = true;
  /// With Collinear::drop, all is said of the model without the aliased columns. With
  /// Collinear::min_norm, only of combinations on which all solutions agree.
  Collinear collinear = Collinear::min_norm;
  WeightKind weight_kind = WeightKind::precision;
  Execution execution = {};
  Absorbed absorbed = {};
};

/// How the errors of one target are estimated. Left empty it is classical; RobustSums::finish gives
/// the others. Its matrices are packed triangles in a basis of the fit's own.
struct Covariance {
  std::vector<std::int64_t> clusters;  ///< Their number in each way of clustering.
  std::vector<double> high;
  std::vector<double> low;
  std::vector<double> pinned_high;  ///< The share of rows whose leverage is 1, if any.
  std::vector<double> pinned_low;
  std::int64_t periods = 0;  ///< Those that have rows, if the errors are serial.
};

/// Why an error or a test is NaN.
enum class Gap : std::uint8_t {
  none,
  aliased,      ///< Collinear columns leave the value unidentified.
  no_freedom,   ///< No residual degrees of freedom, or one cluster.
  pinned,       ///< It rests on a row of leverage 1, for which HC2 and HC3 are 0 / 0.
  no_variance,  ///< The robust covariance is zero or negative in some direction of it.
};

struct FTest {
  double statistic = 0;
  Index restrictions = 0;
  double df = 0;  ///< Of the denominator.
  Gap gap = Gap::none;
};

struct Summary {
  std::vector<double> coef;
  std::vector<double> std_err;
  std::vector<double> t;
  std::vector<Gap> gaps;
  double n = 0;
  double df_resid = 0;
  double df = 0;  ///< Of t and F: `df_resid`, or one less than the fewest clusters or periods.
  /// The columns span a constant, so that R^2 and F measure against the mean and not against zero.
  bool centered = true;
  double sigma = 0;
  double r2 = 0;
  double adj_r2 = 0;
  double within_r2 = 0;  ///< Of what absorbed effects leave. NaN if there are none.
  double log_likelihood = 0;
  double aic = 0;
  double bic = 0;
  FTest f;  ///< That nothing but a constant matters.
};

/// The unpenalised fit of an accumulator, factored once in double-double. It never changes, copies
/// share their data, and any number of threads may use it.
class Inference {
 public:
  /// Throws as `solve` does.
  explicit Inference(const Accumulator& sums, const InferenceOptions& options = {});
  /// Spares solving again. `fit` is the unpenalised solution of these sums under these options.
  Inference(const Accumulator& sums, Solution fit, const InferenceOptions& options);

  /// The same fit, with errors and tests only for what the data identify, as under min_norm. With
  /// Collinear::drop, the other coefficients depend on which columns happened to come first.
  [[nodiscard]] Inference identified_only() const;
  [[nodiscard]] Collinear collinear() const { return collinear_; }

  [[nodiscard]] const Solution& solution() const { return *solution_; }
  /// The features, and one more with an intercept.
  [[nodiscard]] Index coefficients() const;
  [[nodiscard]] double df_resid() const;
  /// Of t and F. Throws std::invalid_argument for the covariance of another fit.
  [[nodiscard]] double df(const Covariance& covariance) const;

  [[nodiscard]] Summary summary(Index target = 0, const Covariance& covariance = {},
                                const Execution& execution = {}) const;

  /// The coefficients' covariance matrix, by rows.
  [[nodiscard]] std::vector<double> matrix(Index target = 0, const Covariance& covariance = {},
                                           const Execution& execution = {}) const;

  /// The Wald test of R coef = values, with R given by rows. Throws std::invalid_argument if a
  /// restriction follows from the others or contradicts them.
  [[nodiscard]] FTest f_test(const std::vector<double>& restrictions,
                             const std::vector<double>& values, Index target = 0,
                             const Covariance& covariance = {},
                             const Execution& execution = {}) const;

  /// For each aliased column, the coefficients that depend on each other through it. Its own is the
  /// last, and the only one if it is constant.
  [[nodiscard]] std::vector<std::vector<Index>> dependencies() const;

  /// Each feature's variance inflation factor: infinite if it is collinear with others, and NaN if
  /// it is constant.
  [[nodiscard]] std::vector<double> variance_inflation() const;

  [[nodiscard]] const detail::Basis& basis() const { return *basis_; }
  [[nodiscard]] const detail::Equations& equations() const { return *equations_; }

 private:
  std::shared_ptr<const Solution> solution_;
  std::shared_ptr<const Goodness> goodness_;
  std::shared_ptr<const detail::Basis> basis_;
  std::shared_ptr<const detail::Equations> equations_;
  Collinear collinear_;
  Absorbed absorbed_;
};

/// The normal equation as a textbook writes it: about zero, with the column of ones first.
struct NormalEquation {
  std::vector<double> xtx;
  std::vector<double> xty;  ///< Coefficients by targets.
  /// Of X'X plus the ridge. Aliased columns are left out of it, and get rows of zeros.
  std::vector<double> inverse;
  /// Of the features and then the targets: the weighted mean, and the covariance with the
  /// first feature, divided by the sum of the weights.
  std::vector<double> mean;
  std::vector<double> with_first;
};

NormalEquation normal_equation(const Accumulator& sums, bool fit_intercept = true, double alpha = 0,
                               const Execution& execution = {});

}  // namespace gramian
