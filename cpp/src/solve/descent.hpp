#pragma once

#include "solve/penalty.hpp"

namespace gramian::detail {

/// A feasible point from a bounded number of sweeps of coordinate descent in double, or where those
/// do not settle a wide problem, from the homotopy. Its signs are usually the optimum's; its values
/// are only a start.
DDVector descend(const Penalised& problem, const Execution& execution);

}  // namespace gramian::detail
