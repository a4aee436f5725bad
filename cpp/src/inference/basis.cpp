#include "inference/basis.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <string>

#include "kernels/kernels.hpp"
#include "parallel.hpp"
#include "solve/system.hpp"

namespace gramian::detail {
namespace {

/// Columns span a constant if they leave less than this share of its squares: input rounding.
constexpr double constant_share = 1e-26;

}  // namespace

DD dot(const DDVector& a, const DDVector& b) {
  return kernels().dot(a.from(), b.from(), std::min(a.size(), b.size()));
}

State shifted(State state, std::vector<double> shift) {
  Reshift move(size_of(state));
  move.aim(state, shift.data());
  move.apply(state, 0, size_of(state));
  state.shift = std::move(shift);
  return state;
}

void for_products(Index count, Index size, const Execution& execution,
                  const std::function<void(Index)>& work) {
  const double cycles = 2 * static_cast<double>(count) * static_cast<double>(size * size);
  parallel_for(count, threads_for(execution, count, cycles), execution,
               [&](Index i, int) { work(i); });
}

std::vector<DDVector> residuals(const Ldlt& factor, Index first, const Execution& execution) {
  std::vector<DDVector> rows(factor.size() - first);
  for_products(factor.size() - first, factor.size() / 2, execution,
               [&](Index i) { rows[i] = factor.residual(first + i); });
  return rows;
}

DDVector congruence(const std::vector<DDVector>& rows,
                    const std::function<DDVector(const DDVector&)>& apply,
                    const Execution& execution) {
  const auto count = static_cast<Index>(rows.size());
  DDVector products(row_start(count));
  for_products(count, count > 0 ? rows.back().size() : 0, execution, [&](Index i) {
    const DDVector applied = apply(rows[i]);
    for (Index j = 0; j <= i; ++j) products.set(packed(i, j), dot(rows[j], applied));
  });
  return products;
}

Basis::Basis(const State& state, const InferenceOptions& options, double ridge)
    : sums(state),
      intercept(options.fit_intercept),
      frequency(options.weight_kind == WeightKind::frequency),
      n(frequency ? state.high[0] : static_cast<double>(state.rows)),
      inverse_squares(size()) {
  const System system(sums, intercept);
  const Index features = sums.features;
  const std::vector<double>& resolution = system.resolution_under(ridge);
  const Ldlt factor(system.gram.from(), features, ridge, resolution, options.execution);
  rank = size() - first() - static_cast<Index>(factor.aliased().size());
  std::vector<DDVector> slopes = residuals(factor, 0, options.execution);

  for (const Index j : factor.aliased()) {
    double reach = 0;
    for (Index i = 0; i <= j; ++i) reach += std::abs(slopes[j].high[i]) * resolution[i];
    // A constant column gets 0 in the solution of least norm too.
    if (options.collinear == Collinear::drop || system(j, j).high <= std::pow(resolution[j], 2)) {
      dropped.push_back(1 + j);
    } else {
      open.push_back({1 + j, reach});
    }
  }

  for (Index t = 0; t < sums.targets; ++t) {
    DDVector side = system.right_side(t);
    DDVector& coef = fitted.emplace_back(size());
    coef.set(0, system.mean[features + t]);
    for (Index j = 0; j < features; ++j) {
      coef.set(1 + j, dot(slopes[j], side) * factor.inverse_pivot(j));
    }
    factor.solve(side);
    rss.push_back(system.rss(t, side));
  }

  DDVector offset(features);
  for (Index j = 0; j < features; ++j) offset.set(j, -system.mean[j] + sums.shift[1 + j]);
  columns.emplace_back(1).high[0] = 1;
  if (intercept) inverse_squares.set(0, DD{1, 0} / entry(sums, 0, 0));
  for (Index j = 0; j < features; ++j) {
    const DD level = dot(slopes[j], offset);
    Form& column = columns.emplace_back(std::move(slopes[j]));
    column.high.insert(column.high.begin(), level.high);
    column.low.insert(column.low.begin(), level.low);
    inverse_squares.set(1 + j, factor.inverse_pivot(j));
  }
  find_constant();
}

void Basis::find_constant() {
  DDVector coef(size());
  if (intercept) {
    coef.high[0] = 1;
  } else {
    DDVector totals(size());
    for (Index k = 0; k < size(); ++k) totals.set(k, entry(sums, k, 0));
    DD rest = totals[0];
    for (Index k = 1; k < size(); ++k) {
      const DD total = dot(columns[k], totals);
      coef.set(k, total * inverse_squares[k]);
      rest = rest - coef[k] * total;
    }
    if (rest.high > constant_share * sums.high[0]) return;
  }
  constant = std::move(coef);
}

double Basis::sigma(Index target) const {
  if (target < 0 || target >= sums.targets) {
    throw std::invalid_argument("there is no target " + std::to_string(target));
  }
  if (df_resid() <= 0) return std::numeric_limits<double>::quiet_NaN();
  return std::sqrt(rss[target] / df_resid());
}

DDVector Basis::coordinates(const std::vector<double>& combination) const {
  DDVector row(size());
  for (Index k = 0; k < size(); ++k) {
    row.set(k, -exact_product(combination[0], sums.shift[k]) + combination[k]);
  }
  DDVector a(size());
  for (Index k = 0; k < size(); ++k) a.set(k, dot(columns[k], row));
  for (const Index k : dropped) a.set(k, {combination[k], 0});
  return a;
}

std::vector<DDVector> Basis::unit_coordinates() const {
  std::vector<DDVector> units;
  if (intercept) {
    std::vector<double> unit(size());
    unit[0] = 1;
    units.push_back(coordinates(unit));
  }
  for (Index j = 1; j < size(); ++j) {
    DDVector& a = units.emplace_back(size());
    for (Index k = j; k < size(); ++k) a.set(k, columns[k][j]);
    for (const Index k : dropped) a.set(k, {k == j ? 1.0 : 0.0, 0});
  }
  return units;
}

DDVector Basis::spread(const DDVector& a) const {
  DDVector product(size());
  for (Index k = 0; k < size(); ++k) {
    if (a.high[k] != 0) product.set(k, a[k] * inverse_squares[k]);
  }
  return product;
}

bool Basis::determined(const DDVector& a) const {
  if (std::any_of(dropped.begin(), dropped.end(), [&](Index k) { return a.high[k] != 0; })) {
    return false;
  }
  if (open.empty()) return true;
  // Rounding of this reach in an aliased column moves the combination by at most reach * error.
  const double error = std::sqrt(dot(a, spread(a)).high);
  return std::all_of(open.begin(), open.end(), [&](const Open& free) {
    return std::abs(a.high[free.column]) <= free.reach * error;
  });
}

Form Basis::prediction(Index target) const {
  Form form(size());
  for (Index k = 0; k < size(); ++k) {
    kernels().add_scaled(form.to(), fitted[target][k], columns[k].from(), k + 1);
  }
  return form;
}

Form Basis::residual(Index target) const {
  const Index y = size() + target;
  Form form(y + 1);
  form.high[0] = sums.shift[y];
  form.high[y] = 1;
  kernels().add_scaled(form.to(), {-1, 0}, prediction(target).from(), size());
  return form;
}

DD Basis::centered(Index i, Index j) const {
  return entry(sums, i, j) - entry(sums, i, 0) / entry(sums, 0, 0) * entry(sums, j, 0);
}

}  // namespace gramian::detail
