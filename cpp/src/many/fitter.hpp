// From sums or moments to rows of a FitOutput.
#pragma once

#include <vector>

#include "gramian/fits.hpp"
#include "many/moments.hpp"
#include "parallel.hpp"

namespace gramian::detail {

/// Sums of no rows, which say how coarse each of the batch's columns is.
State described(const Batch& batch);

/// Turns moments into sums of as many columns. Returns whether they are small enough to solve.
bool load_sums(Lane moments, State& sums);

/// The reverse. Without rows it writes only the counts and the weight.
void write_moments(const State& sums, Lane moments);

/// Calls fit(k, execution) for each k below `count`, where a fit has `size` columns.
template <class Fit>
void for_fits(Index count, Index size, const Execution& execution, Fit fit) {
  const auto cycles = static_cast<double>(size * size * (size + 400));
  const int threads = threads_for(execution, count, static_cast<double>(count) * cycles);
  const Execution quiet{1};
  parallel_for(count, threads, execution,
               [&](Index k, int thread) { fit(k, thread == 0 ? execution : quiet); });
}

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
  /// The counts are laid out as in moments. `Single` promises one feature and one target.
  template <bool Single = false>
  void write(Index i, Lane estimates, Lane counts, Status status, double scale = 1) const;

  Index features_;
  Index targets_;
  FitOptions options_;
  FitOutput out_;

 private:
  [[nodiscard]] double df_resid(double rows, double weight, double rank) const;
};

/// Also solves moments of a batch's rows, a vector of them at a time. It serves one thread.
class LaneFitter : public Fitter {
 public:
  /// `columns` is as `described` gives it. The estimates of `depth` steps are kept.
  LaneFitter(State columns, const FitOptions& options, const FitOutput& out, Index depth = 1);
  LaneFitter(const Batch& batch, const FitOptions& options, const FitOutput& out)
      : LaneFitter(described(batch), options, out) {}

  /// Solves every lane, and predicts the row `next` unless it is null. Both are borrowed.
  void solve(double* moments, double* next = nullptr, Index step = 0);
  /// Writes a solved lane as fit i, handing it to the general solver if it is in doubt. Returns
  /// whether it has numbers. The fit's weights are `scale` times those of the moments.
  bool write_lane(Index i, Index lane, double scale = 1, Index step = 0);
  /// Writes a lane's steps from `step` on as the fits from i on, and their predictions to `next`.
  /// Stops after `count`, or at one that is in doubt or has no rows. Returns how many it wrote.
  Index write_steps(Index i, Index lane, Index step, Index count, double* next) const;
  [[nodiscard]] double prediction(Index lane, Index target, Index step) const {
    const Index at = EstimateLayout{features_}.target(target) + EstimateLayout::prediction;
    return estimates_.lane(lane, step)[at];
  }

 private:
  struct Step {
    double* moments;
    double* next;
  };

  const Kernels& kernel_ = kernels();
  std::vector<double> resolution_;
  LaneProblem problem_{};
  LaneArrays work_;
  LaneArrays estimates_;
  State sums_;
  std::vector<Step> steps_;
};

}  // namespace gramian::detail
