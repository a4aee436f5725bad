// The results of many regressions on the same columns: one for each group, or each window.
#pragma once

#include <cstdint>
#include <vector>

#include "gramian/inference.hpp"
#include "gramian/solve.hpp"

namespace gramian {

/// How one fit went. It never affects the others.
enum class Status : std::uint8_t {
  ok,
  too_few_rows,  ///< It has no rows, or its window is not full. Its numbers are NaN.
  collinear,     ///< Its rank is below the number of features, as it is in any tiny group.
  inaccurate,    ///< Fewer than 8 digits of its coefficients can be expected.
  out_of_range,  ///< A column's squares overflow or underflow. Its numbers are NaN.
};

struct FitOptions {
  bool fit_intercept = true;
  Collinear collinear = Collinear::min_norm;
  WeightKind weight_kind = WeightKind::precision;
  /// Under `drop` too, give no error to a coefficient that the data cannot identify.
  bool identified_only = false;
};

/// Arrays with one row for each fit. Standard errors are the classical ones. They are NaN for a
/// coefficient that collinear columns leave open, and like `sigma` where no degree of freedom is
/// left.
template <template <class> class Array>
struct FitArrays {
  Array<double>
      coef;  ///< Fit i's coefficient j of target t is `[(i * targets + t) * features + j]`.
  Array<double> std_err;    ///< Likewise.
  Array<double> intercept;  ///< This and the next three: `[i * targets + t]`.
  Array<double> intercept_std_err;
  Array<double> sigma;     ///< The residual standard deviation.
  Array<double> r2;        ///< As `goodness` gives it.
  Array<double> df_resid;  ///< This and the rest: `[i]`.
  Array<std::int64_t> rows;
  Array<std::int64_t> dropped;
  Array<std::int32_t> rank;
  Array<Status> status;
  /// 1 at `[i * features + j]` if fit i's column j is aliased. A FitOutput may leave it null.
  Array<std::uint8_t> aliased = {};
};

template <class T>
using Pointer = T*;
template <class T>
using Vector = std::vector<T>;

/// The caller's memory, to be written in full.
using FitOutput = FitArrays<Pointer>;

struct Fits : FitArrays<Vector> {
  Fits(Index count, Index features, Index targets);
  [[nodiscard]] FitOutput output();
};

}  // namespace gramian
