// The few features of a wide lasso that are likely to be used, with their Gram matrix in double.
#pragma once

#include <optional>
#include <vector>

#include "gramian/solve.hpp"
#include "linalg/matrix.hpp"
#include "solve/wide_rows.hpp"

namespace gramian::detail {

/// It starts empty, with all coefficients 0. Its results are only guesses for the exact solver.
class WorkingSet {
 public:
  WorkingSet(const WideRows& data, Index target, const SolveOptions& options);

  /// Makes these features the members, in this order. They must include all that are in use.
  void choose(std::vector<Index> features);
  /// Sweeps of coordinate descent over the members. Gives whether they have settled.
  bool descend(double threshold, Index sweeps);
  /// Goes to the members' optimum.
  void settle(double threshold);
  /// Sets `gradient` for all features, by a pass over X.
  void find_gradient();
  /// Writes Z'a for all features. With an intercept, a must sum to 0.
  void combine_rows(std::vector<double> a, double* out) const;
  /// Adds X b, if X can be read in place, and gives whether it can.
  bool add_fitted(std::vector<double> b, double* out) const;

  [[nodiscard]] const std::vector<Index>& members() const { return members_; }

  std::vector<double> coef;  ///< These two have an entry for each feature.
  std::vector<double> gradient;

 private:
  /// A feature times the roots of the weights. A dense one is centred, and kept in `dense_`.
  struct Column {
    std::vector<Index> rows;
    std::vector<double> values;
    double along_ones = 0;  ///< Its product with `ones_`.
  };

  [[nodiscard]] Index size() const { return static_cast<Index>(members_.size()); }
  [[nodiscard]] std::vector<double> of_members(const std::vector<double>& values) const;
  [[nodiscard]] std::vector<double> residual() const;
  [[nodiscard]] double diagonal(Index k, double centered) const;
  void fill_gram(const Matrix& earlier, const std::vector<Index>& was);
  bool descend_by_entries(double threshold, Index sweeps);
  void read(Index k, ColumnValues& room);
  void add_products(const Index* fresh, Index count) const;

  const WideRows& data_;
  const SolveOptions& options_;
  Index target_;
  bool sparse_;
  std::optional<View> transposed_;
  std::vector<double> roots_;
  std::vector<double> ones_;  ///< The roots at unit length, or zeros without an intercept.
  std::vector<Index> members_;
  std::vector<Index> place_;  ///< Each feature's among the members, or -1.
  std::vector<Column> columns_;
  Matrix dense_;
  Matrix gram_;  ///< Centred, with the ridge. It is empty while descent reads sparse entries.
};

}  // namespace gramian::detail
