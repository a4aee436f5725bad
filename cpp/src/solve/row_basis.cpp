#include "solve/row_basis.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>
#include <string>
#include <utility>

#include "linalg/power_method.hpp"
#include "rows/pass.hpp"
#include "solve/rank.hpp"

namespace gramian::detail {
namespace {

/// The rounding of the reflections, as a share of a column's length, with a margin.
constexpr double reflection_noise = 0x1p-92;
/// A residual becomes a pivot if it is at least this share of any that may be left. More would
/// examine features more often, and less would let the condition of RR' grow.
constexpr double pivot_share = 0x1p-8;
/// For each row squared: the basis, its triangle, RR' twice and a factor of it.
constexpr double bytes_per_entry = 56;
/// Below this, the part of a row's unit vector that lies outside the columns' span is rounding: of
/// the input, or under a ridge of the arithmetic.
constexpr double least_outside = 1e-22;
constexpr double least_outside_ridge = 1e-54;

DD square_root(DD value) {
  const double root = std::sqrt(value.high);
  return root > 0 ? normalised(root, (value - exact_product(root, root)).high / (2 * root))
                  : DD{0, 0};
}

DD dot(ConstSpan a, ConstSpan b, Index count) { return kernels().dot(a, b, count); }

ColumnValues whole_column(DDVector values) {
  std::vector<Index> rows(values.size());
  std::iota(rows.begin(), rows.end(), 0);
  return {std::move(rows), std::move(values)};
}

}  // namespace

RowBasis::RowBasis(const WideRows& data, Rounding rounding) : data_(data), rounding_(rounding) {
  const Index n = data.rows();
  require_memory(bytes_per_entry * static_cast<double>(n * n),
                 [&] { return std::to_string(n) + " rows, factored in double-double,"; });
  q_ = DDVector(n * n);
  triangle_ = zeros(n * n);
  examined_ = DDVector(n);
  for (Index i = 0; i < n; ++i) {
    examined_.set(i, square_root({data.present.weights[i], 0}));
    q_.set(i * n + i, examined_[i]);
  }
  if (data.intercept) keep();
}

void RowBasis::project(const ColumnValues& column, Index first, Index last, DDVector& out) const {
  const Kernels& kernel = kernels();
  for (Index k = first; k < last; ++k) out.set(k, {0, 0});
  for (Index e = 0; e < column.values.size(); ++e) {
    kernel.add_scaled(out.to(first), column.values[e], row(column.rows[e], first), last - first);
  }
}

DDVector RowBasis::coordinates(const DDVector& column) const {
  DDVector all(data_.rows());
  project(whole_column(column), 0, data_.rows(), all);
  return all;
}

double RowBasis::keep_fitted_part(DDVector& y) const {
  const DDVector all = coordinates(y);
  for (Index i = 0; i < y.size(); ++i) {
    y.set(i, dot(row(i), all.from(), size()) / DD{data_.present.weights[i], 0});
  }
  return dot(all.from(size()), all.from(size()), y.size() - size()).high;
}

double RowBasis::examine(Index j) {
  const Index n = data_.rows();
  const double length = std::sqrt(data_.squares[j]);
  if (length == 0) return 0;
  resolution_ = rounding_ == Rounding::arithmetic
                    ? reflection_noise * length
                    : arithmetic_noise * length + relative_resolution(0) * data_.raw_length(j);
  coarse_resolution_ = data_.resolution(j) * data_.raw_length(j);
  data_.read_feature(j, column_);
  project(column_, size(), n, examined_);
  const double residual =
      std::sqrt(dot(examined_.from(size()), examined_.from(size()), n - size()).high);
  if (residual <= resolution_) return 0;
  project(column_, 0, size(), examined_);
  std::vector<double> coef(examined_.high.begin(), examined_.high.begin() + size());
  kernels().backward(triangle_.data(), n, inverse_.data(), size(), coef.data());
  const auto resolution = [&](Index k) { return resolutions_[k]; };
  if (residual <= rank_tolerance(resolution_, coef.data(), size(), resolution)) return 0;
  if (rounding_ != Rounding::own_types) return residual;
  double squares = coarse_resolution_ * coarse_resolution_;
  for (Index k = 0; k < size(); ++k) squares += std::pow(coef[k] * coarse_resolutions_[k], 2);
  return residual > likely_rounding(squares, n - size(), n, length) ? residual : 0;
}

void RowBasis::keep() {
  const Index n = data_.rows();
  const Index k = size();
  // The reflection I - v v' / |v_k|, for the residual's direction u and v = u + sign(u_k) e_k.
  DD length = square_root(dot(examined_.from(k), examined_.from(k), n - k));
  if (examined_.high[k] < 0) length = -length;
  DDVector v(n - k);
  kernels().add_scaled(v.to(), DD{1, 0} / length, examined_.from(k), n - k);
  v.set(0, v[0] + 1.0);
  const DD factor = DD{-1, 0} / v[0];
  for (Index i = 0; i < n; ++i) {
    kernels().add_scaled(q_.to(i * n + k), dot(row(i, k), v.from(), n - k) * factor, v.from(),
                         n - k);
  }
  std::copy_n(examined_.high.begin(), k, &triangle_[k * n]);
  inverse_.push_back(-1 / length.high);
  resolutions_.push_back(resolution_);
  coarse_resolutions_.push_back(coarse_resolution_);
}

Pivoted::Pivoted(const WideRows& data, Rounding rounding, const std::vector<Index>& candidates,
                 const Execution& execution)
    : data_(data), first_(data.intercept ? 1 : 0), basis_(data, rounding) {
  choose_pivots(candidates, execution);
  sum_products(execution);
}

/// A residual only shrinks, so the last one found for a feature bounds it.
void Pivoted::choose_pivots(const std::vector<Index>& candidates, const Execution& execution) {
  std::priority_queue<std::pair<double, Index>> bounds;
  for (const Index j : candidates) {
    if (data_.squares[j] > 0) bounds.emplace(std::sqrt(data_.squares[j]), -j);
  }
  while (!bounds.empty()) {
    const Index j = -bounds.top().second;
    bounds.pop();
    const double residual = basis_.full() ? 0 : basis_.examine(j);
    if (residual > 0 && !bounds.empty() && residual < pivot_share * bounds.top().first) {
      bounds.emplace(residual, -j);
      continue;
    }
    if (residual > 0) {
      basis_.keep();
      kept_.push_back(j);
    }
    if (rank() > 0) columns_.push_back({j, basis_.size()});
    if (execution.poll) execution.poll();
  }
}

void Pivoted::sum_products(const Execution& execution) {
  const Index size = rank();
  if (size == 0) return;
  const auto count = static_cast<Index>(columns_.size());
  const auto sum_run = [&](DDVector& block, Index from, Index to) {
    DDVector gram(row_start(size));
    DDVector coordinates(basis_.size());
    ColumnValues values;
    for_blocks(from, to, [&](Index first, Index width) {
      for (Index c = 0; c < width; ++c) {
        const auto [j, depth] = columns_[first + c];
        data_.read_feature(j, values);
        basis_.project(values, first_, depth, coordinates);
        for (Index k = 0; k < size; ++k) {
          block.set(k * column_stride + c, first_ + k < depth ? coordinates[first_ + k] : DD{0, 0});
        }
      }
      for (Index i = 0, at = 0; i < size; ++i) {
        for (Index k = 0; k <= i; ++k, ++at) {
          gram.set(at, gram[at] + dot(block.from(i * column_stride), block.from(k * column_stride),
                                      width));
        }
      }
    });
    return gram;
  };
  gram_ = sum_segments(
      Segments::of_length(count, static_cast<double>(size * data_.rows()), block_rows), execution,
      [&] { return DDVector(size * column_stride); }, sum_run,
      [](DDVector& total, const DDVector& part) {
        kernels().add(total.to(), part.from(), total.size());
      });
}

Ldlt Pivoted::factor(double alpha, const Execution& execution) const {
  return {gram_.from(), rank(), alpha, std::vector<double>(rank()), execution};
}

double Pivoted::squared_condition(const Ldlt& factor, double alpha) const {
  const auto length = [&](Index k) { return std::sqrt(gram_.high[packed(k, k)] + alpha); };
  double worst = largest_eigenvalue(rank(), [&](std::vector<double>& x) {
    DDVector scaled(rank());
    for (Index k = 0; k < rank(); ++k) scaled.high[k] = x[k] * length(k);
    factor.solve(scaled);
    for (Index k = 0; k < rank(); ++k) x[k] = scaled.high[k] * length(k);
  });
  // A row of R that is much shorter than its pivot's feature came from cancellation.
  for (Index k = 0; k < rank(); ++k) {
    worst = std::max(worst, std::pow(std::sqrt(data_.squares[kept_[k]]) / length(k), 2));
  }
  return std::max(1.0, worst);
}

DDVector Pivoted::solved(const Ldlt& factor, const DDVector& coordinates) const {
  DDVector z(rank());
  for (Index k = 0; k < rank(); ++k) z.set(k, coordinates[first_ + k]);
  factor.solve(z);
  return z;
}

Pivoted::Fit Pivoted::solve(const Ldlt& factor, double alpha, Index target, double* coef) const {
  const Index n = data_.rows();
  const DDVector& y = data_.responses[target];
  const DDVector coordinates = basis_.coordinates(y);
  const DDVector z = solved(factor, coordinates);
  const ConstSpan outside = coordinates.from(basis_.size());
  Fit fit{{0, 0}, dot(outside, outside, n - basis_.size()).high};
  for (Index k = 0; k < rank(); ++k) fit.rss += std::pow(alpha * z.high[k], 2);
  const std::vector<double>& weights = data_.present.weights;
  for (Index i = 0; i < n; ++i) fit.level = fit.level + y[i] * weights[i];

  std::fill_n(coef, data_.features(), 0.0);
  DDVector a(n);  // sqrt(W) Q z, over the basis vectors up to `depth`.
  Index depth = first_;
  ColumnValues values;
  for (const Column& column : columns_) {
    for (Index i = 0; i < n && depth < column.depth; ++i) {
      a.set(i, a[i] + dot(basis_.row(i, depth), z.from(depth - first_), column.depth - depth));
    }
    depth = column.depth;
    data_.read_feature(column.feature, values);
    DD slope{0, 0};
    DD total{0, 0};
    for (Index e = 0; e < values.values.size(); ++e) {
      slope = slope + term(values.values[e], a[values.rows[e]]);
      total = total + values.values[e] * weights[values.rows[e]];
    }
    coef[column.feature] = slope.high;
    fit.level = fit.level - slope * total;
  }
  fit.level = data_.intercept ? fit.level / data_.weight : DD{0, 0};
  return fit;
}

/// With N the rest of the basis, I - H = NN' + alpha Q inv(RR' + alpha) Q'. For a row without a
/// part in N, alpha cancels from the residual over 1 - h, which then holds for least norm too.
std::vector<double> Pivoted::left_out(double alpha, const Execution& execution) const {
  const Index n = data_.rows();
  const Index rest = n - basis_.size();
  const Ldlt factored = factor(alpha, execution);
  std::vector<DDVector> coordinates;
  std::vector<DDVector> z;
  z.reserve(data_.responses.size());
  for (const DDVector& y : data_.responses) {
    z.push_back(solved(factored, coordinates.emplace_back(basis_.coordinates(y))));
  }
  const std::vector<double>& weights = data_.present.weights;
  const double of_input =
      basis_.rounding() == Rounding::own_types ? negligible_share(data_.coarsest) : least_outside;
  const double least = (alpha > 0 ? least_outside_ridge : of_input) *
                       *std::min_element(weights.begin(), weights.end());
  std::vector<double> residuals(data_.targets() * n);
  const auto cycles = static_cast<double>(n * rank() * (rank() + data_.targets()));
  parallel_for(n, threads_for(execution, n, cycles), execution, [&](Index i, int) {
    const ConstSpan inner = basis_.row(i, first_);
    const ConstSpan outer = basis_.row(i, basis_.size());
    DDVector half(rank());
    kernels().add(half.to(), inner, rank());
    factored.substitute_forward(half);
    double inside = 0;
    for (Index k = 0; k < rank(); ++k) {
      inside += half.high[k] * factored.inverse_pivot(k).high * half.high[k];
    }
    const double outside = dot(outer, outer, rest).high;
    for (Index t = 0; t < data_.targets(); ++t) {
      const DD within = dot(inner, z[t].from(), rank());
      const DD whole = within * alpha + dot(outer, coordinates[t].from(basis_.size()), rest);
      residuals[t * n + i] =
          outside > least ? whole.high / (alpha * inside + outside) : within.high / inside;
    }
  });
  return residuals;
}

}  // namespace gramian::detail
