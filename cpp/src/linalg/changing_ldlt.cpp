#include "linalg/changing_ldlt.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/kernels.hpp"
#include "linalg/rank_rule.hpp"

namespace gramian::detail {

void ChangingLdlt::substitute_forward(DDVector& x) const {
  const Kernels& kernel = kernels();
  for (Index k = 0; k + 1 < size(); ++k) {
    kernel.add_scaled(x.to(k + 1), -x[k], columns_[k].below.from(), size() - k - 1);
  }
}

void ChangingLdlt::substitute_back(DDVector& x) const {
  const Kernels& kernel = kernels();
  for (Index k = size() - 2; k >= 0; --k) {
    x.set(k, x[k] - kernel.dot(columns_[k].below.from(), x.from(k + 1), size() - k - 1));
  }
}

void ChangingLdlt::solve(DDVector& x) const {
  substitute_forward(x);
  for (Index k = 0; k < size(); ++k) x.set(k, x[k] * columns_[k].inverse_pivot);
  substitute_back(x);
}

ChangingLdlt::Projection ChangingLdlt::project(Index column) const {
  const auto product = [&](Index j) {
    return DD{matrix_.high[packed(column, j)], matrix_.low[packed(column, j)]};
  };
  DDVector reduced(size());
  for (Index k = 0; k < size(); ++k) reduced.set(k, product(columns_[k].feature));
  substitute_forward(reduced);
  DDVector row(size());
  for (Index k = 0; k < size(); ++k) row.set(k, reduced[k] * columns_[k].inverse_pivot);
  const DD pivot = product(column) - kernels().dot(row.from(), reduced.from(), size()) + ridge_;

  DDVector coef = row;
  substitute_back(coef);
  const double bound = rank_tolerance((*resolution_)[column], coef.high.data(), size(),
                                      [&](Index k) { return (*resolution_)[columns_[k].feature]; });
  const bool aliased = !(std::sqrt(std::max(0.0, pivot.high)) > bound);
  return {column, std::move(row), std::move(coef), pivot, aliased};
}

void ChangingLdlt::append(const Projection& projection) {
  for (Index k = 0; k < size(); ++k) {
    columns_[k].below.high.push_back(projection.row.high[k]);
    columns_[k].below.low.push_back(projection.row.low[k]);
  }
  columns_.push_back({projection.column, projection.pivot, DD{1, 0} / projection.pivot, {}});
}

void ChangingLdlt::remove(Index position) {
  for (Index k = 0; k < position; ++k) {
    DDVector& below = columns_[k].below;
    below.high.erase(below.high.begin() + (position - k - 1));
    below.low.erase(below.low.begin() + (position - k - 1));
  }
  // The later columns gain weight w w'. Pivots only grow, so nothing cancels.
  DDVector w = std::move(columns_[position].below);
  DD weight = columns_[position].pivot;
  columns_.erase(columns_.begin() + position);
  const Kernels& kernel = kernels();
  for (Index k = 0; k < w.size(); ++k) {
    Column& next = columns_[position + k];
    const DD old_pivot = next.pivot;
    const DD share = weight * w[k];
    next.pivot = old_pivot + share * w[k];
    next.inverse_pivot = DD{1, 0} / next.pivot;
    weight = weight * (old_pivot * next.inverse_pivot);
    const Index count = next.below.size();
    kernel.add_scaled(w.to(k + 1), -w[k], next.below.from(), count);
    kernel.add_scaled(next.below.to(), share * next.inverse_pivot, w.from(k + 1), count);
  }
}

}  // namespace gramian::detail
