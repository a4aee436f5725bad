#include "solve/many_targets.hpp"

#include <Eigen/Core>
#include <cmath>
#include <limits>
#include <map>
#include <mutex>

#include "kernels/products.hpp"
#include "parallel.hpp"
#include "solve/condition.hpp"
#include "solve/penalty.hpp"

namespace gramian::detail {
namespace {

/// Targets that are solved together. More would leave the cache.
constexpr Index group = 48;
/// Up to this squared condition, coefficients by the inverse keep 12 digits without a correction.
constexpr double plain_condition = 512;
/// So does an RSS in double, up to this product of that condition and its terms over itself.
constexpr double plain_cancellation = 4096;
/// Where only the share of X'X that is off the diagonal is in double, the RSS keeps 12 digits up to
/// this ratio of that share's bound to it.
constexpr double off_diagonal_cancellation = 32768;
/// A correction below this share of the coefficients leaves an error of about its square. An exact
/// fit must meet the second figure, so that what should be 0 is below the noise.
constexpr double small_correction = 0x1p-40;
constexpr double small_exact_correction = 0x1p-49;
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

/// A group's coefficients in double-double, and each target's RSS or else -1.
struct Solved {
  Matrix high;
  Matrix low;
  std::vector<double> rss;
};

/// What the groups of a system's targets share.
class GroupSolver {
 public:
  explicit GroupSolver(const System& system) : features_(system), diagonal_(2, system.features) {
    for (Index j = 0; j < system.features; ++j) {
      diagonal_[0][j] = system(j, j).high;
      diagonal_[1][j] = system(j, j).low;
    }
  }

  /// `system` has the same features.
  Solved solve(const System& system, const Inverse& inverse, Index first) const {
    Matrix coefs = rough_coefficients(system, inverse.matrix, first);
    const Index count = coefs.rows();
    const Index size = system.features;
    Solved solved{std::move(coefs), Matrix(count, size), std::vector<double>(count)};
    bool enough = inverse.squared_condition <= plain_condition;
    for (Index k = 0; k < count && enough; ++k) {
      const double* side = system.target_row(first + k).high;
      const Values coef(solved.high[k], size);
      solved.rss[k] = side[size] - (coef * (ConstValues(side, size) + inverse.ridge * coef)).sum();
      enough = inverse.squared_condition * (side[size] + terms(solved.high[k])) <
               plain_cancellation * solved.rss[k];
    }
    enough = enough || (inverse.squared_condition <= plain_condition &&
                        find_rss(system, inverse, first, solved));
    if (!enough) correct(system, inverse, first, solved);
    return solved;
  }

 private:
  /// The summed squares of the terms of X coef.
  [[nodiscard]] double terms(const double* coef) const {
    const ConstValues values(coef, diagonal_.cols());
    return (values * Values(diagonal_[0], diagonal_.cols()) * values).sum();
  }

  /// Sets RSS = y'y - 2 b'X'y + b'X'X b, which an error in b hardly changes, if that is precise.
  bool find_rss(const System& system, const Inverse& inverse, Index first, Solved& solved) const {
    const Index size = system.features;
    // The largest distance from 1 of an eigenvalue of the scaled matrix, with a margin.
    const double off =
        0.05 + std::max(inverse.squared_condition / inverse.norm - 1, 1 - 1 / inverse.norm);
    const auto precise = [&](Index k, double rss) {
      const double ridged = inverse.ridge * Values(solved.high[k], size).square().sum();
      return off * (terms(solved.high[k]) + ridged) < off_diagonal_cancellation * rss;
    };
    if (!precise(0, 2 * solved.rss[0])) return false;
    std::call_once(split_, [&] { off_diagonal_.emplace(features_.gram.high.data(), size); });
    const std::vector<double> forms =
        off_diagonal_->forms(solved.high);  // NOLINT(*-optional-access)
    for (Index k = 0; k < solved.high.rows(); ++k) {
      const ConstSpan side = system.target_row(first + k);
      const ConstSpan coef{solved.high[k], solved.low[k]};
      const double rest =
          forms[k] + (ConstValues(coef.high, size).square() * Values(diagonal_[1], size)).sum();
      const DD fitted = product_kernels().squares(coef, diagonal_[0], size, true) + rest;
      const DD shared = kernels().dot(coef, side, size);
      solved.rss[k] = ((DD{side.high[size], side.low[size]} - shared) + (fitted - shared)).high;
      if (!precise(k, solved.rss[k])) return false;
    }
    return true;
  }

  // With G = X'X and g = X'y - G b, the correction is d = inverse (g - ridge b), and
  //     RSS(b + d) = y'y - b'(X'y + g) - d'(g + ridge (b + d)).
  void correct(const System& system, const Inverse& inverse, Index first, Solved& solved) const {
    const Kernels& kernel = kernels();
    const Index size = system.features;
    const Index count = solved.high.rows();
    std::call_once(squared_, [&] { gram_.emplace(features_.gram.from(), size); });
    const Matrix minus_g(count, size);
    const Matrix minus_g_low(count, size);
    gram_->multiply(solved.high, minus_g, minus_g_low);  // NOLINT(*-unchecked-optional-access)

    const Matrix rests(count, size);
    const std::vector<double> no_low(size);
    std::vector<DD> squares(count);
    DDVector work(size);
    for (Index k = 0; k < count; ++k) {
      const ConstSpan side = system.target_row(first + k);
      const ConstSpan rough{solved.high[k], no_low.data()};
      kernel.add_scaled({minus_g[k], minus_g_low[k]}, {-1, 0}, side, size);
      Values(work.high.data(), size) = -Values(minus_g[k], size);
      Values(work.low.data(), size) = -Values(minus_g_low[k], size);
      squares[k] = DD{side.high[size], side.low[size]} - kernel.dot(rough, side, size) -
                   kernel.dot(rough, work.from(), size);
      if (inverse.ridge > 0) kernel.add_scaled(work.to(), {-inverse.ridge, 0}, rough, size);
      std::copy_n(work.high.begin(), size, rests[k]);
    }

    const Matrix steps(count, size);
    add_product(rests, inverse.matrix, steps);
    for (Index k = 0; k < count; ++k) {
      kernel.add({solved.high[k], solved.low[k]}, {steps[k], no_low.data()}, size);
      const auto pull = inverse.ridge * Values(solved.high[k], size) - Values(minus_g[k], size);
      const double rss = (squares[k] + -(Values(steps[k], size) * pull).sum()).high;
      const bool exact = rss <= system.rss_noise(first + k, solved.high[k]);
      const double share = exact ? small_exact_correction : small_correction;
      const bool settled = terms(steps[k]) <= share * share * terms(solved.high[k]);
      solved.rss[k] = !settled ? -1 : exact ? 0 : rss;
    }
  }

  const System& features_;
  Matrix diagonal_;  ///< Of X'X: the high parts and the low.
  mutable std::once_flag split_;
  mutable std::optional<OffDiagonal> off_diagonal_;
  mutable std::once_flag squared_;
  mutable std::optional<SquareGram> gram_;
};

int threads_for_targets(const Execution& execution, Index features, Index targets) {
  return threads_for(execution, round_up(targets, group) / group,
                     static_cast<double>(targets * (features + 8) * (features + 200)) / 8);
}

}  // namespace

void solve_by_inverse(const System& system, const Inverse& inverse, Coefficients& solved,
                      const Execution& execution) {
  const GroupSolver solver(system);
  const Index size = system.features;
  solved.rss.resize(system.targets);
  parallel_for(round_up(system.targets, group) / group,
               threads_for_targets(execution, size, system.targets), execution,
               [&](Index task, int) {
                 const Solved some = solver.solve(system, inverse, task * group);
                 for (Index k = 0; k < some.high.rows(); ++k) {
                   DDVector& own = solved.of_targets[task * group + k];
                   own.high.assign(some.high[k], some.high[k] + size);
                   own.low.assign(some.low[k], some.low[k] + size);
                   solved.rss[task * group + k] = some.rss[k];
                 }
               });
}

std::optional<Solution> solve_many_targets(const State& state, const SolveOptions& options) {
  if (!has_many_targets(state.features, state.targets) || selects_columns(options) ||
      !options.absorbed.lengths.empty() || !options.absorbed.errors.empty()) {
    return std::nullopt;
  }
  if (!options.alphas.empty()) require_one_each(options.alphas, state.targets);
  std::map<double, std::vector<Index>> targets_of;
  for (Index t = 0; t < state.targets; ++t) {
    if (!options.alphas.empty()) require_penalty("alpha", options.alphas[t]);
    targets_of[options.alphas.empty() ? options.alpha : options.alphas[t]].push_back(t);
  }
  if (!has_many_targets(state.features, state.targets / static_cast<Index>(targets_of.size())))
    return std::nullopt;

  const Execution& execution = options.execution;
  const System features(state, options.fit_intercept, {}, std::min(group, state.targets));
  const GroupSolver solver(features);
  const int threads = threads_for_targets(execution, state.features, state.targets);
  std::vector<std::optional<System>> systems(threads);
  Solution fit;
  double squared_condition = 1;
  for (const auto& [alpha, targets] : targets_of) {
    const std::optional<Inverse> inverse = invert_in_double(features, alpha, execution);
    if (!inverse) return std::nullopt;
    if (fit.targets == 0) fit = features.blank_solution(state.targets);
    squared_condition = std::max(squared_condition, inverse->squared_condition);
    const auto count = static_cast<Index>(targets.size());
    const Index* places = targets.data();
    parallel_for(round_up(count, group) / group, threads, execution, [&](Index task, int thread) {
      System& system = systems[thread] ? *systems[thread] : systems[thread].emplace(features);
      const Index* chosen = places + task * group;
      system.take_targets(state, chosen, std::min(group, count - task * group));
      const Solved some = solver.solve(system, *inverse, 0);
      for (Index k = 0; k < system.targets; ++k) {
        if (some.rss[k] >= 0) {
          system.write_target(k, {some.high[k], some.low[k]}, some.rss[k], fit, chosen[k]);
        } else {
          DDVector coef = refine_by_inverse(system, *inverse, k);
          system.write_target(k, coef.to(), system.rss(k, coef), fit, chosen[k]);
        }
      }
    });
  }
  set_condition(fit, squared_condition);
  return fit;
}

std::vector<double> errors_by_inverse(const System& train, const System& test,
                                      const Inverse& inverse, const Execution& execution) {
  const Index size = train.features;
  const OffDiagonal off_diagonal(test.gram.high.data(), size);
  Eigen::ArrayXd diagonal(size);
  const auto apart = [&](Index j) { return (test.mean[j] - train.mean[j]).high; };
  const double weight = test.weight.high;
  Eigen::ArrayXd offsets(size);
  Eigen::ArrayXd squares(size);
  double stretch = 0;  // The most by which a column is longer in `test` than in `train`, squared.
  for (Index j = 0; j < size; ++j) {
    offsets[j] = apart(j);
    diagonal[j] = test(j, j).high;
    squares[j] = train(j, j).high + inverse.ridge;
    stretch = std::max(stretch, (diagonal[j] + weight * offsets[j] * offsets[j]) / squares[j]);
  }
  std::vector<double> errors(train.targets);
  const int threads = threads_for_targets(execution, size, train.targets);
  parallel_for(round_up(train.targets, group) / group, threads, execution, [&](Index task, int) {
    const Index first = task * group;
    const Matrix coefs = rough_coefficients(train, inverse.matrix, first);
    const std::vector<double> forms = off_diagonal.forms(coefs);
    for (Index k = 0; k < coefs.rows(); ++k) {
      const Values coef(coefs[k], size);
      const double* side = test.target_row(first + k).high;
      const double offset = apart(size + first + k);
      const double bias = offset - (coef * offsets).sum();
      const double rss = side[size] + weight * bias * bias + forms[k] +
                         (coef * (diagonal * coef - 2 * ConstValues(side, size))).sum();
      // The sum's own rounding grows as terms / rss, and that of the coefficients as its root.
      const double terms =
          side[size] + weight * offset * offset + stretch * (coef.square() * squares).sum();
      const double loss = terms / rss + inverse.norm * std::sqrt(terms / rss);
      errors[first + k] =
          loss <= most_cancellation ? rss / weight : std::numeric_limits<double>::quiet_NaN();
    }
  });
  return errors;
}

}  // namespace gramian::detail
