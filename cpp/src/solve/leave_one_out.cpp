// Leaving row i out turns its residual e_i into e_i / (1 - h_i), where h_i is its leverage.
//
// One pencil (see linalg/pencil.hpp) serves many penalties: inv(X'WX + a I) = V' N V, where N is
// the inverse of a tridiagonal matrix. With z_i = V x_i and c = V X'Wy,
//
//     h_i = w_i (1 / W + z_i'N z_i),    e_i = y_i - z_i'N c.
//
// That e_i is off by the rounding of y times the condition. Where that is large, it comes from each
// penalty's own coefficients instead.
#include "gramian/leave_one_out.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <utility>

#include "gramian/predict.hpp"
#include "kernels/products.hpp"
#include "linalg/cholesky.hpp"
#include "linalg/pencil.hpp"
#include "rows/long_integers.hpp"
#include "rows/pass.hpp"
#include "rows/selection.hpp"
#include "solve/rank.hpp"
#include "solve/wide_solver.hpp"

namespace gramian {
namespace detail {
namespace {

using Values = Eigen::Map<Eigen::ArrayXd>;
using ConstValues = Eigen::Map<const Eigen::ArrayXd>;

/// A factor in double is used down to this eigenvalue, where the leverages keep 12 digits.
constexpr double least_eigenvalue = 1e-4;
/// Where 1 - h is less, too many of its digits have cancelled, and the other rows are refitted. The
/// error of h grows with the condition, and so does that bound, up to the last figure.
constexpr double least_slack = 1e-6;
constexpr double slack_per_condition = 1e-8;
constexpr double ample_slack = 0.1;
/// Pairs of an alpha and a target whose fitted values stay in the cache together.
constexpr Index cached_pairs = 96;
constexpr double nan = std::numeric_limits<double>::quiet_NaN();

/// Up to this many targets, N is applied to their coordinates; beyond, to the rows'.
constexpr Index few_targets = 32;
/// Beyond this condition the residuals come from coefficients, of which so many are held at once.
constexpr double largest_condition = 1e4;
constexpr Index held_coefficients = Index{1} << 24;

/// A V for the features and a ridge, and the factor by which its rounding reaches the leverages.
std::pair<Matrix, double> root_for(const System& system, double ridge, const Execution& execution) {
  const Index size = system.features;
  std::vector<double> scale(size);
  double rounding = 0;  // As in equation.cpp.
  for (Index j = 0; j < size; ++j) {
    scale[j] = 1 / std::sqrt(system(j, j).high + ridge);
    rounding += std::pow(system.resolution_under(ridge)[j] * scale[j], 2);
  }
  const auto scaled = [&](Index i, Index j) {
    return i == j ? 1 : system.gram.high[row_start(i) + j] * scale[i] * scale[j];
  };
  if (16 * rounding <= least_eigenvalue) {
    const Cholesky factor(size, scaled, least_eigenvalue, execution);
    if (const double norm = factor.inverse_norm();
        !factor.skipped_any() && norm * least_eigenvalue <= 1) {
      return {inverse_root(factor, scale, execution), norm};
    }
  }

  const auto factor = factor_with_rank(system, ridge, execution);
  const std::vector<Index> kept = factor->kept();
  const auto rank = static_cast<Index>(kept.size());
  Matrix root(rank, size);
  const auto cycles = static_cast<double>(rank * size * size) / 4;
  parallel_for(rank, threads_for(execution, rank, cycles), execution, [&](Index k, int) {
    const DDVector residual = factor->residual(kept[k]);
    Values(root[k], residual.size()) = ConstValues(residual.high.data(), residual.size()) *
                                       std::sqrt(factor->inverse_pivot(kept[k]).high);
  });
  Eigen::ArrayXd squares = Eigen::ArrayXd::Zero(size);
  for (Index k = 0; k < rank; ++k) squares += Values(root[k], size).square();
  double condition = 1;
  for (Index j = 0; j < size; ++j)
    condition = std::max(condition, std::sqrt(squares[j] * std::abs(system(j, j).high)));
  return {std::move(root), condition};
}

/// What a target's coordinates multiply to give its fitted values.
enum class Terms : std::uint8_t {
  x,       ///< They are its coefficients, for each penalty in turn.
  z,       ///< They are N c, likewise.
  solved,  ///< They are c, for all penalties, and multiply N z.
};

struct Basis {
  Pencil pencil;
  Matrix coordinates;  ///< A row for each target.
  Terms terms;
  double least_slack;
};

/// Gives the basis its penalties' coefficients. Those that it has no room for wait again.
void use_coefficients(const Accumulator& sums, const std::vector<double>& alphas,
                      std::vector<Index>& waiting, SolveOptions options, Basis& basis) {
  const Index size = sums.features();
  std::vector<Index>& served = basis.pencil.served;
  const std::size_t most = std::max<Index>(1, held_coefficients / (size * sums.targets()));
  for (; served.size() > most; served.pop_back()) waiting.push_back(served.back());
  Grid grid;
  grid.alphas.clear();
  for (const Index a : served) grid.alphas.push_back(alphas[a]);
  options.alphas = {};
  const std::vector<double> path = coefficient_path(sums, grid, options);
  basis.terms = Terms::x;
  basis.coordinates = Matrix(static_cast<Index>(served.size()) * sums.targets(), size);
  for (Index k = 0; k < basis.coordinates.rows(); ++k)
    std::copy_n(&path[k * size], size, basis.coordinates[k]);
}

Basis basis_for(const Accumulator& sums, const System& system, const std::vector<double>& alphas,
                std::vector<Index>& waiting, const SolveOptions& options) {
  const Execution& execution = options.execution;
  auto [root, condition] = root_for(system, alphas[waiting.back()], execution);
  const Index size = system.features;
  const Index targets = system.targets;
  const Index rank = root.rows();
  Basis basis{Pencil(std::move(root), std::vector<double>(size, 1), alphas, waiting, system.rows,
                     execution),
              {},
              targets > few_targets ? Terms::solved : Terms::z,
              std::clamp(slack_per_condition * condition, least_slack, ample_slack)};
  if (condition > largest_condition) {
    use_coefficients(sums, alphas, waiting, options, basis);
    return basis;
  }
  const Strided sides{const_cast<double*>(system.target_row(0).high), size + 1};  // NOLINT
  const Matrix columns(rank, targets);
  add_product(basis.pencil.vectors, transposed(sides, targets, size), columns);
  if (basis.terms == Terms::solved) {
    basis.coordinates = transposed(columns);
    return basis;
  }
  basis.coordinates = Matrix(static_cast<Index>(basis.pencil.served.size()) * targets, rank);
  const Matrix solved(rank + 1, targets);
  Index pair = 0;
  for (const Tridiagonal& factor : basis.pencil.factors) {
    factor.solve(columns.cells(), targets, solved[rank], solved.cells());
    for (Index t = 0; t < targets; ++t, ++pair) {
      for (Index k = 0; k < rank; ++k) basis.coordinates[pair][k] = solved[k][t];
    }
  }
  return basis;
}

/// A row that an alpha leaves too little slack.
struct Refit {
  Index row;
  Index alpha;
  double weight;
};

/// What a run of rows adds to `LeftOut::by_target`.
struct Errors {
  Eigen::ArrayXd squares;
  std::vector<Refit> refits;
};

/// One thread's way through blocks of rows.
class Evaluator {
 public:
  Evaluator(const Batch& batch, const System& system, Index merged, double* by_row)
      : batch_(batch),
        system_(system),
        merged_(merged),
        by_row_(by_row),
        block_(batch),
        shift_(batch.dense_cols()),
        x_(system.features, block_rows),
        z_(system.features, block_rows),
        solved_(system.targets > few_targets ? system.features : 0, block_rows),
        fitted_(cached_pairs, block_rows),
        factors_(1, block_rows),
        longs_(long_columns(batch, [&](Index place) { return system.mean.high[place - 1]; })) {
    for (Index j = 1; j < batch.dense_cols(); ++j)
      shift_[j] = system.mean.high[batch.dense_places[j] - 1];
  }

  void add(const Basis& basis, Index first, Index rows, Errors& part) {
    read(first, rows);
    const Pencil& pencil = basis.pencil;
    const Index rank = pencil.vectors.rows();
    z_.clear();
    kernels().product({pencil.vectors.cells(), x_.cells(), z_.cells(), rank, x_.rows(), rows});
    const Index targets = system_.targets;
    const bool shared = basis.terms == Terms::solved;
    const Matrix& terms = shared ? solved_ : basis.terms == Terms::z ? z_ : x_;
    const double* weights = block_.weights() != nullptr ? block_.weights() : block_.column(0);
    for (Index k = 0; k < static_cast<Index>(pencil.served.size()); ++k) {
      pencil.factors[k].solve(z_.cells(), rows, factors_[0], shared ? solved_.cells() : Strided{});
      invert_slack(basis, pencil.served[k], first, weights, part);
      for (Index t = 0; t < targets; ++t) {
        const Index row = shared ? t : k * targets + t;
        if (row % cached_pairs == 0) {
          const Index count = std::min(cached_pairs, basis.coordinates.rows() - row);
          std::fill_n(fitted_[0], count * fitted_.cells().stride, 0.0);
          kernels().product({basis.coordinates.cells(row, 0), terms.cells(), fitted_.cells(), count,
                             basis.coordinates.cols(), rows});
        }
        const Index pair = pencil.served[k] * targets + t;
        double* out = by_row_ + pair / merged_ * batch_.rows + first;
        part.squares[pair] += product_kernels().add_errors(
            {block_.column(batch_.dense_cols() - targets + t),
             system_.mean.low[system_.features + t], fitted_[row % cached_pairs], factors_[0],
             weights, rows, 1 / static_cast<double>(merged_), out});
        for (const Index i : absent_) out[i] = nan;
      }
    }
  }

 private:
  /// Turns each z'N z of `factors_` into 1 / (1 - h), or 0 for a row that is absent or refitted.
  void invert_slack(const Basis& basis, Index alpha, Index first, const double* weights,
                    Errors& part) const {
    const Index rows = block_.rows();
    Values slack(factors_[0], rows);
    slack = 1 - ConstValues(weights, rows) *
                    (slack + (system_.intercept ? 1 / system_.weight.high : 0));
    for (Index i = 0, last = slack.minCoeff() < basis.least_slack ? rows : 0; i < last; ++i) {
      if (!(slack[i] < basis.least_slack)) continue;
      part.refits.push_back({first + i, alpha, weights[i]});
      slack[i] = HUGE_VAL;
    }
    slack = ConstValues(block_.column(0), rows) / slack;
  }

  /// Fills `x_` with the centred features. Absent rows get finite values.
  void read(Index first, Index rows) {
    block_.read(first, rows, shift_.data(), Block::Scale::kept);
    for (const LongColumn& column : longs_)
      column.add_remainders(first, rows, 1, block_.column(column.column));
    absent_.clear();
    for (Index i = 0; i < rows; ++i) {
      if (block_.column(0)[i] == 0) absent_.push_back(i);
    }
    for (Index j = 1; j < batch_.dense_cols() - batch_.targets; ++j) {
      const Index feature = batch_.dense_places[j] - 1;
      Values(x_[feature], rows) = ConstValues(block_.column(j), rows) - system_.mean.low[feature];
    }
    if (batch_.sparse.empty()) return;
    for (const Index place : batch_.sparse_places)
      Values(x_[place - 1], rows).setConstant(-system_.mean.high[place - 1]);
    const Entries entries = block_.entries();
    for (Index i = 0; i < rows; ++i) {
      for (Index e = entries.starts[i]; e < entries.starts[i + 1] && block_.column(0)[i] != 0;
           ++e) {
        const Index feature = batch_.sparse_places[entries.columns[e]] - 1;
        x_[feature][i] = (x_[feature][i] + entries.values[e]) - system_.mean.low[feature];
      }
    }
  }

  const Batch& batch_;
  const System& system_;
  Index merged_;
  double* by_row_;
  Block block_;
  std::vector<double> shift_;
  Matrix x_;
  Matrix z_;
  Matrix solved_;  ///< N z.
  Matrix fitted_;
  Matrix factors_;
  std::vector<LongColumn> longs_;
  std::vector<Index> absent_;
};

/// Calls note(refit, target, residual) for each refit, from sums that lack its row.
template <class Note>
void refit_rows(const Columns& x, const Columns& y, const AddOptions& rows,
                std::vector<Refit> refits, const std::vector<double>& alphas, SolveOptions options,
                Note note) {
  options.alphas = {};
  std::stable_sort(refits.begin(), refits.end(),
                   [](const Refit& a, const Refit& b) { return a.row < b.row; });
  std::vector<double> weights(x.rows() + max_lanes, 1.0);
  if (rows.weights) read_column(*rows.weights, 0, x.rows(), weights.data());
  std::vector<Index> chosen;
  for (const Refit& refit : refits) {
    if (std::exchange(weights[refit.row], 0) != 0) chosen.push_back(refit.row);
  }
  Accumulator others(x.cols(), y.cols());
  others.add(x, y, {view(weights.data(), x.rows()), rows.missing, rows.execution});
  Selection selection(x, y, rows.weights);
  for (auto refit = refits.begin(); refit != refits.end();) {
    const Index row = refit->row;
    std::vector<Index> rest = chosen;
    rest.erase(std::find(rest.begin(), rest.end(), row));
    selection.choose(rest.data(), static_cast<Index>(rest.size()));
    Accumulator sums = others;
    sums.add(selection.x(), selection.y(), {selection.weights(), rows.missing, rows.execution});
    const Columns own = slice(y, row, 1);
    const Transposed actual(own, {0});
    for (ColumnValues value; refit != refits.end() && refit->row == row; ++refit) {
      options.alpha = alphas[refit->alpha];
      const std::vector<double> predicted = predict(solve(sums, options), slice(x, row, 1));
      for (Index t = 0; t < y.cols(); ++t) {
        actual.read_feature(t, predicted[t], value);
        note(*refit, t, value.values.high[0]);
      }
      if (options.execution.poll) options.execution.poll();
    }
  }
}

}  // namespace
}  // namespace detail

LeftOut leave_one_out(const Accumulator& sums, const Columns& x, const Columns& y,
                      const std::vector<double>& alphas, const SolveOptions& options,
                      const AddOptions& rows, bool per_target) {
  using namespace detail;
  require_ridge({alphas}, options);
  if (x.cols() != sums.features() || y.cols() != sums.targets()) {
    throw std::invalid_argument("the sums belong to other columns");
  }
  if (sums.rows() <= sums.features() + 1) {
    return leave_one_out(Wide(x, y, rows, options.fit_intercept), alphas, options, per_target);
  }
  const System system(sums.state(), options.fit_intercept);
  const Batch batch(x, &y, rows.weights, rows.missing);
  const Index pairs = static_cast<Index>(alphas.size()) * system.targets;
  const Index merged = per_target ? 1 : system.targets;
  LeftOut out{zeros(pairs / merged * batch.rows), std::vector<double>(pairs)};
  const auto merge = [](Errors& total, const Errors& part) {
    total.squares += part.squares;
    total.refits.insert(total.refits.end(), part.refits.begin(), part.refits.end());
  };

  std::vector<Index> waiting = falling_order(alphas);
  Errors total{Eigen::ArrayXd::Zero(pairs), {}};
  while (!waiting.empty()) {
    const Basis basis = basis_for(sums, system, alphas, waiting, options);
    const Index outputs =
        system.features + static_cast<Index>(basis.pencil.served.size()) * (1 + system.targets);
    const double cycles = static_cast<double>((system.features + 24) * outputs) / 8;
    const auto sum = [&](Evaluator& evaluator, Index from, Index to) {
      Errors part{Eigen::ArrayXd::Zero(pairs), {}};
      for_blocks(from, to,
                 [&](Index first, Index count) { evaluator.add(basis, first, count, part); });
      return part;
    };
    const auto make = [&] { return Evaluator(batch, system, merged, out.by_row.data()); };
    merge(total, sum_segments(Segments::for_sums(batch.rows, cycles, 0), options.execution, make,
                              sum, merge));
  }
  if (!total.refits.empty()) {
    refit_rows(x, y, rows, total.refits, alphas, options,
               [&](const Refit& refit, Index t, double residual) {
                 const Index pair = refit.alpha * system.targets + t;
                 total.squares[pair] += refit.weight * residual * residual;
                 out.by_row[pair / merged * batch.rows + refit.row] +=
                     residual * residual / static_cast<double>(merged);
               });
  }
  Values(out.by_target.data(), pairs) = total.squares / system.weight.high;
  return out;
}

}  // namespace gramian
