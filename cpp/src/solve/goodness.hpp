// R^2. Every route to it ends here.
#pragma once

#include <limits>

#include "solve/system.hpp"

namespace gramian::detail {

/// 1 - rss / tss, or NaN for a target that does not vary. In double-double, a small R^2 keeps its
/// digits.
inline double r_squared(DD rss, DD tss) {
  return tss.high > 0 ? (tss - rss).high / tss.high : std::numeric_limits<double>::quiet_NaN();
}

/// `centered` is what `spans_constant` says.
Goodness goodness(const System& system, const Solution& fit, bool centered);

}  // namespace gramian::detail
