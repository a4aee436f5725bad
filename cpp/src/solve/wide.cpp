#include "gramian/wide.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <string>

#include "gramian/leave_one_out.hpp"
#include "gramian/predict.hpp"
#include "linalg/pencil.hpp"
#include "rows/selection.hpp"
#include "solve/wide_lasso.hpp"
#include "solve/wide_solver.hpp"

namespace gramian {
namespace detail {
namespace {

/// Errors come from a factor in double, without refinement, down to this eigenvalue.
constexpr double least_eigenvalue = 1e-7;
constexpr double nan = std::numeric_limits<double>::quiet_NaN();

/// Calls work(a, execution) for each alpha's number, and returns those for which it gave false.
template <class Work>
std::vector<Index> unsolved_alphas(Index count, Index rows, const Execution& execution, Work work) {
  const double cycles = std::pow(static_cast<double>(rows), 3) / 32;
  // Each thread holds a factor, and a large one has work for them all.
  const int threads =
      rows > 2048 ? 1 : threads_for(execution, count, cycles * static_cast<double>(count));
  std::vector<char> solved(count);
  parallel_for(count, threads, execution,
               [&](Index a, int) { solved[a] = work(a, threads == 1 ? execution : Execution{1}); });
  std::vector<Index> rest;
  for (Index a = 0; a < count; ++a) {
    if (solved[a] == 0) rest.push_back(a);
  }
  return rest;
}

/// The present rows that a list holds, each with its weight times how often it is listed.
struct Listed {
  Listed(const WideRows& data, const std::vector<Index>& list) : all_weights(data.rows()) {
    std::vector<double> counts(data.x.rows());
    for (const Index row : list) {
      if (row < 0 || row >= data.x.rows()) {
        throw std::invalid_argument("a fold lists row " + std::to_string(row) + " of " +
                                    std::to_string(data.x.rows()));
      }
      ++counts[row];
    }
    for (Index i = 0; i < data.rows(); ++i) {
      all_weights[i] = counts[data.present.numbers[i]] * data.present.weights[i];
      if (all_weights[i] == 0) continue;
      rows.push_back(i);
      weights.push_back(all_weights[i]);
      total += all_weights[i];
    }
  }

  std::vector<double> all_weights;
  std::vector<Index> rows;
  std::vector<double> weights;
  double total = 0;
};

/// One fold's errors, as alphas x targets.
std::vector<double> fold_errors(const WideRows& data, const Fold& fold,
                                const std::vector<double>& alphas, const SolveOptions& options) {
  const Listed train(data, fold.train);
  const Listed test(data, fold.test);
  const auto count = static_cast<Index>(alphas.size());
  const auto fitted = static_cast<Index>(train.rows.size());
  const auto held = static_cast<Index>(test.rows.size());
  const Index targets = data.targets();
  std::vector<double> errors(count * targets, nan);
  if (fitted == 0 || held == 0) return errors;
  const auto measure = [&](Index a, Index t, auto predicted) {
    double sum = 0;
    for (Index k = 0; k < held; ++k) {
      sum += test.weights[k] * std::pow(data.responses[t].high[test.rows[k]] - predicted(k), 2);
    }
    errors[a * targets + t] = sum / test.total;
  };

  const std::vector<double>& gram = data.gram(options.execution);
  Eigen::MatrixXd across(held, fitted);
  for (Index i = 0; i < fitted; ++i) {
    for (Index k = 0; k < held; ++k) across(k, i) = gram[packed(test.rows[k], train.rows[i])];
  }
  const std::vector<Index> rest =
      unsolved_alphas(count, fitted, options.execution, [&](Index a, const Execution& execution) {
        if (alphas[a] == 0 && options.collinear == Collinear::drop) return false;
        const Dual dual(data, train.rows, train.weights, alphas[a], execution);
        if (!dual.has_rank(fitted, least_eigenvalue)) return false;
        std::vector<double> y(fitted);
        for (Index t = 0; t < targets; ++t) {
          for (Index i = 0; i < fitted; ++i) y[i] = data.responses[t].high[train.rows[i]];
          const double level = dual.solve(y).level;
          const Eigen::VectorXd values = across * Eigen::Map<Eigen::VectorXd>(y.data(), fitted);
          measure(a, t, [&](Index k) { return level + values[k]; });
        }
        return true;
      });
  if (rest.empty()) return errors;

  const AddOptions rows{weights_of_all_rows(data, train.all_weights), Missing::raise,
                        options.execution};
  const WideRows own(data.x, data.y, rows, data.intercept);
  WideSolver solver(own, options);
  std::vector<Index> numbers;
  numbers.reserve(test.rows.size());
  for (const Index i : test.rows) numbers.push_back(data.present.numbers[i]);
  Selection tested(data.x, data.y, rows.weights);
  tested.choose(numbers.data(), held);
  for (const Index a : rest) {
    Solution fit = solver.solve(std::vector<double>(targets, alphas[a]));
    for (Index t = 0; t < targets; ++t) {
      fit.level[t] -= data.y_center[t];
      fit.intercept[t] -= data.y_center[t];
    }
    const std::vector<double> values =
        predict(fit, tested.x(), {Missing::raise, options.execution});
    for (Index t = 0; t < targets; ++t)
      measure(a, t, [&](Index k) { return values[k * targets + t]; });
  }
  return errors;
}

/// Calls note(alpha, target, row, residual) for the pencil's penalties. With the inverse K of
/// dual.hpp's matrix, leaving row i out gives it the residual a_i / (K_ii - (K 1)_i^2 / 1'K 1).
template <class Note>
void note_left_out(const WideRows& data, const Pencil& pencil, const Execution& execution,
                   Note note) {
  constexpr Index strip = 96;
  const Index n = data.rows();
  const Index targets = data.targets();
  const Matrix sides(n, targets + 1);  // The last is the ones.
  for (Index i = 0; i < n; ++i) {
    for (Index t = 0; t < targets; ++t) sides[i][t] = data.responses[t].high[i];
    sides[i][targets] = 1;
  }
  const Matrix columns(n, targets + 1);
  add_product(pencil.vectors, sides, columns);
  const Matrix coordinates = transposed(columns);
  const auto count = static_cast<Index>(pencil.served.size());
  const auto cycles = static_cast<double>(count * n * n * (targets + 8)) / 16;
  parallel_for(count, threads_for(execution, count, cycles), execution, [&](Index k, int) {
    const Matrix diagonal(1, n);
    const Matrix solved(n, strip);
    const Matrix a(targets + 1, n);
    for (Index i = 0; i < n; i += strip) {
      const Index rows = std::min(strip, n - i);
      pencil.factors[k].solve(pencil.vectors.cells(0, i), rows, diagonal[0] + i, solved.cells());
      kernels().product({coordinates.cells(), solved.cells(), a.cells(0, i), targets + 1, n, rows});
    }
    using Values = Eigen::Map<Eigen::ArrayXd>;
    const Values of_ones(a[targets], n);
    const Eigen::ArrayXd shares = of_ones * (data.intercept ? 1 / of_ones.sum() : 0);
    const Eigen::ArrayXd factors = (Values(diagonal[0], n) - shares * of_ones).inverse();
    for (Index t = 0; t < targets; ++t) {
      const double total = Values(a[t], n).sum();
      for (Index i = 0; i < n; ++i)
        note(pencil.served[k], t, i, (a[t][i] - total * shares[i]) * factors[i]);
    }
  });
}

}  // namespace
}  // namespace detail

Wide::Wide(const Columns& x, const Columns& y, const AddOptions& options, bool fit_intercept,
           bool products) {
  if (y.cols() < 1) throw std::invalid_argument("y must have a column");
  data_ = std::make_shared<const detail::WideRows>(x, y, options, fit_intercept, products);
}

Index Wide::features() const { return data_->features(); }
Index Wide::targets() const { return data_->targets(); }
std::int64_t Wide::rows() const { return data_->rows(); }
std::int64_t Wide::dropped() const { return data_->present.dropped; }
double Wide::weight() const { return data_->weight.high; }

Solution solve(const Wide& rows, const SolveOptions& options) {
  detail::WideSolver solver(rows.data(), options);
  if (options.l1 > 0) return detail::solve_wide_lasso(rows.data(), options);
  return solver.solve(options.alphas.empty() ? std::vector<double>(rows.targets(), options.alpha)
                                             : options.alphas);
}

std::vector<double> coefficient_path(const Wide& rows, const Grid& grid,
                                     const SolveOptions& options) {
  detail::require_ridge(grid, options);
  detail::WideSolver solver(rows.data(), options);
  std::vector<double> path;
  path.reserve(grid.alphas.size() * rows.targets() * rows.features());
  for (const double alpha : grid.alphas) {
    const Solution fit = solver.solve(std::vector<double>(rows.targets(), alpha));
    path.insert(path.end(), fit.coef.begin(), fit.coef.end());
  }
  return path;
}

std::vector<double> cross_validate(const Wide& rows, const std::vector<Fold>& folds,
                                   const Grid& grid, const SolveOptions& options, bool per_target) {
  detail::require_ridge(grid, options);
  const detail::WideSolver checked(rows.data(), options);
  const std::size_t merged = per_target ? 1 : rows.targets();
  std::vector<double> errors(grid.alphas.size() * rows.targets() / merged * folds.size());
  for (std::size_t f = 0; f < folds.size(); ++f) {
    const std::vector<double> each =
        detail::fold_errors(rows.data(), folds[f], grid.alphas, options);
    for (std::size_t k = 0; k < each.size(); ++k) {
      errors[k / merged * folds.size() + f] += each[k] / static_cast<double>(merged);
    }
  }
  return errors;
}

LeftOut leave_one_out(const Wide& rows, const std::vector<double>& alphas,
                      const SolveOptions& options, bool per_target) {
  using namespace detail;
  require_ridge({alphas}, options);
  const WideRows& data = rows.data();
  WideSolver solver(data, options);
  const Index n = data.rows();
  const auto count = static_cast<Index>(alphas.size());
  const Index targets = data.targets();
  const Index merged = per_target ? 1 : targets;
  LeftOut out{std::vector<double>(count * targets / merged * data.x.rows(), detail::nan),
              std::vector<double>(count * targets, n < 2 ? detail::nan : 0)};
  if (n < 2) return out;
  const auto note = [&](Index a, Index t, Index i, double residual) {
    double& error =
        out.by_row[(a * targets + t) / merged * data.x.rows() + data.present.numbers[i]];
    error = (t % merged == 0 ? 0 : error) + residual * residual / static_cast<double>(merged);
    out.by_target[a * targets + t] +=
        data.present.weights[i] / data.weight.high * residual * residual;
  };
  const auto dropping = [&](Index a) {
    return alphas[a] == 0 && options.collinear == Collinear::drop;
  };

  std::vector<double> variances = data.present.weights;
  for (double& value : variances) value = 1 / value;
  std::vector<Index> rest;
  for (std::vector<Index> waiting = falling_order(alphas); !waiting.empty();) {
    const Dual dual(data, alphas[waiting.back()], options.execution);
    if (dropping(waiting.back()) || !dual.has_rank(n, least_eigenvalue)) {
      rest.push_back(waiting.back());
      waiting.pop_back();
      continue;
    }
    const Pencil pencil(dual.inverse_root(options.execution), variances, alphas, waiting, targets,
                        options.execution);
    note_left_out(data, pencil, options.execution, note);
  }
  for (const Index a : rest) {
    // Which columns are dropped depends on the row that is left out, so there is no closed form.
    for (Index i = 0; i < n && dropping(a); ++i) {
      Fold fold{data.present.numbers, {data.present.numbers[i]}};
      fold.train.erase(fold.train.begin() + i);
      const std::vector<double> errors = fold_errors(data, fold, {0}, options);
      for (Index t = 0; t < targets; ++t) note(a, t, i, std::sqrt(errors[t]));
    }
    if (dropping(a)) continue;
    const std::vector<double> residuals =
        solver.pivoted(alphas[a] > 0).left_out(alphas[a], options.execution);
    for (Index k = 0; k < targets * n; ++k) note(a, k / n, k % n, residuals[k]);
  }
  return out;
}

}  // namespace gramian
