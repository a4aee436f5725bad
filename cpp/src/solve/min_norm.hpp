#pragma once

#include <vector>

#include "linalg/ldlt.hpp"
#include "solve/system.hpp"

namespace gramian::detail {

/// Rounding of a share s in the columns moves the RSS by about s sqrt(RSS TSS). Least norm may move
/// it by this share of that root, which leaves a margin for columns far from 0.
constexpr double rss_slack(double coarsest) { return std::clamp(64 * coarsest, 2e-7, 5e-4); }

/// Turns solutions in which aliased columns have 0 into those of least norm with the same fit.
/// A column stays at 0 if its dependence is too loose to give it a share without harm to the fit.
void minimise_norm(const System& system, const Ldlt& factor, std::vector<DDVector>& coefs,
                   const Execution& execution);

}  // namespace gramian::detail
