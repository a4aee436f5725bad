#include "solve/sparse_dual.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "rows/pass.hpp"

namespace gramian::detail {
namespace {

/// Even an easy problem takes about this many steps.
constexpr double least_steps = 16;
/// Beyond this bound on the inverse, a small residual no longer shows that the error is small.
constexpr double largest_inverse_norm = 1e10;
/// The share of the residual that a solve leaves. It is about what rounding leaves anyway.
constexpr double least_residual = 1e-15;
/// The share of the error that a correction leaves.
constexpr double rough_error = 1e-2;
/// Threads take parts of at least this many entries, and entries a row.
constexpr Index part_entries = 1 << 15;
constexpr Index part_entries_per_row = 32;
/// If that allows, a part has no more features than this, whose coefficients stay in the cache.
constexpr Index part_features = 1 << 15;

using Values = Eigen::Map<Eigen::ArrayXd>;

}  // namespace

SparseDual::SparseDual(const WideRows& data, double alpha, Index targets,
                       const Execution& execution, const double* signs)
    : data_(data), signs_(signs) {
  const Transposed& columns = data.columns;
  const SparseLines& entries = columns.by_rows;
  const auto n = static_cast<double>(data.rows());
  const auto dense = static_cast<double>(columns.dense_count());
  const auto stored = static_cast<double>(entries.values.size());
  Index pairs = 0;
  for (const Index count : columns.counts) pairs += count * count;
  cycles_per_step_ = 3 * stored + static_cast<double>(data.features()) / 4 + n * (20 + dense);
  const double direct =
      2 * static_cast<double>(pairs) + 40 * stored + n * n * (n / 80 + dense / 32 + 8);
  most_steps_ = data.has_room() ? direct / cycles_per_step_ / static_cast<double>(targets) : 10 * n;
  if (!promising()) return;

  diagonal_ = alone_ = ridge_ =
      alpha / Eigen::Map<const Vector>(data.present.weights.data(), data.rows());
  const Segments segments = Segments::for_sums(data.rows(), 4 * stored / n, 0);
  parallel_for(segments.count, segments.threads(execution), execution, [&](Index k, int) {
    for (Index i = segments.first(k); i < segments.last(k); ++i) {
      double all = 0;
      double lone = 0;
      for (Index e = entries.starts[i]; e < entries.starts[i + 1]; ++e) {
        const double square = entries.values[e] * entries.values[e] * used(entries.places[e]);
        all += square;
        lone += square * static_cast<double>(columns.counts[entries.places[e]] == 1);
      }
      diagonal_[i] += all;
      alone_[i] += lone;
    }
  });
  const Buffer block(dense > 0 ? columns.block_size() : 0);
  dense_.resize(data.rows(), columns.dense_count());
  for_blocks(0, columns.dense_count(), [&](Index first, Index count) {
    data.read_centered(first, count, block.data(), nullptr);
    for (Index i = 0; i < data.rows(); ++i) {
      for (Index k = 0; k < count; ++k)
        dense_(i, first + k) = block.data()[i * column_stride + k] * used(columns.dense[first + k]);
    }
  });
  for (const auto column : dense_.colwise()) diagonal_ += column.square();
  inverse_norm_ = (diagonal_ / alone_).maxCoeff();
  cut_into_parts(execution);
}

void SparseDual::cut_into_parts(const Execution& execution) {
  const SparseLines& entries = data_.columns.by_rows;
  const std::vector<std::int32_t>& counts = data_.columns.counts;
  const auto stored = static_cast<Index>(entries.values.size());
  const Index size = std::max(part_entries, part_entries_per_row * data_.rows());
  const Index wanted = std::max<Index>(2, data_.features() / part_features);
  const Index count = std::clamp<Index>(
      std::min(stored / size, std::max(wanted, stored / (8 * size))) / 2 * 2, 1, stored);
  Index j = 0;
  for (Index k = 0, before = 0; k < count; ++k) {
    for (; before < stored * k / count; ++j) before += counts[j];
    parts_.push_back({j, {}});
  }
  parts_.push_back({data_.features(), {}});
  parallel_for(count + 1, threads_for(execution, count, cycles_per_step_), execution,
               [&](Index k, int) {
                 const std::int32_t* places = entries.places.data();
                 for (Index i = 0; i < data_.rows(); ++i) {
                   parts_[k].starts.push_back(std::lower_bound(places + entries.starts[i],
                                                               places + entries.starts[i + 1],
                                                               parts_[k].feature) -
                                              places);
                 }
               });
}

bool SparseDual::promising() const {
  return most_steps_ >= least_steps && inverse_norm_ <= largest_inverse_norm;
}

double SparseDual::cycles_per_solve() const { return least_steps * cycles_per_step_; }

double SparseDual::length(const std::vector<double>& a) const {
  return (Eigen::Map<const Vector>(a.data(), data_.rows()) * diagonal_.sqrt())
      .matrix()
      .stableNorm();
}

SparseDual::Vector SparseDual::multiply(const Vector& a, const Execution& execution) const {
  const Index n = data_.rows();
  const auto sparse = static_cast<Index>(parts_.size()) - 1;
  const Index dense = data_.columns.dense_count();
  const Index tasks = sparse + round_up(dense, block_rows) / block_rows;
  InOrder<Vector> total;
  parallel_for(
      tasks, threads_for(execution, tasks, cycles_per_step_), execution, [&](Index k, int) {
        Vector out(n);
        if (k < sparse) {
          const Index* starts = parts_[k].starts.data();
          const Index* ends = parts_[k + 1].starts.data();
          const std::int32_t* places = data_.columns.by_rows.places.data();
          const double* values = data_.columns.by_rows.values.data();
          const Index first = parts_[k].feature;
          std::vector<double> coef(parts_[k + 1].feature - first);
          for (Index i = 0; i < n; ++i) {
            const double factor = a[i];
            for (Index e = starts[i]; e < ends[i]; ++e)
              coef[places[e] - first] += values[e] * factor;
          }
          for (Index j = first; j < parts_[k + 1].feature && signs_ != nullptr; ++j)
            coef[j - first] *= used(j);
          const auto term = [&](Index e) { return values[e] * coef[places[e] - first]; };
          for (Index i = 0; i < n; ++i) {
            double even = 0;
            double odd = 0;
            Index e = starts[i];
            for (; e + 1 < ends[i]; e += 2) {
              even += term(e);
              odd += term(e + 1);
            }
            out[i] = even + odd + (e < ends[i] ? term(e) : 0);
          }
        } else {
          const Index first = (k - sparse) * block_rows;
          out.setZero();
          for (Index j = first; j < std::min(dense, first + block_rows); ++j)
            out += (dense_.col(j) * a).sum() * dense_.col(j);
        }
        total.deliver(k, std::move(out), [](Vector& sum, const Vector& part) { sum += part; });
      });
  return total.take() + ridge_ * a;
}

// The preconditioner is the diagonal D. Taking from each residual r the b that leaves 1' inv(D) r
// at 0 keeps the steps from changing the sum of a.
SparseDual::Solved SparseDual::solve(std::vector<double>& y, double total, bool correction,
                                     const Execution& execution) const {
  Values side(y.data(), data_.rows());
  const Vector inverse = diagonal_.inverse();
  const Vector shares = inverse * (data_.intercept ? 1 / inverse.sum() : 0);
  Vector a = total * shares;
  Vector residual = side;
  if (total != 0) residual -= multiply(a, execution);
  const auto project = [&] {
    const double level = (shares * residual).sum();
    residual -= level;
    return level;
  };
  project();
  // The steps work on a residual of unit length, whose squares cannot leave the range.
  const double unit = (residual * inverse.sqrt()).matrix().stableNorm();
  if (unit > 0) residual /= unit;
  Vector direction = inverse * residual;
  double squares = (direction * residual).sum();
  const double goal = std::pow(correction ? rough_error / inverse_norm_ : least_residual, 2);
  double steps = 0;
  for (; !(squares <= goal); ++steps) {
    if (steps > most_steps_) return {0, NAN};
    const Vector product = multiply(direction, execution);
    const double length = squares / (direction * product).sum();
    a += unit * length * direction;
    residual -= length * product;
    project();
    const double before = std::exchange(squares, (inverse * residual.square()).sum());
    direction = inverse * residual + squares / before * direction;
  }
  if (steps > 0 && !correction) {
    const double rate = std::pow(squares, 1 / (2 * steps));
    const double found = std::pow((1 + rate) / (1 - rate), 2);
    for (double known = 0;
         known < found && !squared_condition_.compare_exchange_weak(known, found);) {
    }
  }

  // The error e solves K e = r, so |Z'e|^2 <= r' inv(K) r. Rounding may hide as much again of r.
  residual = side - multiply(a, execution);
  const double level = project();
  side = a;
  return {level, 2 * (residual / alone_.sqrt()).matrix().stableNorm()};
}

}  // namespace gramian::detail
