#include "solve/equation.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <optional>

#include "linalg/cholesky.hpp"
#include "linalg/power_method.hpp"
#include "linalg/small_ldlt.hpp"
#include "linalg/spare_factor.hpp"
#include "parallel.hpp"
#include "solve/many_targets.hpp"
#include "solve/min_norm.hpp"
#include "solve/rank.hpp"

namespace gramian::detail {
namespace {

/// A factor in double is used down to this eigenvalue, where a refinement still gains six digits.
constexpr double least_eigenvalue = 1e-9;
/// Refinement ends after a correction this small, which leaves an error far smaller still. The
/// better the condition, the more a round gains, and the larger the last correction may be.
constexpr double settled(double inverse_norm = 1 / least_eigenvalue) {
  return std::clamp(0x1p-46 / inverse_norm, 0x1p-66, 0x1p-49);
}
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

  /// The ratio of its extreme eigenvalues, given 1 / the least.
  [[nodiscard]] double condition(double inverse_norm) const {
    Eigen::VectorXd x(size());
    const double norm = largest_eigenvalue(size(), [&](std::vector<double>& values) {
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
    return std::max(1.0, norm * inverse_norm);
  }

 private:
  const System& system_;
  double ridge_;
  std::vector<double> scale_;
};

/// Solves A b = right against the double-double system with a factor in double, by repeating
/// b += inv(A) (right - A b), from `coef` unless that is empty.
template <class Factor, class Right>
DDVector refine(const System& system, const Scaled& scaled, const Factor& factor, double ridge,
                Right right, DDVector coef = {}, double enough = settled()) {
  const Index size = system.features;
  std::vector<double> step(size);
  const bool started = coef.size() > 0;
  if (!started) coef = DDVector(size);
  DDVector fitted(size);
  for (int round = 0; round < most_refinements; ++round) {
    if (round > 0 || started) fitted = multiply(system.gram.from(), coef);
    for (Index j = 0; j < size; ++j) {
      DD rest = right(j) - fitted[j];
      if (ridge > 0) rest = rest - coef[j] * ridge;
      step[j] = rest.high * scaled.scale(j);
    }
    factor.solve(step.data());
    double largest = 0;
    double moved = 0;
    for (Index j = 0; j < size; ++j) {
      coef.set(j, coef[j] + step[j] * scaled.scale(j));
      largest = std::max(largest, std::abs(coef.high[j]) / scaled.scale(j));
      moved = std::max(moved, std::abs(step[j]));
    }
    if (moved <= enough * largest) break;
  }
  return coef;
}

/// Returns job(factor, 1 / the least eigenvalue) for a factor in double, or nothing where a column
/// might be aliased.
template <class Result, class Factor, class Job>
std::optional<Result> with_factor(const System& system, const Scaled& scaled, double ridge,
                                  Factor factor, Job job) {
  const Index size = system.features;
  if (factor.skipped_any()) return std::nullopt;
  const auto solve = [&](std::vector<double>& x) { factor.solve(x.data()); };
  const double inverse_norm = largest_eigenvalue(size, solve);
  // A residual X v has squares of at least |v|^2 times the least eigenvalue, and by Cauchy-Schwarz
  // a squared tolerance of at most |v|^2 |resolution|^2. The 16 allows for the estimate's error.
  const std::vector<double>& resolution = system.resolution_under(ridge);
  double rounding = 0;
  for (Index j = 0; j < size; ++j) rounding += std::pow(resolution[j] * scaled.scale(j), 2);
  if (!(inverse_norm * std::max(least_eigenvalue, 16 * rounding) <= 1)) return std::nullopt;
  return job(factor, inverse_norm);
}

/// A factor of `scaled` from the one that judged the sums, if that is still there.
std::optional<Cholesky> spare_factor(const System& system, const Scaled& scaled, double ridge) {
  std::optional<ScaledFactor> spare = system.spare ? system.spare->take() : std::nullopt;
  if (!spare || ridge > 0) return std::nullopt;
  std::vector<double> ratios(system.features);
  for (Index j = 0; j < system.features; ++j) {
    ratios[j] = scaled.scale(j) / spare->scale[1 + j];
    if (!std::isnormal(ratios[j])) return std::nullopt;
  }
  spare->factor.drop_first(ratios);
  return std::move(spare->factor);
}

template <class Result, class Job>
std::optional<Result> in_double(const System& system, const Scaled& scaled, double ridge,
                                const Execution& execution, Job job) {
  const Index size = system.features;
  if (size == 0) return std::nullopt;
  std::optional<Cholesky> factor = spare_factor(system, scaled, ridge);
  if (!factor && size <= SmallLdlt::most_columns) {
    return with_factor<Result>(system, scaled, ridge,
                               SmallLdlt(size, scaled, least_eigenvalue, execution), job);
  }
  if (!factor) factor.emplace(size, scaled, least_eigenvalue, execution);
  return with_factor<Result>(system, scaled, ridge, std::move(*factor), job);
}

/// The RSS of coefficients that solve the equations to the system's precision: y'y - b'(X'y + ridge
/// b).
double rss_at_solution(const System& system, Index target, const DDVector& coef, double ridge) {
  const Index size = system.features;
  DD rss = system(size + target, size + target) -
           kernels().dot(system.target_row(target), coef.from(), size);
  for (Index j = 0; j < size && ridge > 0; ++j) rss = rss - coef[j] * ridge * coef[j];
  return rss.high > system.rss_noise(target, coef) ? rss.high : 0;
}

/// Calls work(target), which takes a few products with the matrix, for each target.
template <class Work>
void for_targets(const System& system, const Execution& execution, Work work) {
  if (system.targets == 1) return work(0);
  const auto cycles =
      static_cast<double>(system.targets * system.features * (4 * system.features + 100));
  parallel_for(system.targets, threads_for(execution, system.targets, cycles), execution,
               [&](Index t, int) { work(t); });
}

/// The ordinary case: factors in double, and refines each target's coefficients.
std::optional<Coefficients> solve_in_double(const System& system, const Scaled& scaled,
                                            double ridge, const Execution& execution) {
  const Index size = system.features;
  return in_double<Coefficients>(
      system, scaled, ridge, execution, [&](const auto& factor, double inverse_norm) {
        Coefficients solved{
            std::vector<DDVector>(system.targets), {}, scaled.condition(inverse_norm)};
        if (has_many_targets(system)) {
          const auto scale = [&](Index j) { return scaled.scale(j); };
          const Inverse inverse{inverse_of(factor, size, scale, execution), ridge, inverse_norm,
                                solved.squared_condition, nullptr};
          solve_by_inverse(system, inverse, solved, execution);
        }
        solved.rss.resize(system.targets, -1);
        for_targets(system, execution, [&](Index t) {
          if (solved.rss[t] >= 0) return;
          const auto right = [&](Index j) { return system(size + t, j); };
          DDVector& coef = solved.of_targets[t];
          coef =
              refine(system, scaled, factor, ridge, right, std::move(coef), settled(inverse_norm));
          solved.rss[t] = rss_at_solution(system, t, coef, ridge);
        });
        return solved;
      });
}

Coefficients solve_in_double_double(const System& system, Scaled& scaled,
                                    const SolveOptions& options) {
  const Index size = system.features;
  const auto factor = factor_with_rank(system, options.alpha, options.execution);
  Coefficients solved{{}, factor->aliased(), 1, options.alpha == 0 ? factor : nullptr};
  solved.of_targets.resize(system.targets);
  for_targets(system, options.execution,
              [&](Index t) { factor->solve(solved.of_targets[t] = system.right_side(t)); });
  if (options.collinear == Collinear::min_norm && !solved.aliased.empty()) {
    minimise_norm(system, *factor, solved.of_targets, options.execution);
  }
  for (const Index j : solved.aliased) scaled.leave_out(j);
  const double inverse_norm = largest_eigenvalue(size, [&](std::vector<double>& x) {
    const auto unscale = [&](Index j, double value) {
      return scaled.scale(j) > 0 ? value / scaled.scale(j) : 0;
    };
    DDVector wide(size);
    for (Index j = 0; j < size; ++j) wide.high[j] = unscale(j, x[j]);
    factor->solve(wide);
    for (Index j = 0; j < size; ++j) x[j] = unscale(j, wide.high[j]);
  });
  solved.squared_condition = scaled.condition(inverse_norm);
  return solved;
}

}  // namespace

Coefficients solve_equation(const System& system, const SolveOptions& options) {
  Scaled scaled(system, options.alpha);
  auto solved = solve_in_double(system, scaled, options.alpha, options.execution);
  return solved ? std::move(*solved) : solve_in_double_double(system, scaled, options);
}

std::optional<Inverse> invert_in_double(const System& system, double ridge,
                                        const Execution& execution) {
  const Scaled scaled(system, ridge);
  return in_double<Inverse>(system, scaled, ridge, execution, [&](auto& factor, double norm) {
    const auto scale = [&](Index j) { return scaled.scale(j); };
    Matrix inverse = inverse_of(factor, system.features, scale, execution);
    const auto kept = std::make_shared<std::decay_t<decltype(factor)>>(std::move(factor));
    return Inverse{std::move(inverse), ridge, norm, scaled.condition(norm),
                   [kept](double* x) { kept->solve(x); }};
  });
}

DDVector refine_by_inverse(const System& system, const Inverse& inverse, Index target) {
  return refine(system, Scaled(system, inverse.ridge), inverse, inverse.ridge,
                [&](Index j) { return system(system.features + target, j); });
}

bool spans_constant(const System& system, const Execution& execution) {
  if (system.intercept || system.features == 0) return system.intercept;
  const Scaled scaled(system, 0);
  const Cholesky factor(system.features, scaled, least_eigenvalue, execution);
  const DDVector coef =
      refine(system, scaled, factor, 0, [&](Index j) { return system.totals[j]; });
  // The constant's residual is e = 1 - X coef. A direction that the rank rule keeps is longer than
  // its columns' resolutions, so the columns that the factor skipped can take no more than about
  // the sum of (x'e / resolution)^2 from its squares.
  const DDVector fitted = multiply(system.gram.from(), coef);
  DD squares = system.weight;
  double gain = 0;
  for (Index j = 0; j < system.features; ++j) {
    const DD shared = system.totals[j] - fitted[j];
    squares = squares - coef[j] * (system.totals[j] + shared);
    if (shared.high != 0) gain += std::pow(shared.high / system.fine_resolution[j], 2);
  }
  if (spans_constant(system, coef, squares.high)) return true;
  if (gain < squares.high / 4) return false;
  return spans_constant(system, *factor_with_rank(system, 0, execution));
}

}  // namespace gramian::detail
