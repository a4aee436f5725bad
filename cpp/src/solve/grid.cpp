// Default grids, from the scale and the condition of the data.
#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "gramian/path.hpp"
#include "solve/equation.hpp"

namespace gramian {
namespace {

using detail::System;

/// The largest ridge is this many times the trace, so it leaves at most 1% in any direction.
constexpr double ridge_over_trace = 100;
/// The smallest penalty changes the weakest direction by about this share.
constexpr double least_effect = 1e-4;
/// Where the rows do not determine the fit, nothing is gained from going as low.
constexpr double least_effect_if_underdetermined = 1e-3;
/// Lifts the largest lasso penalty clear of its own rounding.
constexpr double just_over = 1 + 0x1p-50;

struct Scale {
  double trace = 0;
  /// The largest sum of squares of a column, over the least in any direction that varies.
  double range = 1;
  double largest = 0;
  double effect = least_effect_if_underdetermined;
  bool unique = false;
};

Scale scale_of(const System& system, std::int64_t rows, SolveOptions options) {
  Scale scale;
  double least = HUGE_VAL;
  for (Index j = 0; j < system.features; ++j) {
    const double squares = system(j, j).high;
    if (squares <= system.resolution[j] * system.resolution[j]) continue;
    scale.trace += squares;
    scale.largest = std::max(scale.largest, squares);
    least = std::min(least, squares);
  }
  if (scale.trace == 0) scale.trace = scale.largest = least = 1;
  scale.range = scale.largest / least;
  if (rows > system.features) {
    options.alpha = 0;
    options.collinear = Collinear::drop;
    const detail::Coefficients plain = solve_equation(system, options);
    scale.range *= plain.squared_condition;
    scale.effect = least_effect;
    scale.unique = plain.aliased.empty();
  }
  return scale;
}

std::vector<double> falling(double first, double last_share, Index count, bool then_zero) {
  if (count < 2) throw std::invalid_argument("a default grid needs at least 2 values");
  std::vector<double> values(count);
  const Index steps = count - 1 - (then_zero ? 1 : 0);
  values[0] = first;
  for (Index k = 1; k <= steps; ++k) {
    values[k] = first * std::pow(last_share, static_cast<double>(k) / static_cast<double>(steps));
  }
  return values;
}

}  // namespace

std::vector<double> default_alphas(const Accumulator& sums, Index count,
                                   const SolveOptions& options) {
  const Scale scale = scale_of(System(sums.state(), options.fit_intercept), sums.rows(), options);
  const double first = ridge_over_trace * scale.trace;
  return falling(first, scale.effect / scale.range * (scale.largest / first), count, scale.unique);
}

std::vector<double> default_l1s(const Accumulator& sums, Index count, const SolveOptions& options) {
  const System system(sums.state(), options.fit_intercept);
  double pull = 0;
  for (Index y = system.features; y < system.features + system.targets; ++y) {
    for (Index j = 0; j < system.features; ++j) {
      const double product = system(y, j).high;
      pull = std::max(pull, options.positive ? product : std::abs(product));
    }
  }
  const Scale scale = scale_of(system, sums.rows(), options);
  const double first = pull > 0 ? pull / system.weight.high * just_over : 1;
  return falling(first, scale.effect / std::sqrt(scale.range), count, scale.unique);
}

}  // namespace gramian
