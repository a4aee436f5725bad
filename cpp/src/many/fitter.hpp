// From sums or moments to rows of a FitOutput.
#pragma once

#include <vector>

#include "gramian/fits.hpp"
#include "many/moments.hpp"

namespace gramian::detail {

class Fitter {
 public:
  Fitter(Index features, Index targets, const FitOptions& options, const FitOutput& out);

  /// Writes fit i, by the general solver.
  void fit(Index i, const Accumulator& sums, const Execution& execution = {}) const;
  /// Writes fit i as one that has no numbers.
  void skip(Index i, std::int64_t rows, std::int64_t dropped, Status why) const;

 protected:
  /// Writes the estimates of these sums, and their prediction of `next` unless that is null.
  Status estimate(const Accumulator& sums, const Lane* next, Lane estimates,
                  const Execution& execution) const;
  void write(Index i, Lane estimates, double rows, double dropped, double weight,
             Status status) const;

  Index features_;
  Index targets_;
  FitOptions options_;
  FitOutput out_;

 private:
  void estimate_errors(const Accumulator& sums, Lane estimates, const Execution& execution) const;
  [[nodiscard]] double df_resid(double rows, double weight, double rank) const;
};

/// Also solves moments of a batch's rows, a vector of them at a time. It serves one thread.
class LaneFitter : public Fitter {
 public:
  LaneFitter(const Batch& batch, const FitOptions& options, const FitOutput& out);

  /// Solves every lane, and predicts the row `next` unless it is null. Both are borrowed.
  void solve(double* moments, double* next = nullptr);
  /// Writes a solved lane as fit i, handing it to the general solver if it is in doubt. Returns
  /// whether it has numbers.
  bool write_lane(Index i, Index lane);
  [[nodiscard]] double prediction(Index lane, Index target) const;

 private:
  /// Returns whether they are small enough to solve.
  bool load_sums(Lane moments);

  const Kernels& kernel_ = kernels();
  std::vector<double> resolution_;
  LaneArrays work_;
  LaneArrays estimates_;
  State sums_;
  double* moments_ = nullptr;
  double* next_ = nullptr;
};

}  // namespace gramian::detail
