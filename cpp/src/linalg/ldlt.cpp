#include "linalg/ldlt.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/kernels.hpp"

namespace gramian::detail {
namespace {

/// Rows that are eliminated together, so that each row above is fetched once for all of them.
constexpr Index rows_together = 16;

}  // namespace

Ldlt::Ldlt(ConstSpan matrix, Index size, double ridge, const std::vector<double>& resolution,
           const Execution& execution)
    : size_(size), high_(size * size), low_(size * size), inverse_pivots_(size) {
  const Kernels& kernel = kernels();
  std::vector<double> reaches(size);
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
        const double length = std::sqrt(std::max(0.0, pivot.high));
        // The triangle inequality bounds the reach, and usually spares working it out.
        reaches[j] = resolution[j];
        for (Index i = 0; i < j; ++i) reaches[j] += std::abs(row(j).high[i]) * reaches[i];
        if (length <= reaches[j] && length > resolution[j]) reaches[j] = reach(j, resolution);
        if (length > reaches[j]) {
          inverse_pivots_.set(j, DD{1, 0} / pivot);
        } else {
          aliased_.push_back(j);
        }
      }
      for (Index i = std::max(first, j + 1); i < last; ++i) {
        const DD value = inverse_pivots_.high[j] != 0 ? reduced(i, j) : DD{0, 0};
        scaled.set((i - first) * size + j, value);
        const DD factor = value * inverse_pivots_[j];
        row(i).high[j] = factor.high;
        row(i).low[j] = factor.low;
      }
    }
    if (execution.poll) execution.poll();
  }
}

double Ldlt::reach(Index j, const std::vector<double>& resolution) const {
  std::vector<double> coef(row(j).high, row(j).high + j);
  const std::vector<double> unit(j, 1.0);
  kernels().backward(high_.data(), size_, unit.data(), j, coef.data());
  double sum = resolution[j];
  for (Index i = 0; i < j; ++i) sum += std::abs(coef[i]) * resolution[i];
  return sum;
}

void Ldlt::substitute_back(DDVector& x) const {
  const Kernels& kernel = kernels();
  for (Index i = x.size() - 1; i > 0; --i) {
    if (x.high[i] != 0) kernel.add_scaled(x.to(), -x[i], known_row(i), i);
  }
}

void Ldlt::solve(DDVector& x) const {
  const Kernels& kernel = kernels();
  for (Index i = 1; i < size_; ++i) x.set(i, x[i] - kernel.dot(known_row(i), x.from(), i));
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
