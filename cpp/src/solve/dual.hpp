// The ridge equations in terms of the rows. With coefficients Z'a, and b the prediction at the
// center,
//
//     (ZZ' + alpha inv(W)) a + b 1 = y,    1'a = 0,
//
// and row i's residual is alpha a_i / w_i. Without an intercept there is no b and no constraint.
// Since 1'a = 0, a multiple of 11' can be added to the matrix, which makes it positive definite.
#pragma once

#include <vector>

#include "linalg/cholesky.hpp"
#include "linalg/matrix.hpp"
#include "solve/wide_rows.hpp"

namespace gramian::detail {

/// Those equations for some of the rows, scaled to a unit diagonal and factored in double.
class Dual {
 public:
  /// `chosen` are rising places among the present rows, with these weights.
  Dual(const WideRows& data, std::vector<Index> chosen, std::vector<double> weights, double alpha,
       const Execution& execution);
  /// For all of them.
  Dual(const WideRows& data, double alpha, const Execution& execution);

  [[nodiscard]] Index size() const { return static_cast<Index>(chosen_.size()); }
  /// Whether exactly `rank` rows are independent, with no eigenvalue below `least` and clear of the
  /// input's rounding. The other rows' equations are ignored. `settled` says that the rank rule has
  /// found that rank, so that the rounding of float32 and float16 need not be cleared.
  [[nodiscard]] bool has_rank(Index rank, double least, bool settled = false) const;
  [[nodiscard]] double inverse_norm() const { return inverse_norm_; }
  [[nodiscard]] double squared_condition() const;
  /// The length of a, in the scaled equations.
  [[nodiscard]] double length(const std::vector<double>& a) const;

  /// Turns y into the a that sums to `total`, and returns b.
  double solve(std::vector<double>& y, double total = 0) const;
  /// A V for which V'V is the inverse of the matrix, 11' included. It must have full rank.
  [[nodiscard]] Matrix inverse_root(const Execution& execution) const {
    return detail::inverse_root(factor_, scale_, execution);
  }

 private:
  [[nodiscard]] double own_entry(Index i) const;
  [[nodiscard]] double entry(Index i, Index j) const;
  [[nodiscard]] double typical_entry() const;
  [[nodiscard]] std::vector<double> scales() const;
  void apply_inverse(std::vector<double>& x) const;

  const WideRows& data_;
  std::vector<Index> chosen_;
  std::vector<double> weights_;
  double alpha_;
  double added_;  ///< The multiple of 11'.
  std::vector<double> scale_;
  Cholesky factor_;
  double inverse_norm_;
  std::vector<double> of_ones_;  ///< The inverse times 1, and the sum of that.
  double ones_total_ = 0;
};

}  // namespace gramian::detail
