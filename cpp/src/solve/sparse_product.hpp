#pragma once

#include "gramian/columns.hpp"
#include "gramian/solve.hpp"

namespace gramian::detail {

/// Predicts from a sparse matrix where it lies. Gives false, and leaves anything in `out`, if its
/// types are unusual, its indices are invalid or a prediction is not finite.
bool predict_sparse(const Solution& fit, const Sparse& x, double* out, const Execution& execution);

}  // namespace gramian::detail
