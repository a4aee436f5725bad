// Two-stage least squares, from the sums of the regressors X, the instrumented columns D, the
// instruments Z and one target. The first stage fits D to [X, Z]; the second fits y to X and the
// fitted D. Residuals are those of the actual D.
#pragma once

#include <memory>
#include <stdexcept>
#include <vector>

#include "gramian/inference.hpp"

namespace gramian {

/// The instruments leave some coefficients open. Columns are numbered as the sums' features.
class Unidentified : public std::invalid_argument {
 public:
  Unidentified(std::vector<Index> instrumented, std::vector<Index> redundant);

  /// Those whose first-stage fit is collinear with X and the fits before it.
  std::vector<Index> instrumented;
  std::vector<Index> redundant;  ///< As in TwoStage.
};

/// Sargan's n R^2 of the residuals on [X, Z]. It is chi-squared, and NaN if `df` is 0.
struct Overidentification {
  double statistic = 0;
  Index df = 0;
};

/// It never changes, copies share their data, and any number of threads may use it.
class TwoStage {
 public:
  /// The features of `sums` are [X, D, Z]. Aliased columns are dropped, whatever `options` say.
  /// Throws Unidentified, and as `solve` does.
  TwoStage(const Accumulator& sums, Index instrumented, Index instruments,
           const InferenceOptions& options = {});

  /// The coefficients of [X, D], with their errors, tests and intervals. Its R^2 means nothing;
  /// `summary` has the model's.
  [[nodiscard]] const Inference& second_stage() const;
  /// Sums of [X, D] whose least-squares fit, under these options, is `second_stage`.
  [[nodiscard]] const Accumulator& projected() const;
  [[nodiscard]] const InferenceOptions& projected_options() const;
  /// The instruments that X and the instruments before them explain. They are left out.
  [[nodiscard]] const std::vector<Index>& redundant() const;

  /// A second pass takes this object as its fit, and [X, D, Z] as x, for any errors but HC2 and
  /// HC3. This turns what it gives into the second stage's covariance, then each first stage's.
  [[nodiscard]] std::vector<Covariance> covariances(std::vector<Covariance> of_pass) const;

  /// R^2 may be negative, and the likelihood is NaN.
  [[nodiscard]] Summary summary(const Covariance& covariance = {}) const;
  /// The test that the instruments do not matter to this column of D.
  [[nodiscard]] FTest first_stage(Index column, const Covariance& covariance = {}) const;
  /// Wu-Hausman: that the first stage's residuals add nothing to the least-squares fit of y to
  /// [X, D]. Like Sargan's test, it assumes classical errors.
  [[nodiscard]] FTest endogeneity() const;
  [[nodiscard]] Overidentification overidentification() const;

  [[nodiscard]] const detail::Equations& equations() const;

 private:
  struct Stages;
  std::shared_ptr<const Stages> stages_;
};

}  // namespace gramian
