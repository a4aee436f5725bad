// Eigen's LDLT in double, on the stack. It is made and used like `Cholesky`, which is blocked and
// so faster on larger matrices.
#pragma once

#include <Eigen/Cholesky>

#include "gramian/execution.hpp"
#include "gramian/view.hpp"

namespace gramian::detail {

class SmallLdlt {
 public:
  static constexpr Index most_columns = 32;

  template <class Entry>
  SmallLdlt(Index size, const Entry& entry, double least_pivot, const Execution& /*unused*/)
      : factor_(Matrix::NullaryExpr(
            size, size, [&](Index i, Index j) { return i < j ? entry(j, i) : entry(i, j); })),
        least_pivot_(least_pivot) {}

  /// Whether a pivot is too small for `solve`.
  [[nodiscard]] bool skipped_any() const { return !(factor_.vectorD().minCoeff() >= least_pivot_); }

  void solve(double* x) const {  // NOLINT(readability-non-const-parameter): the map writes to it.
    Eigen::Map<Eigen::VectorXd> values(x, factor_.rows());
    values = factor_.solve(values);
  }

 private:
  using Matrix =
      Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, 0, most_columns, most_columns>;

  Eigen::LDLT<Matrix> factor_;
  double least_pivot_;
};

}  // namespace gramian::detail
