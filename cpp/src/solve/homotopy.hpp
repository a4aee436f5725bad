#pragma once

#include <functional>

#include "solve/penalty.hpp"

namespace gramian::detail {

/// A problem like `Penalised` in double, and a feasible point of it.
struct LassoPoint {
  std::function<void(Index j, double* out)> products;  ///< Writes column j of G + ridge I.
  Index most;                                          ///< No more columns are independent.
  double threshold;
  bool positive;
  std::vector<double> coef;
  std::vector<double> gradient;
  std::vector<double> free;  ///< 1 for a column that may be used, else 0.
};

/// Coefficients whose signs are usually the optimum's. It takes two or three steps for each column
/// that the point has wrong, however slowly descent would converge.
std::vector<double> follow_homotopy(LassoPoint point, const Execution& execution);

/// The same from 0, for a lasso without a ridge.
DDVector follow_homotopy(const Penalised& problem, const Execution& execution);

}  // namespace gramian::detail
