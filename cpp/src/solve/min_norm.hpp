#pragma once

#include <vector>

#include "linalg/ldlt.hpp"
#include "solve/system.hpp"

namespace gramian::detail {

/// Turns solutions in which aliased columns have 0 into those of least norm with the same fit.
/// A column stays at 0 if its dependence is too loose to give it a share without harm to the fit.
void minimise_norm(const System& system, const Ldlt& factor, std::vector<DDVector>& coefs,
                   const Execution& execution);

}  // namespace gramian::detail
