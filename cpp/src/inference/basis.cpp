#include "inference/basis.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/kernels.hpp"
#include "parallel.hpp"
#include "solve/rank.hpp"

namespace gramian::detail {
namespace {

bool held_at_zero(const Basis::Aliased& column, Collinear rule) {
  return rule == Collinear::drop || column.constant;
}

}  // namespace

DD dot(const DDVector& a, const DDVector& b) {
  return kernels().dot(a.from(), b.from(), std::min(a.size(), b.size()));
}

State shifted(State state, std::vector<double> shift) {
  move_shift(state, std::move(shift));
  return state;
}

void for_products(Index count, Index size, const Execution& execution,
                  const std::function<void(Index)>& work) {
  const double cycles = 2 * static_cast<double>(count) * static_cast<double>(size * size);
  parallel_for(count, threads_for(execution, count, cycles), execution,
               [&](Index i, int) { work(i); });
}

std::vector<DDVector> inverse_rows(const Ldlt& factor, Index first, const Execution& execution) {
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

Basis::Basis(const State& state, const System& system, const Ldlt& factor,
             const Execution& execution)
    : sums(state), intercept(system.intercept) {
  const Index features = sums.features;
  rank = size() - first() - static_cast<Index>(factor.aliased().size());
  std::vector<DDVector> slopes = inverse_rows(factor, 0, execution);

  for (const Index j : factor.aliased()) {
    aliased.push_back({1 + j, alias_tolerance(system, factor, j), is_constant(system, factor, j)});
  }

  for (Index t = 0; t < sums.targets; ++t) {
    const DDVector side = system.right_side(t);
    DDVector& coef = fitted.emplace_back(size());
    coef.set(0, system.mean[features + t]);
    for (Index j = 0; j < features; ++j) {
      coef.set(1 + j, dot(slopes[j], side) * factor.inverse_pivot(j));
    }
  }

  DDVector offset(features);
  for (Index j = 0; j < features; ++j) offset.set(j, -system.mean[j] + sums.shift[1 + j]);
  columns.emplace_back(1).high[0] = 1;
  inverse_squares = DDVector(size());
  if (intercept) inverse_squares.set(0, DD{1, 0} / entry(sums, 0, 0));
  for (Index j = 0; j < features; ++j) {
    const DD level = dot(slopes[j], offset);
    LinearCombination& column = columns.emplace_back(std::move(slopes[j]));
    column.high.insert(column.high.begin(), level.high);
    column.low.insert(column.low.begin(), level.low);
    inverse_squares.set(1 + j, factor.inverse_pivot(j));
  }

  if (!spans_constant(system, factor)) return;
  constant = DDVector(size());
  constant.high[0] = intercept ? 1 : 0;
  DDVector totals = system.totals;
  if (!intercept) factor.substitute_forward(totals);
  for (Index j = 0; j < totals.size(); ++j) constant.set(1 + j, totals[j] * inverse_squares[1 + j]);
}

DDVector Basis::coordinates(const std::vector<double>& combination, Collinear rule) const {
  DDVector row(size());
  for (Index k = 0; k < size(); ++k) {
    row.set(k, -exact_product(combination[0], sums.shift[k]) + combination[k]);
  }
  DDVector a(size());
  for (Index k = 0; k < size(); ++k) a.set(k, dot(columns[k], row));
  for (const Aliased& one : aliased) {
    if (held_at_zero(one, rule)) a.set(one.column, {combination[one.column], 0});
  }
  return a;
}

std::vector<DDVector> Basis::unit_coordinates(Collinear rule) const {
  std::vector<DDVector> units;
  if (intercept) {
    std::vector<double> unit(size());
    unit[0] = 1;
    units.push_back(coordinates(unit, rule));
  }
  for (Index j = 1; j < size(); ++j) {
    DDVector& a = units.emplace_back(size());
    for (Index k = j; k < size(); ++k) a.set(k, columns[k][j]);
    for (const Aliased& one : aliased) {
      if (held_at_zero(one, rule)) a.set(one.column, {one.column == j ? 1.0 : 0.0, 0});
    }
  }
  return units;
}

DDVector Basis::covariance_times(const DDVector& a) const {
  DDVector product(size());
  for (Index k = 0; k < size(); ++k) {
    if (a.high[k] != 0) product.set(k, a[k] * inverse_squares[k]);
  }
  return product;
}

std::vector<Index> Basis::obstacles(const DDVector& a, Collinear rule) const {
  // Rounding an aliased column by some length moves its coordinate by at most length * error.
  const double error = aliased.empty() ? 0 : std::sqrt(variance(a));
  std::vector<Index> found;
  for (const Aliased& one : aliased) {
    const double noise = held_at_zero(one, rule) ? 0 : one.tolerance * error;
    if (std::abs(a.high[one.column]) > noise) found.push_back(one.column);
  }
  return found;
}

LinearCombination Basis::prediction(Index target) const {
  LinearCombination sum(size());
  for (Index k = 0; k < size(); ++k) {
    kernels().add_scaled(sum.to(), fitted[target][k], columns[k].from(), k + 1);
  }
  return sum;
}

DD Basis::centered(Index i, Index j) const {
  return entry(sums, i, j) - entry(sums, i, 0) / entry(sums, 0, 0) * entry(sums, j, 0);
}

std::vector<double> square_of(const DDVector& triangle, Index size, double scale) {
  std::vector<double> square(size * size);
  for (Index i = 0; i < size; ++i) {
    for (Index j = 0; j < size; ++j) {
      square[i * size + j] = triangle.high[packed(i, j)] * scale * scale;
    }
  }
  return square;
}

}  // namespace gramian::detail
