// Orthogonal factoring of a wide design in double-double, a column at a time. It applies the rank
// rule without X'X, and solves what XX' in double cannot: dependent rows, and unlike scales.
#pragma once

#include <cstdint>
#include <vector>

#include "linalg/ldlt.hpp"
#include "solve/wide_rows.hpp"

namespace gramian::detail {

/// Whose rounding the rank rule allows for.
enum class Rounding : std::uint8_t {
  arithmetic,  ///< Under a ridge, which makes the solution unique however the input was rounded.
  float64,
  own_types,  ///< Also what is `likely_rounding` (see rank.hpp) in float32 and float16 features.
};

/// An orthonormal basis Q of the weighted columns' space, by Householder reflections. Its first
/// `size()` vectors span the constant, if there is an intercept, and the features that were kept.
class RowBasis {
 public:
  RowBasis(const WideRows& data, Rounding rounding);

  [[nodiscard]] Rounding rounding() const { return rounding_; }
  [[nodiscard]] Index size() const { return static_cast<Index>(resolutions_.size()); }
  [[nodiscard]] bool full() const { return size() == data_.rows(); }
  /// Row i of sqrt(W) Q, from column `first` on.
  [[nodiscard]] ConstSpan row(Index i, Index first = 0) const {
    return q_.from(i * data_.rows() + first);
  }
  /// Writes a column's coordinates [first, last) to the same places of `out`.
  void project(const ColumnValues& column, Index first, Index last, DDVector& out) const;
  [[nodiscard]] DDVector coordinates(const DDVector& column) const;
  /// Replaces y by its least-squares fit on the kept columns, and returns the RSS.
  double keep_fitted_part(DDVector& y) const;

  /// The length of feature j's residual on those kept, or 0 if the rank rule aliases it. The basis
  /// must not be full.
  double examine(Index j);
  /// Keeps the feature that was examined last.
  void keep();

 private:
  const WideRows& data_;
  Rounding rounding_;
  DDVector q_;
  /// For each kept column: its coordinates, 1 / the last of them, and its resolution as
  /// float64 and in its own type.
  std::vector<double> triangle_;
  std::vector<double> inverse_;
  std::vector<double> resolutions_;
  std::vector<double> coarse_resolutions_;
  ColumnValues column_;
  DDVector examined_;
  double resolution_ = 0;
  double coarse_resolution_ = 0;
};

/// sqrt(W) Z = Q R, with the longest residual taken next and aliased features' residuals set to 0.
/// Each row of R then has a scale of its own, so that RR' is well conditioned once it is scaled.
/// The coefficients are R'z, where (RR' + alpha) z = Q' sqrt(W) y.
class Pivoted {
 public:
  /// The features that are not among the `candidates` get 0.
  Pivoted(const WideRows& data, Rounding rounding, const std::vector<Index>& candidates,
          const Execution& execution);

  /// In the order of their pivots.
  [[nodiscard]] const std::vector<Index>& kept() const { return kept_; }
  [[nodiscard]] Ldlt factor(double alpha, const Execution& execution) const;
  [[nodiscard]] double squared_condition(const Ldlt& factor, double alpha) const;

  struct Fit {
    DD level;  ///< The prediction of the response at the center.
    double rss;
  };
  Fit solve(const Ldlt& factor, double alpha, Index target, double* coef) const;
  /// Each row's residual from a fit to the others, as targets x rows.
  [[nodiscard]] std::vector<double> left_out(double alpha, const Execution& execution) const;

 private:
  /// A feature, and the number of basis vectors that it has coordinates on.
  struct Column {
    Index feature;
    Index depth;
  };

  void choose_pivots(const std::vector<Index>& candidates, const Execution& execution);
  void sum_products(const Execution& execution);
  [[nodiscard]] Index rank() const { return static_cast<Index>(kept_.size()); }
  [[nodiscard]] DDVector solved(const Ldlt& factor, const DDVector& coordinates) const;

  const WideRows& data_;
  Index first_;  ///< The first basis vector after the constant.
  RowBasis basis_;
  std::vector<Index> kept_;
  std::vector<Column> columns_;  ///< By rising depth.
  DDVector gram_;                ///< RR', packed.
};

}  // namespace gramian::detail
