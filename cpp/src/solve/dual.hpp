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

/// A way to solve those equations.
class RowEquations {
 public:
  struct Solved {
    double level;  ///< b.
    /// A bound on the length of the error in Z'a. It is infinite if there is none, and NaN if the
    /// solve has failed.
    double error;
  };

  RowEquations() = default;
  RowEquations(const RowEquations&) = delete;
  RowEquations& operator=(const RowEquations&) = delete;
  virtual ~RowEquations() = default;

  /// Turns y into the a that sums to `total`. A `correction` needs only a few digits.
  virtual Solved solve(std::vector<double>& y, double total, bool correction,
                       const Execution& execution) const = 0;
  /// The length of a, once the equations are scaled to a unit diagonal.
  [[nodiscard]] virtual double length(const std::vector<double>& a) const = 0;
  [[nodiscard]] virtual double squared_condition() const = 0;
  [[nodiscard]] virtual double cycles_per_solve() const = 0;
};

/// Those equations for some of the rows, scaled to a unit diagonal and factored in double.
class Dual final : public RowEquations {
 public:
  /// `chosen` are rising places among the present rows, with these weights. `gram`, which is
  /// borrowed, stands in for ZZ' if it is given.
  Dual(const WideRows& data, std::vector<Index> chosen, std::vector<double> weights, double alpha,
       const Execution& execution, const std::vector<double>* gram = nullptr);
  /// For all of them.
  Dual(const WideRows& data, double alpha, const Execution& execution,
       const std::vector<double>* gram = nullptr);

  [[nodiscard]] Index size() const { return static_cast<Index>(chosen_.size()); }
  /// Whether exactly `rank` rows are independent, with no eigenvalue below `least` and clear of the
  /// input's rounding. The other rows' equations are ignored. `settled` says that the rank rule has
  /// found that rank, so that the rounding of float32 and float16 need not be cleared.
  [[nodiscard]] bool has_rank(Index rank, double least, bool settled = false) const;
  Solved solve(std::vector<double>& y, double total = 0, bool correction = false,
               const Execution& execution = {}) const override;
  [[nodiscard]] double length(const std::vector<double>& a) const override;
  [[nodiscard]] double squared_condition() const override;
  [[nodiscard]] double cycles_per_solve() const override {
    return static_cast<double>(size() * (size() + 100)) / 4;
  }
  /// A V for which V'V is the inverse of the matrix, 11' included. It must have full rank.
  [[nodiscard]] Matrix inverse_root(const Execution& execution) const {
    return detail::inverse_root(factor_, scale_, execution);
  }

 private:
  [[nodiscard]] double own_entry(Index i) const;
  [[nodiscard]] double typical_entry() const;
  [[nodiscard]] std::vector<double> scales() const;
  void apply_inverse(std::vector<double>& x) const;

  const WideRows& data_;
  const std::vector<double>& gram_;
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
