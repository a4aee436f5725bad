#include "solve/goodness.hpp"

#include <algorithm>
#include <cmath>

#include "solve/equation.hpp"
#include "solve/rank.hpp"

namespace gramian {

Goodness detail::goodness(const System& system, const Solution& fit, bool centered) {
  Goodness out;
  out.centered = centered;
  DDVector coef(system.features);
  for (Index t = 0; t < system.targets; ++t) {
    const DD tss = system.tss(t, centered);
    DD rss{fit.rss[t], 0};
    // Where the two nearly cancel, the RSS needs more digits than a Solution holds.
    if (2 * rss.high > tss.high) {
      std::copy_n(fit.coef.begin() + t * system.features, system.features, coef.high.begin());
      const DD precise = system.residual_squares(t, coef);
      if (std::abs(precise.high - rss.high) <= 0x1p-51 * rss.high) rss = precise;
    }
    out.tss.push_back(tss.high);
    out.explained.push_back(tss.high > 0 ? (tss - rss).high : 0);
    out.r2.push_back(r_squared(rss, tss));
  }
  return out;
}

double r_squared(double rss, double tss) { return detail::r_squared({rss, 0}, {tss, 0}); }

Goodness goodness(const Accumulator& sums, const Solution& fit, bool fit_intercept,
                  const Execution& execution) {
  using namespace detail;
  const System system(sums.state(), fit_intercept);
  require_solution_of(system, fit);
  const bool centered =
      fit.factor ? spans_constant(system, *fit.factor) : spans_constant(system, execution);
  return detail::goodness(system, fit, centered);
}

}  // namespace gramian
