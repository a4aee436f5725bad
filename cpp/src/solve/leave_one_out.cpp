// Leaving row i out turns its residual e_i into e_i / (1 - h_i), where h_i is its leverage.
//
// One basis serves many penalties. Take T with T'(X'WX + a0 I)T = I, and rotate it so that T'T is
// the diagonal matrix of eigenvalues m. Then inv(X'WX + a I) = T diag(d) T', where
// d_k = 1 / (1 + (a - a0) m_k). With z_i = T'x_i and c = T'X'Wy,
//
//     h_i = w_i (1 / W + sum d_k z_ik^2),    e_i = y_i - sum d_k z_ik c_k.
//
// T comes from the double-double factor, so unlike scales cost no digits, as they would in the
// eigenvectors of X'WX itself.
#include "gramian/leave_one_out.hpp"

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "gramian/predict.hpp"
#include "rows/long_integers.hpp"
#include "rows/pass.hpp"
#include "rows/selection.hpp"
#include "solve/rank.hpp"
#include "solve/wide_solver.hpp"

namespace gramian {
namespace detail {
namespace {

using Dense = Eigen::MatrixXd;
using Values = Eigen::Map<Eigen::ArrayXd>;
using ConstValues = Eigen::Map<const Eigen::ArrayXd>;

/// A basis serves the penalties at which (a - a0) m_k is at most this, which multiplies the
/// eigenvalues' rounding.
constexpr double widest_range = 1e6;
/// The eigenvectors cost about as much as this many rows a column do for one more basis.
constexpr Index rows_per_rotation = 64;
/// Where 1 - h is less, too many of its digits have cancelled, and the other rows are refitted. The
/// error of h grows with the condition, and so does that bound, up to the last figure.
constexpr double least_slack = 1e-6;
constexpr double slack_per_condition = 1e-8;
constexpr double ample_slack = 0.1;
/// Pairs of an alpha and a target whose fitted values stay in the cache together.
constexpr Index cached_pairs = 96;
constexpr double nan = std::numeric_limits<double>::quiet_NaN();

struct Basis {
  std::vector<Index> alphas;  ///< The numbers of those that it serves.
  Dense vectors;              ///< T.
  Dense shrinkage;            ///< d, a column for each alpha.
  Dense coordinates;          ///< c, a column for each target.
  double least_slack = 0;
};

Basis basis_for(const System& system, const std::vector<double>& alphas,
                std::vector<Index>& waiting, const Execution& execution) {
  const double anchor = alphas[waiting.back()];
  const auto factor = factor_with_rank(system, anchor, execution);
  const std::vector<Index> kept = factor->kept();
  const auto rank = static_cast<Index>(kept.size());
  Basis basis{{}, Dense::Zero(system.features, rank), {}, Dense(rank, system.targets)};
  const auto root = [&](Index k) { return std::sqrt(factor->inverse_pivot(kept[k]).high); };
  for (Index k = 0; k < rank; ++k) {
    const DDVector residual = factor->residual(kept[k]);
    basis.vectors.col(k).head(residual.size()) =
        ConstValues(residual.high.data(), residual.size()) * root(k);
  }
  for (Index t = 0; t < system.targets; ++t) {
    DDVector side = system.right_side(t);
    factor->substitute_forward(side);
    for (Index k = 0; k < rank; ++k) basis.coordinates(k, t) = side.high[kept[k]] * root(k);
  }

  double condition = 1;
  for (Index j = 0; j < system.features; ++j) {
    condition =
        std::max(condition, basis.vectors.row(j).norm() * std::sqrt(std::abs(system(j, j).high)));
  }
  basis.least_slack = std::clamp(slack_per_condition * condition, least_slack, ample_slack);

  const double largest = basis.vectors.squaredNorm();  // At least the largest eigenvalue.
  const auto count = std::count_if(waiting.begin(), waiting.end(), [&](Index a) {
    return (alphas[a] - anchor) * largest <= widest_range * static_cast<double>(rank);
  });
  Eigen::ArrayXd eigenvalues = Eigen::ArrayXd::Zero(rank);
  const bool shared =
      rank == system.features && rank > 0 && (count - 1) * system.rows > rows_per_rotation * rank;
  if (shared) {
    const Eigen::SelfAdjointEigenSolver<Dense> rotation(basis.vectors.transpose() * basis.vectors);
    eigenvalues = rotation.eigenvalues().array().max(0.0);
    basis.vectors *= rotation.eigenvectors();
    basis.coordinates = rotation.eigenvectors().transpose() * basis.coordinates;
  }
  do {
    basis.alphas.push_back(waiting.back());
    waiting.pop_back();
  } while (shared && !waiting.empty() &&
           (alphas[waiting.back()] - anchor) * eigenvalues.maxCoeff() <= widest_range);
  basis.shrinkage.resize(rank, static_cast<Index>(basis.alphas.size()));
  for (Index k = 0; k < basis.shrinkage.cols(); ++k) {
    basis.shrinkage.col(k) = (1 + (alphas[basis.alphas[k]] - anchor) * eigenvalues).inverse();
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
        longs_(long_columns(batch, [&](Index place) { return system.mean.high[place - 1]; })) {
    for (Index j = 1; j < batch.dense_cols(); ++j)
      shift_[j] = system.mean.high[batch.dense_places[j] - 1];
  }

  void add(const Basis& basis, Index first, Index rows, Errors& part) {
    read(first, rows);
    multiply(x_, basis.vectors, z_);
    squared_ = z_.array().square();
    multiply(squared_, basis.shrinkage, factors_);
    const ConstValues present(block_.column(0), rows);
    const Eigen::ArrayXd weights =
        ConstValues(block_.weights() != nullptr ? block_.weights() : present.data(), rows);
    const double of_mean = system_.intercept ? 1 / system_.weight.high : 0;
    for (Index k = 0; k < factors_.cols(); ++k) {
      for (Index i = 0; i < rows; ++i) {
        const double slack = 1 - weights[i] * (of_mean + factors_(i, k));
        if (slack < basis.least_slack)
          part.refits.push_back({first + i, basis.alphas[k], weights[i]});
        factors_(i, k) = slack < basis.least_slack ? 0 : present[i] / slack;
      }
    }

    const Index targets = system_.targets;
    const Index pairs = factors_.cols() * targets;
    const Eigen::ArrayXd start = (present > 0).select(0.0, Eigen::ArrayXd::Constant(rows, nan));
    Eigen::ArrayXd errors(rows);
    for (Index from = 0; from < pairs; from += cached_pairs) {
      coefs_.resize(z_.cols(), std::min(cached_pairs, pairs - from));
      for (Index c = 0; c < coefs_.cols(); ++c) {
        coefs_.col(c) = basis.shrinkage.col((from + c) / targets)
                            .cwiseProduct(basis.coordinates.col((from + c) % targets));
      }
      multiply(z_, coefs_, fitted_);
      for (Index c = 0; c < coefs_.cols(); ++c) {
        const Index k = (from + c) / targets;
        const Index t = (from + c) % targets;
        const Index y = batch_.dense_cols() - targets + t;
        const auto residuals = ConstValues(block_.column(y), rows) -
                               system_.mean.low[system_.features + t] -
                               fitted_.col(c).head(rows).array();
        errors = (residuals * factors_.col(k).head(rows).array()).square();
        const Index pair = basis.alphas[k] * targets + t;
        part.squares[pair] += (weights * errors).sum();
        Values out(by_row_ + pair / merged_ * batch_.rows + first, rows);
        if (t % merged_ == 0) out = start;
        out += errors * (1 / static_cast<double>(merged_));
      }
    }
  }

 private:
  /// Fills `x_` with the centred features. Absent rows get finite values.
  void read(Index first, Index rows) {
    block_.read(first, rows, shift_.data(), Block::Scale::kept);
    for (const LongColumn& column : longs_)
      column.add_remainders(first, rows, 1, block_.column(column.column));
    x_.resize(round_up(rows, 2 * max_lanes) + max_lanes, system_.features);
    x_.bottomRows(x_.rows() - rows).setZero();
    for (Index j = 1; j < batch_.dense_cols() - batch_.targets; ++j) {
      const Index feature = batch_.dense_places[j] - 1;
      x_.col(feature).head(rows) = ConstValues(block_.column(j), rows) - system_.mean.low[feature];
    }
    if (batch_.sparse.empty()) return;
    for (const Index place : batch_.sparse_places)
      x_.col(place - 1).setConstant(-system_.mean.high[place - 1]);
    const Entries entries = block_.entries();
    for (Index i = 0; i < rows; ++i) {
      for (Index e = entries.starts[i]; e < entries.starts[i + 1] && block_.column(0)[i] != 0;
           ++e) {
        const Index feature = batch_.sparse_places[entries.columns[e]] - 1;
        x_(i, feature) = (x_(i, feature) + entries.values[e]) - system_.mean.low[feature];
      }
    }
  }

  /// out = left * right, where `left` has padded columns.
  static void multiply(const Dense& left, const Dense& right, Dense& out) {
    out.setZero(left.rows(), right.cols());
    const auto cells = [](const Dense& m) {
      return Strided{const_cast<double*>(m.data()), m.rows()};
    };  // NOLINT(*-const-cast)
    kernels().product({cells(right), cells(left), cells(out), right.cols(), right.rows(),
                       left.rows() & -(2 * max_lanes)});
  }

  const Batch& batch_;
  const System& system_;
  Index merged_;
  double* by_row_;
  Block block_;
  std::vector<double> shift_;
  std::vector<LongColumn> longs_;
  Dense x_;
  Dense z_;
  Dense squared_;
  Dense factors_;  ///< The leverages, and then 1 / (1 - h).
  Dense coefs_;
  Dense fitted_;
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

  std::vector<Index> waiting(alphas.size());
  std::iota(waiting.begin(), waiting.end(), 0);
  std::stable_sort(waiting.begin(), waiting.end(),
                   [&](Index a, Index b) { return alphas[a] > alphas[b]; });
  Errors total{Eigen::ArrayXd::Zero(pairs), {}};
  while (!waiting.empty()) {
    const Basis basis = basis_for(system, alphas, waiting, options.execution);
    const Index outputs = system.features + basis.shrinkage.cols() * (1 + system.targets);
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
