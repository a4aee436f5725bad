// The equations of dual.hpp by conjugate gradients, which need only the entries of a sparse Z.
#pragma once

#include <Eigen/Core>
#include <atomic>
#include <vector>

#include "solve/dual.hpp"

namespace gramian::detail {

/// A solve fails once the steps for all targets would take as long as a factor of ZZ'.
class SparseDual final : public RowEquations {
 public:
  /// `alpha` is above 0. With `signs`, which are borrowed, Z has only the features where they are
  /// not 0.
  SparseDual(const WideRows& data, double alpha, Index targets, const Execution& execution,
             const double* signs = nullptr);

  /// Whether it may take enough steps to be worth trying.
  [[nodiscard]] bool promising() const;

  Solved solve(std::vector<double>& y, double total, bool correction,
               const Execution& execution) const override;
  [[nodiscard]] double length(const std::vector<double>& a) const override;
  /// From the rate at which the solves so far have converged.
  [[nodiscard]] double squared_condition() const override { return squared_condition_; }
  [[nodiscard]] double cycles_per_solve() const override;

 private:
  using Vector = Eigen::ArrayXd;

  /// The sparse features from this one up to the next part's, and where each row's entries of them
  /// start.
  struct Part {
    Index feature;
    std::vector<Index> starts;
  };

  /// 1 for a feature of Z, else 0.
  [[nodiscard]] double used(Index j) const { return signs_ != nullptr ? signs_[j] * signs_[j] : 1; }
  void cut_into_parts(const Execution& execution);
  [[nodiscard]] Vector multiply(const Vector& a, const Execution& execution) const;

  const WideRows& data_;
  const double* signs_;
  std::vector<Part> parts_;  ///< The last is empty.
  Eigen::ArrayXXd dense_;    ///< The dense features of Z, which every step reads.
  Vector ridge_;
  /// The matrix's diagonal, and the share of it from the ridge and from features of one entry.
  Vector diagonal_;
  Vector alone_;
  double inverse_norm_ = 0;  ///< A bound on that of the scaled matrix.
  double cycles_per_step_ = 0;
  double most_steps_ = 0;
  mutable std::atomic<double> squared_condition_{1};
};

}  // namespace gramian::detail
