#include "linalg/ldlt.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/kernels.hpp"
#include "linalg/rank_rule.hpp"

namespace gramian::detail {
namespace {

/// Rows that are eliminated together, so that each row above is fetched once for all of them.
constexpr Index rows_together = 16;

}  // namespace

Ldlt::Ldlt(ConstSpan matrix, Index size, double ridge, const std::vector<double>& resolution,
           const Execution& execution)
    : size_(size), high_(size * size), low_(size * size), inverse_pivots_(size), lengths_(size) {
  const Kernels& kernel = kernels();
  std::vector<double> bounds(size);                       // Of each column's tolerance, from above.
  DDVector scaled(std::min(size, rows_together) * size);  // Rows of L D.
  for (Index first = 0; first < size; first += rows_together) {
    const Index last = std::min(size, first + rows_together);
    const auto reduced = [&](Index i, Index j) {
      const Index k = row_start(i) + j;
      return DD{matrix.high[k], matrix.low[k]} -
             kernel.dot(known_row(j), scaled.from((i - first) * size), j);
    };
    for (Index j = 0; j < last; ++j) {
      if (j >= first) {
        const DD pivot = reduced(j, j) + ridge;
        const double length = lengths_[j] = std::sqrt(std::max(0.0, pivot.high));
        // r_j = x_j - sum L_ji r_i, so the triangle inequality gives a bound in O(j) steps. That
        // usually spares the O(j^2) of the tolerance itself.
        bounds[j] =
            rank_tolerance(resolution[j], row(j).high, j, [&](Index i) { return bounds[i]; });
        if (length <= bounds[j] && length > resolution[j]) bounds[j] = tolerance(j, resolution);
        if (length > bounds[j]) {
          inverse_pivots_.set(j, DD{1, 0} / pivot);
        } else {
          aliased_.push_back(j);
        }
      }
      for (Index i = std::max(first, j + 1); i < last; ++i) {
        const DD value = keeps(j) ? reduced(i, j) : DD{0, 0};
        scaled.set((i - first) * size + j, value);
        const DD factor = value * inverse_pivots_[j];
        row(i).high[j] = factor.high;
        row(i).low[j] = factor.low;
      }
    }
    if (execution.poll) execution.poll();
  }
}

std::vector<Index> Ldlt::kept() const {
  std::vector<Index> columns;
  for (Index j = 0; j < size_; ++j) {
    if (keeps(j)) columns.push_back(j);
  }
  return columns;
}

double Ldlt::tolerance(Index j, const std::vector<double>& resolution) const {
  Index count = j;
  while (count > 0 && !keeps(count - 1)) --count;  // Most columns, in a design wider than tall.
  std::vector<double> coef(row(j).high, row(j).high + count);
  const std::vector<double> unit(count, 1.0);
  kernels().backward(high_.data(), size_, unit.data(), count, coef.data());
  return rank_tolerance(resolution[j], coef.data(), count, [&](Index i) { return resolution[i]; });
}

void Ldlt::substitute_back(DDVector& x) const {
  const Kernels& kernel = kernels();
  for (Index i = x.size() - 1; i > 0; --i) {
    if (x.high[i] != 0) kernel.add_scaled(x.to(), -x[i], known_row(i), i);
  }
}

void Ldlt::substitute_forward(DDVector& x) const {
  const Kernels& kernel = kernels();
  for (Index i = 1; i < size_; ++i) x.set(i, x[i] - kernel.dot(known_row(i), x.from(), i));
}

void Ldlt::solve(DDVector& x) const {
  substitute_forward(x);
  for (Index i = 0; i < size_; ++i) x.set(i, x[i] * inverse_pivots_[i]);
  substitute_back(x);
}

DDVector Ldlt::residual(Index j) const {
  DDVector combination(j + 1);
  combination.high[j] = 1;
  substitute_back(combination);
  return combination;
}

}  // namespace gramian::detail
