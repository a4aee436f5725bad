#include "solve/sparse_dual.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "kernels/products.hpp"
#include "rows/pass.hpp"

namespace gramian::detail {
namespace {

/// Even an easy problem takes about this many steps.
constexpr double least_steps = 24;
/// Beyond this bound on the inverse, a small residual no longer shows that the error is small.
constexpr double largest_inverse_norm = 1e10;
/// The share of the residual that a solve leaves. It is about what rounding leaves anyway.
constexpr double least_residual = 1e-15;
/// The share of the error that a correction leaves.
constexpr double rough_error = 1e-2;
/// Threads take parts of at least this many entries, and entries a row.
constexpr Index part_entries = 1 << 15;
constexpr Index part_entries_per_row = 32;

using Values = Eigen::Map<Eigen::ArrayXd>;

}  // namespace

SparseDual::SparseDual(const WideRows& data, double alpha, Index targets,
                       const Execution& execution)
    : data_(data) {
  const Transposed& columns = data.columns;
  const auto entries = static_cast<Index>(columns.entry_values.size());
  const auto n = static_cast<double>(data.rows());
  const auto dense = static_cast<double>(columns.dense_count());
  alone_ = alpha / Eigen::Map<const Vector>(data.present.weights.data(), data.rows());
  diagonal_ = alone_;
  double pairs = 0;
  double shared = 0;
  for (Index e = 0; e < entries; ++e) {
    const Index* start = &columns.starts[columns.entry_features[e]];
    const auto others = static_cast<double>(start[1] - start[0] - 1);
    const double square = columns.entry_values[e] * columns.entry_values[e];
    const double lone = std::max(0.0, 1 - others);
    diagonal_[columns.entry_rows[e]] += square;
    alone_[columns.entry_rows[e]] += lone * square;
    pairs += others;
    shared += 1 - lone;
  }
  cycles_per_step_ = 3 * shared + n * (20 + dense);
  const double direct = 2 * pairs + n * n * (n / 80 + dense / 32 + 8);
  most_steps_ = data.has_room() ? direct / cycles_per_step_ / static_cast<double>(targets) : 10 * n;
  if (!promising()) return;

  const Buffer block(dense > 0 ? columns.block_size() : 0);
  for_blocks(0, columns.dense_count(), [&](Index first, Index count) {
    data.read_centered(first, count, block.data(), nullptr);
    for (Index i = 0; i < data.rows(); ++i)
      diagonal_[i] += Values(block.data() + i * column_stride, count).square().sum();
  });
  inverse_norm_ = (diagonal_ / alone_).maxCoeff();
  const Index size = std::max(part_entries, part_entries_per_row * data.rows());
  const Index count = std::max<Index>(1, static_cast<Index>(shared) / (2 * size) * 2);
  const auto start = [&](Index k) {
    return k < count ? columns.starts[columns.entry_features[entries * k / count]] : entries;
  };
  parts_.resize(count);
  parallel_for(count, threads_for(execution, count, 3 * cycles_per_step_), execution,
               [&](Index k, int) { fill(parts_[k], start(k), start(k + 1)); });
}

/// Entries [first, last) are those of whole features. The lone ones go to a last row, unused.
void SparseDual::fill(Part& part, Index first, Index last) const {
  const Transposed& columns = data_.columns;
  const Index n = data_.rows();
  const auto row = [&](Index e) {
    const Index* start = &columns.starts[columns.entry_features[e]];
    return n + Index{start[1] - start[0] > 1} * (columns.entry_rows[e] - n);
  };
  part.starts.resize(n + 3);
  for (Index e = first; e < last; ++e) ++part.starts[row(e) + 2];
  std::partial_sum(part.starts.begin(), part.starts.end(), part.starts.begin());
  part.columns.resize(last - first);
  part.values.resize(last - first);
  for (Index e = first; e < last; ++e) {
    const Index i = row(e);
    part.width += Index{i < n} & Index{columns.starts[columns.entry_features[e]] == e};
    const Index place = part.starts[i + 1]++;
    part.columns[place] = static_cast<std::int32_t>(part.width - 1);
    part.values[place] = columns.entry_values[e];
  }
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
  const auto sparse = static_cast<Index>(parts_.size());
  const Index dense = data_.columns.dense_count();
  const Index tasks = sparse + round_up(dense, block_rows) / block_rows;
  InOrder<Vector> total;
  parallel_for(
      tasks, threads_for(execution, tasks, cycles_per_step_), execution, [&](Index k, int) {
        Vector out(n);
        if (k < sparse) {
          const Part& part = parts_[k];
          const std::int32_t* at = part.columns.data();
          const double* values = part.values.data();
          std::vector<double> coef(part.width);
          for (Index i = 0; i < n; ++i) {
            const double factor = a[i];
            for (Index e = part.starts[i]; e < part.starts[i + 1]; ++e)
              coef[at[e]] += values[e] * factor;
          }
          for (Index i = 0; i < n; ++i) {
            double even = 0;
            double odd = 0;
            Index e = part.starts[i];
            for (; e + 1 < part.starts[i + 1]; e += 2) {
              even += values[e] * coef[at[e]];
              odd += values[e + 1] * coef[at[e + 1]];
            }
            out[i] = even + odd + (e < part.starts[i + 1] ? values[e] * coef[at[e]] : 0);
          }
        } else {
          const Index first = (k - sparse) * block_rows;
          const Index count = std::min(block_rows, dense - first);
          const Buffer block(data_.columns.block_size());
          const Matrix coef(1, count);
          data_.read_centered(first, count, block.data(), nullptr);
          product_kernels().add_rows(a.data(), block.data(), n, count, coef[0]);
          for (Index i = 0; i < n; ++i)
            out[i] =
                (Values(block.data() + i * column_stride, count) * Values(coef[0], count)).sum();
        }
        total.deliver(k, std::move(out), [](Vector& sum, const Vector& part) { sum += part; });
      });
  return total.take() + alone_ * a;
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
