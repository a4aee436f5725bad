#include "solve/many_targets.hpp"

#include <Eigen/Core>
#include <cmath>
#include <limits>

#include "parallel.hpp"

namespace gramian::detail {
namespace {

/// Targets that are solved together. More would leave the cache.
constexpr Index group = 48;
/// A correction below this share of the coefficients leaves an error of about its square.
constexpr double small_correction = 0x1p-40;
/// A compensated product has some 90 bits. An RSS below this share of its terms needs more.
constexpr double least_rss_share = 0x1p-36;
/// Errors in double are kept where they lose no more than this factor to cancellation.
constexpr double most_cancellation = 1e5;

using Values = Eigen::Map<Eigen::ArrayXd>;
using ConstValues = Eigen::Map<const Eigen::ArrayXd>;

/// A row of coefficients, inverse X'y, for each of the targets from `first`.
Matrix rough_coefficients(const System& system, const Matrix& inverse, Index first) {
  const Index size = system.features;
  Matrix coefs(std::min(group, system.targets - first), size);
  const Strided sides{const_cast<double*>(system.target_row(first).high), size + 1};  // NOLINT
  kernels().product({sides, inverse.cells(), coefs.cells(), coefs.rows(), size, size});
  return coefs;
}

}  // namespace

// With G = X'X and g = X'y - G b, the correction is d = inverse (g - ridge b), and
//     RSS(b + d) = y'y - b'X'y - b'g - 2 d'g + d'G d,
// whose last term is negligible where the correction is small.
void solve_by_inverse(const System& system, double ridge, const Matrix& inverse,
                      Coefficients& solved, const Execution& execution) {
  const Kernels& kernel = kernels();
  const Index size = system.features;
  const SquareGram gram(system.gram.from(), size);
  solved.rss.resize(system.targets);
  const Index groups = round_up(system.targets, group) / group;
  const auto cycles = static_cast<double>(system.targets * size * (size + 60));
  parallel_for(groups, threads_for(execution, groups, cycles), execution, [&](Index task, int) {
    const Index first = task * group;
    const Matrix coefs = rough_coefficients(system, inverse, first);
    const Index count = coefs.rows();
    const Matrix fitted(count, size);
    const Matrix fitted_low(count, size);
    gram.multiply(coefs, fitted, fitted_low);

    const Matrix rests(count, size);
    const std::vector<double> no_low(size);
    DDVector rest(size);
    std::vector<DD> squares(count);
    for (Index k = 0; k < count; ++k) {
      const ConstSpan side = system.target_row(first + k);
      const ConstSpan rough{coefs[k], no_low.data()};
      std::copy_n(side.high, size, rest.high.begin());
      std::copy_n(side.low, size, rest.low.begin());
      kernel.add_scaled(rest.to(), {-1, 0}, {fitted[k], fitted_low[k]}, size);
      squares[k] = DD{side.high[size], side.low[size]} - kernel.dot(rough, side, size) -
                   kernel.dot(rough, rest.from(), size);
      std::copy_n(rest.high.begin(), size, fitted[k]);  // Now g.
      if (ridge > 0) kernel.add_scaled(rest.to(), {-ridge, 0}, rough, size);
      std::copy_n(rest.high.begin(), size, rests[k]);
    }

    const Matrix steps(count, size);
    add_product(rests, inverse, steps);
    for (Index k = 0; k < count; ++k) {
      const Values step(steps[k], size);
      DDVector& own = solved.of_targets[first + k] = DDVector(size);
      std::copy_n(coefs[k], size, own.high.begin());
      kernel.add(own.to(), {steps[k], no_low.data()}, size);
      const DD rss = squares[k] + -2 * (step * Values(fitted[k], size)).sum();
      const double moved = gram.bound(steps[k]);
      const double bound = gram.bound(coefs[k]);
      const double terms = system.target_row(first + k).high[size] + bound * bound;
      if (moved <= small_correction * bound && rss.high > least_rss_share * terms &&
          moved * moved <= 0x1p-53 * rss.high) {
        solved.rss[first + k] = rss.high;
      }
    }
  });
}

std::vector<double> errors_by_inverse(const System& train, const System& test,
                                      const Inverse& inverse) {
  const Index size = train.features;
  const Matrix gram = square_of(test.gram.high.data(), size);
  const auto apart = [&](Index j) { return (test.mean[j] - train.mean[j]).high; };
  const double weight = test.weight.high;
  Eigen::ArrayXd offsets(size);
  Eigen::ArrayXd squares(size);
  double stretch = 0;  // The most by which a column is longer in `test` than in `train`, squared.
  for (Index j = 0; j < size; ++j) {
    offsets[j] = apart(j);
    squares[j] = train(j, j).high + inverse.ridge;
    stretch = std::max(stretch, (gram[j][j] + weight * offsets[j] * offsets[j]) / squares[j]);
  }
  std::vector<double> errors(train.targets);
  for (Index first = 0; first < train.targets; first += group) {
    const Matrix coefs = rough_coefficients(train, inverse.matrix, first);
    const Matrix fitted(coefs.rows(), size);
    add_product(coefs, gram, fitted);
    for (Index k = 0; k < coefs.rows(); ++k) {
      const Values coef(coefs[k], size);
      const double* side = test.target_row(first + k).high;
      const double offset = apart(size + first + k);
      const double bias = offset - (coef * offsets).sum();
      const double rss = side[size] + weight * bias * bias +
                         (coef * (Values(fitted[k], size) - 2 * ConstValues(side, size))).sum();
      // The sum's own rounding grows as terms / rss, and that of the coefficients as its root.
      const double terms =
          side[size] + weight * offset * offset + stretch * (coef.square() * squares).sum();
      const double loss = terms / rss + inverse.norm * std::sqrt(terms / rss);
      errors[first + k] =
          loss <= most_cancellation ? rss / weight : std::numeric_limits<double>::quiet_NaN();
    }
  }
  return errors;
}

}  // namespace gramian::detail
