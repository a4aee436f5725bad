// With the aliased columns equal to the kept ones times C, moving t onto them takes C t off the
// kept coefficients b. The norm is least at t = inv(I + C'C) C'b = C' inv(I + C C') b.
#include "solve/min_norm.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/kernels.hpp"

namespace gramian::detail {
namespace {

using Rows = std::vector<DDVector>;

/// Column j's coefficients on all columns. Those that only explain rounding become 0: in raw units
/// they can be large, and would move weight between columns that have nothing to do with j.
DDVector dependence(const System& system, const Ldlt& factor, Index j) {
  const DDVector null = factor.residual(j);
  double reach = 0;
  for (Index i = 0; i <= j; ++i) reach += std::abs(null.high[i]) * system.resolution[i];
  DDVector coef(system.features);
  for (Index i = 0; i < j; ++i) {
    if (null.high[i] == 0) continue;
    if (std::abs(null.high[i]) * std::sqrt(system(i, i).high) > reach) coef.set(i, -null[i]);
  }
  return coef;
}

DDVector times(const Rows& rows, const DDVector& x) {
  DDVector product(static_cast<Index>(rows.size()));
  for (Index i = 0; i < product.size(); ++i) {
    product.set(i, kernels().dot(rows[i].from(), x.from(), x.size()));
  }
  return product;
}

Ldlt identity_plus_gram(const Rows& rows, const Execution& execution) {
  const auto size = static_cast<Index>(rows.size());
  DDVector gram(row_start(size));
  for (Index i = 0; i < size; ++i) {
    for (Index j = 0; j <= i; ++j) {
      gram.set(packed(i, j), kernels().dot(rows[i].from(), rows[j].from(), rows[i].size()));
    }
    if (execution.poll) execution.poll();
  }
  return {gram.from(), size, 1, std::vector<double>(size), execution};
}

}  // namespace

void minimise_norm(const System& system, const Ldlt& factor, std::vector<DDVector>& coefs,
                   const Execution& execution) {
  const std::vector<Index>& aliased = factor.aliased();
  std::vector<Index> kept;
  for (Index j = 0; j < system.features; ++j) {
    if (factor.inverse_pivot(j).high != 0) kept.push_back(j);
  }
  const auto of_kept = [&](const DDVector& all) {
    DDVector some(static_cast<Index>(kept.size()));
    for (Index i = 0; i < some.size(); ++i) some.set(i, all[kept[i]]);
    return some;
  };
  Rows by_aliased;
  Rows by_kept(kept.size(), DDVector(static_cast<Index>(aliased.size())));
  for (const Index j : aliased) {
    const auto a = static_cast<Index>(by_aliased.size());
    const DDVector& coef = by_aliased.emplace_back(of_kept(dependence(system, factor, j)));
    for (Index i = 0; i < coef.size(); ++i) by_kept[i].set(a, coef[i]);
    if (execution.poll) execution.poll();
  }

  const bool few_aliased = aliased.size() <= kept.size();
  const Ldlt inner = identity_plus_gram(few_aliased ? by_aliased : by_kept, execution);
  for (DDVector& coef : coefs) {
    DDVector moved = few_aliased ? times(by_aliased, of_kept(coef)) : of_kept(coef);
    inner.solve(moved);
    if (!few_aliased) moved = times(by_aliased, moved);
    const DDVector taken = times(by_kept, moved);
    for (Index a = 0; a < moved.size(); ++a) coef.set(aliased[a], moved[a]);
    for (Index i = 0; i < taken.size(); ++i) coef.set(kept[i], coef[kept[i]] - taken[i]);
  }
}

}  // namespace gramian::detail
