// The sums of a design with more columns than rows, and the passes that lead from a combination of
// its rows back to coefficients. Below, Z is X less `center`, in the present rows.
#pragma once

#include <functional>
#include <mutex>
#include <vector>

#include "linalg/rank_rule.hpp"
#include "rows/transposed.hpp"

namespace gramian::detail {

/// Turns an entry of Z'a into a coefficient.
using Shrink = std::function<DD(DD)>;

class WideRows {
 public:
  /// Without `products`, or with sparse features, `gram` waits until it is asked for.
  WideRows(const Columns& x, const Columns& y, const AddOptions& options, bool fit_intercept,
           bool products = true);

  [[nodiscard]] Index rows() const { return columns.rows(); }
  [[nodiscard]] Index features() const { return x.cols(); }
  [[nodiscard]] Index targets() const { return y.cols(); }
  /// Feature j's weighted length about zero, as far as its rounding can disturb the fit.
  [[nodiscard]] double raw_length(Index j) const;
  /// Feature j's relative resolution (see rank_rule.hpp).
  [[nodiscard]] double resolution(Index j) const {
    return coarse_.empty() ? relative_resolution(0) : coarse_[j];
  }
  [[nodiscard]] bool coarse() const { return !coarse_.empty(); }
  /// Feature j of Z.
  void read_feature(Index j, ColumnValues& out) const { columns.read_feature(j, center[j], out); }

  /// ZZ', without weights, packed. Throws TooManyFeatures if memory cannot hold it and its factor.
  [[nodiscard]] const std::vector<double>& gram(const Execution& execution) const;
  /// Whether it can.
  [[nodiscard]] bool has_room() const;
  /// ZZ' over the features whose `signs` are not 0, with the signs as one more row of Z.
  [[nodiscard]] std::vector<double> gram_of(const double* signs, const Execution& execution) const;

  /// Writes these dense features of Z to a block, and what that rounds off to `low` unless it is
  /// null.
  void read_centered(Index first, Index count, double* high, double* low) const;
  /// Writes Z'a[t] to `coef[t]`, in double.
  void combine_rows(const std::vector<DDVector>& a, const std::vector<double*>& coef,
                    const Execution& execution) const;
  /// The same in double-double, rounded at the end. Returns ZZ'a[t], or with `shrink`, Z times the
  /// coefficients that it makes.
  [[nodiscard]] std::vector<DDVector> combine_exactly(const std::vector<DDVector>& a,
                                                      const std::vector<double*>& coef,
                                                      const Execution& execution,
                                                      const Shrink& shrink = {}) const;

  Columns x;
  Columns y;
  bool intercept;
  PresentRows present;
  Transposed columns;
  DD weight{0, 0};
  /// Near the weighted means. It is 0 without an intercept, and for sparse features.
  std::vector<double> center;
  std::vector<double> squares;               ///< Of each column of Z, weighted.
  double coarsest = relative_resolution(0);  ///< The largest of the resolutions.
  double center_rounding = 0;                ///< The summed squares of `center` times them.
  /// Each target less its `y_center`, which is near its mean or 0; and its total sum of squares.
  std::vector<DDVector> responses;
  std::vector<double> y_center;
  std::vector<double> tss;

 private:
  /// Reads and centres a block. Unless they are null, its features' entries of `center` and
  /// `squares` go to `means` and `sums`.
  void center_block(Index first, Index count, double* block, double* means, double* sums) const;
  /// The dense features' share of `gram`. The last arguments are as above.
  [[nodiscard]] std::vector<double> sum_dense(const Execution& execution, double* means,
                                              double* sums) const;
  void find_resolutions();
  void read_targets(const Execution& execution);
  void refuse_bad_squares(const AddOptions& options) const;

  /// As in system.cpp, an intercept takes up the rounding of a row that outweighs all others.
  double rounded_weight_ = 0;
  mutable std::mutex gram_mutex_;
  mutable std::vector<double> gram_;
  std::vector<double> coarse_;  ///< The resolutions, unless all are float64's.
};

}  // namespace gramian::detail
