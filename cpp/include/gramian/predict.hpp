// Applying a solution to rows.
#pragma once

#include <vector>

#include "gramian/accumulator.hpp"
#include "gramian/columns.hpp"
#include "gramian/execution.hpp"
#include "gramian/solve.hpp"

namespace gramian {

struct PredictOptions {
  /// With Missing::drop, a row that has a missing value is predicted as NaN.
  Missing missing = Missing::raise;
  Execution execution = {};
};

/// Writes row i's prediction of target t to `out[i * fit.targets + t]`.
void predict(const Solution& fit, const Columns& x, double* out,
             const PredictOptions& options = {});

/// The same, returned.
std::vector<double> predict(const Solution& fit, const Columns& x,
                            const PredictOptions& options = {});

}  // namespace gramian
