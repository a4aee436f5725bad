#pragma once

#include "solve/penalty.hpp"

namespace gramian::detail {

/// A feasible point whose signs are usually the optimum's, for a lasso without a ridge. It takes
/// two or three steps for each column that it ends with, however slowly descent would converge.
DDVector follow_homotopy(const Penalised& problem, const Execution& execution);

}  // namespace gramian::detail
