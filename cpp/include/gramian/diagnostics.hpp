// What a fit says of single rows: intervals for new ones, and the influence of the fitted ones.
#pragma once

#include <cstdint>
#include <vector>

#include "gramian/inference.hpp"
#include "gramian/robust.hpp"

namespace gramian {

enum class Interval : std::uint8_t {
  confidence,  ///< For the mean.
  prediction,  ///< For a new observation, whose precision is its weight or else the mean weight.
};

/// Writes the prediction less and plus `multiplier` standard errors, for row i and target t, from
/// `out[2 * (i * targets + t)]` on. They are classical, unless `covariances` has one a target. NaN
/// goes to rows that `options` leave out, rows that break a dependence between the fitted columns,
/// and rows whose variance the covariance does not give. Frequency weights count as 1.
void predict_interval(const Inference& fit, const Columns& x, Interval kind, double multiplier,
                      double* out, const AddOptions& options = {},
                      const std::vector<Covariance>& covariances = {});

/// Of each fitted row, in order; NaN for the rows that the fit left out. Under frequency weights,
/// it is that of one of the row's repeats. All but the leverage are rows by targets.
struct Influence {
  /// Appends a batch. If it throws, nothing has changed. `absorbed_leverage` is as for RobustSums.
  Influence& add(const Inference& fit, const Columns& x, const Columns& y,
                 const AddOptions& options = {}, const double* absorbed_leverage = nullptr);
  /// Throws std::invalid_argument unless the rows, all told, were the fitted ones.
  void verify(const Inference& fit) const;

  std::vector<double> leverage;
  std::vector<double> residual;
  std::vector<double> standardized;  ///< Over its standard error.
  std::vector<double> studentized;   ///< The same, with sigma from the other rows alone.
  std::vector<double> cooks_distance;
  Tally tally;
};

}  // namespace gramian
