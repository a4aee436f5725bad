// Default grids, from the scale and the condition of the data.
#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "gramian/path.hpp"
#include "gramian/wide.hpp"
#include "solve/equation.hpp"
#include "solve/wide_rows.hpp"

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

struct Spread {
  double trace = 0;
  /// The largest sum of squares of a column, over the least in any direction that varies.
  double range = 1;
  double largest = 0;
  double effect = least_effect_if_underdetermined;
  bool unique = false;
};

/// column(j) gives feature j's sum of squares and its resolution.
template <class Column>
Spread spread_of_columns(Index features, Column column) {
  Spread spread;
  double least = HUGE_VAL;
  for (Index j = 0; j < features; ++j) {
    const auto [squares, resolution] = column(j);
    if (squares <= resolution * resolution) continue;
    spread.trace += squares;
    spread.largest = std::max(spread.largest, squares);
    least = std::min(least, squares);
  }
  if (spread.trace == 0) spread.trace = spread.largest = least = 1;
  spread.range = spread.largest / least;
  return spread;
}

Spread spread_of(const System& system, std::int64_t rows, SolveOptions options) {
  Spread spread = spread_of_columns(
      system.features, [&](Index j) { return std::pair(system(j, j).high, system.resolution[j]); });
  if (rows > system.features) {
    options.alpha = 0;
    options.collinear = Collinear::drop;
    const detail::Coefficients plain = solve_equation(system, options);
    spread.range *= plain.squared_condition;
    spread.effect = least_effect;
    spread.unique = plain.aliased.empty();
  }
  return spread;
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

std::vector<double> ridge_grid(const Spread& spread, Index count) {
  const double first = ridge_over_trace * spread.trace;
  return falling(first, spread.effect / spread.range * (spread.largest / first), count,
                 spread.unique);
}

}  // namespace

std::vector<double> default_alphas(const Wide& rows, Index count, const SolveOptions&) {
  const detail::WideRows& data = rows.data();
  const auto column = [&](Index j) {
    return std::pair(data.squares[j], detail::relative_resolution(0) * data.raw_length(j));
  };
  return ridge_grid(spread_of_columns(data.features(), column), count);
}

std::vector<double> default_alphas(const Accumulator& sums, Index count,
                                   const SolveOptions& options) {
  return ridge_grid(spread_of(System(sums.state(), options.fit_intercept), sums.rows(), options),
                    count);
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
  const Spread spread = spread_of(system, sums.rows(), options);
  const double first = pull > 0 ? pull / system.weight.high * just_over : 1;
  return falling(first, spread.effect / std::sqrt(spread.range), count, spread.unique);
}

}  // namespace gramian
