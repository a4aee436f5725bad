#include "solve/equation.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <optional>

#include "linalg/cholesky.hpp"
#include "linalg/ldlt.hpp"
#include "linalg/power_method.hpp"
#include "solve/min_norm.hpp"

namespace gramian::detail {
namespace {

/// Eigen's LDLT is unblocked; above this size the blocked one is faster.
constexpr Index unblocked_size = 32;
/// A factor in double is used down to this eigenvalue, where a refinement still gains six digits.
constexpr double least_eigenvalue = 1e-9;
/// Refinement ends after a correction this small, which leaves an error far smaller still.
constexpr double settled = 0x1p-66;
constexpr int most_refinements = 8;

/// The features' matrix, with the ridge, scaled to a unit diagonal.
class Scaled {
 public:
  Scaled(const System& system, double ridge)
      : system_(system), ridge_(ridge), scale_(system.features) {
    for (Index j = 0; j < size(); ++j) {
      const double squares = system(j, j).high + ridge;
      scale_[j] = squares > 0 ? 1 / std::sqrt(squares) : 0;
    }
  }

  [[nodiscard]] Index size() const { return system_.features; }
  [[nodiscard]] double scale(Index j) const { return scale_[j]; }
  void leave_out(Index j) { scale_[j] = 0; }

  double operator()(Index i, Index j) const {
    return (system_.gram.high[row_start(i) + j] + (i == j ? ridge_ : 0)) * scale_[i] * scale_[j];
  }

  [[nodiscard]] double norm() const {
    Eigen::VectorXd x(size());
    return largest_eigenvalue(size(), [&](std::vector<double>& values) {
      Eigen::Map<Eigen::VectorXd> product(values.data(), size());
      const Eigen::Map<const Eigen::VectorXd> scale(scale_.data(), size());
      x = product.cwiseProduct(scale);
      for (Index i = 0; i < size(); ++i) {
        const Eigen::Map<const Eigen::VectorXd> row(&system_.gram.high[row_start(i)], i + 1);
        product[i] = row.dot(x.head(i + 1)) + ridge_ * x[i];
        product.head(i) += x[i] * row.head(i);
      }
      product.array() *= scale.array();
    });
  }

 private:
  const System& system_;
  double ridge_;
  std::vector<double> scale_;
};

struct Solved {
  std::vector<DDVector> coefs;
  double inverse_norm;
  std::vector<Index> aliased;
};

/// Refines each target's coefficients against the double-double system. solve(x) applies the
/// inverse of the scaled matrix in double. Gives nothing where a column might be aliased.
template <class Solve>
std::optional<Solved> refine(const System& system, const Scaled& scaled, double ridge,
                             const std::vector<double>& resolution, const Execution& execution,
                             Solve solve) {
  const Index size = system.features;
  Solved solved{{}, largest_eigenvalue(size, solve), {}};
  double reach = 0;  // By Cauchy-Schwarz, no residual is within reach if no eigenvalue is.
  for (Index j = 0; j < size; ++j) reach += std::pow(resolution[j] * scaled.scale(j), 2);
  if (!(solved.inverse_norm * std::max(least_eigenvalue, 16 * reach) <= 1)) return std::nullopt;

  std::vector<double> step(size);
  for (Index t = 0; t < system.targets; ++t) {
    DDVector& coef = solved.coefs.emplace_back(size);
    DDVector fitted(size);
    for (int round = 0; round < most_refinements; ++round) {
      if (round > 0) fitted = multiply(system.gram.from(), coef);
      for (Index j = 0; j < size; ++j) {
        DD rest = system(size + t, j) - fitted[j];
        if (ridge > 0) rest = rest - coef[j] * ridge;
        step[j] = rest.high * scaled.scale(j);
      }
      solve(step);
      double largest = 0;
      double moved = 0;
      for (Index j = 0; j < size; ++j) {
        coef.set(j, coef[j] + step[j] * scaled.scale(j));
        largest = std::max(largest, std::abs(coef.high[j]) / scaled.scale(j));
        moved = std::max(moved, std::abs(step[j]));
      }
      if (moved <= settled * largest) break;
    }
    if (execution.poll) execution.poll();
  }
  return solved;
}

/// The ordinary case: LDLT in double, refined.
std::optional<Solved> solve_in_double(const System& system, const Scaled& scaled, double ridge,
                                      const std::vector<double>& resolution,
                                      const Execution& execution) {
  const Index size = system.features;
  if (size == 0) return std::nullopt;
  if (size > unblocked_size) {
    const Cholesky factor(size, scaled, least_eigenvalue, execution);
    if (factor.skipped_any()) return std::nullopt;
    return refine(system, scaled, ridge, resolution, execution,
                  [&](std::vector<double>& x) { factor.solve(x.data()); });
  }
  Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, 0, unblocked_size, unblocked_size> matrix(
      size, size);
  for (Index i = 0; i < size; ++i) {
    for (Index j = 0; j <= i; ++j) matrix(i, j) = matrix(j, i) = scaled(i, j);
  }
  const Eigen::LDLT<decltype(matrix)> factor(matrix);
  if (!(factor.vectorD().minCoeff() >= least_eigenvalue)) return std::nullopt;
  return refine(system, scaled, ridge, resolution, execution, [&](std::vector<double>& x) {
    Eigen::Map<Eigen::VectorXd> values(x.data(), size);
    values = factor.solve(values);
  });
}

Solved solve_in_double_double(const System& system, Scaled& scaled, const SolveOptions& options,
                              const std::vector<double>& resolution) {
  const Index size = system.features;
  const Ldlt factor(system.gram.from(), size, options.alpha, resolution, options.execution);
  Solved solved{{}, 1, factor.aliased()};
  for (Index t = 0; t < system.targets; ++t) {
    factor.solve(solved.coefs.emplace_back(system.right_side(t)));
  }
  if (options.collinear == Collinear::min_norm && !solved.aliased.empty()) {
    minimise_norm(system, factor, solved.coefs, options.execution);
  }
  for (const Index j : solved.aliased) scaled.leave_out(j);
  solved.inverse_norm = largest_eigenvalue(size, [&](std::vector<double>& x) {
    const auto unscale = [&](Index j, double value) {
      return scaled.scale(j) > 0 ? value / scaled.scale(j) : 0;
    };
    DDVector wide(size);
    for (Index j = 0; j < size; ++j) wide.high[j] = unscale(j, x[j]);
    factor.solve(wide);
    for (Index j = 0; j < size; ++j) x[j] = unscale(j, wide.high[j]);
  });
  return solved;
}

}  // namespace

Coefficients solve_equation(const System& system, const SolveOptions& options) {
  const std::vector<double>& resolution = system.resolution_under(options.alpha);
  Scaled scaled(system, options.alpha);
  std::optional<Solved> solved =
      solve_in_double(system, scaled, options.alpha, resolution, options.execution);
  if (!solved) solved = solve_in_double_double(system, scaled, options, resolution);
  return {std::move(solved->coefs), std::move(solved->aliased),
          std::max(1.0, scaled.norm() * solved->inverse_norm)};
}

}  // namespace gramian::detail
