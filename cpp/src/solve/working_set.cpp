#include "solve/working_set.hpp"

#include <Eigen/Core>
#include <array>
#include <string>
#include <utility>

#include "solve/homotopy.hpp"

namespace gramian::detail {
namespace {

/// New members whose products with all members are one task.
constexpr Index fresh_per_task = 24;
/// Descent updates this many coefficients between two updates of the whole gradient.
constexpr Index step_columns = 8;
/// Each step of descent goes this many times the way to its minimum, which speeds the slow end.
constexpr double overshoot = 1.6;
/// Descent has settled once no step changes its own gradient by this share of the threshold.
constexpr double settled_share = 1e-5;
/// A fit's peak, for each member squared: two Gram matrices, and the homotopy's or the exact ones.
constexpr double bytes_per_entry = 48;
/// A sparse feature that centring leaves less than this share of its squares is not guessed at.
constexpr double least_centered_share = 1e-12;

/// To descent, an entry of a sparse feature costs as much as this many of the Gram matrix.
constexpr Index products_per_entry = 6;

/// X'r needs no centred copy of X if no feature's mean is over this many times its spread.
constexpr double most_offset = 16;
/// Its entries that are summed together. They stay in the first-level cache.
constexpr Index most_swept = 2048;

using Values = Eigen::Map<Eigen::VectorXd>;

/// X', if kernels can multiply by it in place.
std::optional<View> plain_transpose(const WideRows& data) {
  const View* x = data.x.parts().size() == 1 ? std::get_if<View>(data.x.parts().data()) : nullptr;
  if (x == nullptr || is_masked(*x) || data.rows() < x->rows) return std::nullopt;
  for (Index j = 0; j < x->cols; ++j) {
    const double offset = data.center[j] / most_offset;
    if (data.squares[j] > 0 && offset * data.weight.high * offset > data.squares[j]) {
      return std::nullopt;
    }
  }
  const View transposed = transpose(*x);
  return layout_of(transposed) != Layout::other ? std::optional(transposed) : std::nullopt;
}

/// out += matrix vector
void add_product_in_place(const View& matrix, std::vector<double> vector, double* out,
                          const Execution& execution) {
  const Index tasks = round_up(1 + matrix.rows / most_swept, 2);
  const Index length = round_up(1 + matrix.rows / tasks, max_lanes);
  const double cycles = 0.6 * static_cast<double>(matrix.rows * matrix.cols);
  vector.resize(vector.size() + max_lanes);
  const std::vector<double> zeros(vector.size());
  parallel_for(tasks, threads_for(execution, tasks, cycles), execution, [&](Index k, int) {
    const Index first = std::min(matrix.rows, k * length);
    kernels().add_linear(matrix, first, std::min(length, matrix.rows - first), zeros.data(),
                         vector.data(), out + first);
  });
}

/// Calls work(first, last) for runs of `count` members.
template <class Work>
void in_tasks(const Execution& execution, Index count, Index cycles_each, Work work) {
  const Index tasks = (count + fresh_per_task - 1) / fresh_per_task;
  parallel_for(tasks, threads_for(execution, tasks, static_cast<double>(count * cycles_each)),
               execution, [&](Index task, int) {
                 const Index first = task * fresh_per_task;
                 work(first, std::min(count, first + fresh_per_task));
               });
}

}  // namespace

WorkingSet::WorkingSet(const WideRows& data, Index target, const SolveOptions& options)
    : coef(data.features()),
      gradient(data.features()),
      data_(data),
      options_(options),
      target_(target),
      sparse_(data.columns.dense_count() < data.features()),
      transposed_(plain_transpose(data)),
      place_(data.features(), -1) {
  for (const double weight : data.present.weights) {
    roots_.push_back(std::sqrt(weight));
    ones_.push_back(data.intercept ? std::sqrt(weight / data.weight.high) : 0);
  }
  find_gradient();
}

std::vector<double> WorkingSet::of_members(const std::vector<double>& values) const {
  std::vector<double> some(size());
  for (Index k = 0; k < size(); ++k) some[k] = values[members_[k]];
  return some;
}

void WorkingSet::read(Index k, ColumnValues& room) {
  data_.read_feature(members_[k], room);
  const auto count = static_cast<Index>(room.rows.size());
  Column& column = columns_[k];
  if (sparse_) column = {room.rows, room.values.high};
  double* values = sparse_ ? column.values.data() : dense_[k];
  double along_ones = 0;
  for (Index e = 0; e < count; ++e) {
    values[e] = room.values.high[e] * roots_[room.rows[e]];
    along_ones += values[e] * ones_[room.rows[e]];
  }
  column.along_ones = along_ones;
}

/// Member k's diagonal entry, given its centred squares. It is 0 if those are lost in rounding.
double WorkingSet::diagonal(Index k, double centered) const {
  const double along_ones = columns_[k].along_ones;
  return centered > least_centered_share * along_ones * along_ones ? centered + options_.alpha : 0;
}

/// Writes the rows of `gram_` of the members at these places.
void WorkingSet::add_products(const Index* fresh, Index count) const {
  const Matrix by_row(data_.rows(), count);
  const Matrix products(size(), count);
  for (Index c = 0; c < count; ++c) {
    const Column& column = columns_[fresh[c]];
    for (Index i = 0; i < dense_.cols(); ++i) by_row[i][c] = dense_[fresh[c]][i];
    for (std::size_t e = 0; e < column.rows.size(); ++e) {
      by_row[column.rows[e]][c] = column.values[e];
    }
  }
  if (!sparse_) add_product(dense_, by_row, products);
  for (Index k = 0; k < size(); ++k) {
    const Column& column = columns_[k];
    for (std::size_t e = 0; e < column.rows.size(); ++e) {
      Values(products[k], count) += column.values[e] * Values(by_row[column.rows[e]], count);
    }
  }
  for (Index c = 0; c < count; ++c) {
    double* row = gram_[fresh[c]];
    const double along_ones = columns_[fresh[c]].along_ones;
    for (Index k = 0; k < size(); ++k)
      row[k] = products[k][c] - along_ones * columns_[k].along_ones;
    row[fresh[c]] = diagonal(fresh[c], row[fresh[c]]);
  }
}

void WorkingSet::choose(std::vector<Index> features) {
  require_memory(bytes_per_entry * std::pow(static_cast<double>(features.size()), 2), [&] {
    return "the " + std::to_string(features.size()) + " features that this penalty may select";
  });
  const std::vector<Index> earlier = std::exchange(members_, std::move(features));
  const Matrix dense = std::exchange(dense_, Matrix(size(), sparse_ ? 0 : data_.rows()));
  const Matrix gram = std::exchange(gram_, Matrix());
  std::vector<Column> columns = std::exchange(columns_, std::vector<Column>(size()));
  std::vector<Index> was(size());
  for (Index k = 0; k < size(); ++k) was[k] = place_[members_[k]];
  for (const Index j : earlier) place_[j] = -1;
  for (Index k = 0; k < size(); ++k) place_[members_[k]] = k;

  in_tasks(options_.execution, size(), sparse_ ? 200 : 8 * data_.rows(),
           [&](Index first, Index last) {
             ColumnValues room;
             for (Index k = first; k < last; ++k) {
               if (was[k] < 0) {
                 read(k, room);
               } else {
                 columns_[k] = std::move(columns[was[k]]);
                 std::copy_n(dense[was[k]], dense.cols(), dense_[k]);
               }
             }
           });
  Index entries = 0;
  for (const Column& column : columns_) entries += static_cast<Index>(column.rows.size());
  if (sparse_ && products_per_entry * entries < size() * size()) return;
  fill_gram(gram, gram.cols() > 0 ? was : std::vector<Index>(size(), -1));
}

/// `was` has each member's place in the earlier Gram matrix, or -1.
void WorkingSet::fill_gram(const Matrix& earlier, const std::vector<Index>& was) {
  gram_ = Matrix(size() + step_columns, size());
  std::vector<Index> fresh;
  for (Index k = 0; k < size(); ++k) {
    if (was[k] < 0) fresh.push_back(k);
  }
  in_tasks(options_.execution, static_cast<Index>(fresh.size()), size() * (4 + data_.rows() / 16),
           [&](Index first, Index last) { add_products(&fresh[first], last - first); });
  in_tasks(options_.execution, size(), 2 * size(), [&](Index first, Index last) {
    for (Index k = first; k < last; ++k) {
      for (Index c = 0; c < size() && was[k] >= 0; ++c) {
        gram_[k][c] = was[c] >= 0 ? earlier[was[k]][was[c]] : gram_[c][k];
      }
    }
  });
}

/// It keeps the residual up to date, less its centring, in place of the gradients.
bool WorkingSet::descend_by_entries(double threshold, Index sweeps) {
  std::vector<double> rest = residual();
  double along_ones = Values(rest.data(), data_.rows()).dot(Values(ones_.data(), data_.rows()));
  std::vector<double> inverse(size());
  for (Index k = 0; k < size(); ++k) {
    const Column& column = columns_[k];
    double centered = -column.along_ones * column.along_ones;
    for (const double value : column.values) centered += value * value;
    if (diagonal(k, centered) > 0) inverse[k] = overshoot / diagonal(k, centered);
  }
  bool settled = false;
  for (Index sweep = 0; sweep < sweeps && !settled; ++sweep) {
    settled = true;
    for (Index k = 0; k < size(); ++k) {
      const Column& column = columns_[k];
      double& b = coef[members_[k]];
      double g = -column.along_ones * along_ones - options_.alpha * b;
      for (std::size_t e = 0; e < column.rows.size(); ++e)
        g += column.values[e] * rest[column.rows[e]];
      const double free = b + g * inverse[k];
      const double cut = threshold * inverse[k];
      const double next = free - std::min(cut, options_.positive ? free : std::max(free, -cut));
      const double fall = std::exchange(b, next) - next;
      if (fall == 0) continue;
      settled &= std::abs(fall) <= settled_share * cut;
      for (std::size_t e = 0; e < column.rows.size(); ++e)
        rest[column.rows[e]] += fall * column.values[e];
      along_ones += fall * column.along_ones;
    }
    if (options_.execution.poll) options_.execution.poll();
  }
  return settled;
}

bool WorkingSet::descend(double threshold, Index sweeps) {
  if (gram_.cols() < size()) return descend_by_entries(threshold, sweeps);
  const Kernels& kernel = kernels();
  const Index padded = round_up(size(), step_columns);
  std::vector<double> b = of_members(coef);
  const Buffer room(padded);
  double* g = room.data();
  std::vector<double> inverse(padded);
  for (Index k = 0; k < padded; ++k) {
    g[k] = k < size() ? gradient[members_[k]] : 0;
    if (k < size() && gram_[k][k] > 0) inverse[k] = overshoot / gram_[k][k];
  }
  b.resize(padded);
  const double least = options_.positive ? -HUGE_VAL : -threshold;
  const std::array<double, step_columns + max_lanes> zeros{};
  std::array<double, step_columns + max_lanes> falls{};
  View rows = view(gram_[0], padded, step_columns, 1, gram_.cells().stride);
  bool settled = false;
  for (Index sweep = 0; sweep < sweeps && !settled; ++sweep) {
    settled = true;
    for (Index first = 0; first < padded; first += step_columns) {
      std::array<double, step_columns> own;  // NOLINT(*-member-init): it is filled next.
      std::copy_n(g + first, step_columns, own.begin());
      bool moved = false;
      for (Index c = 0; c < step_columns; ++c) {
        const Index k = first + c;
        const double free = b[k] + own[c] * inverse[k];
        // In this order, the NaN of a constant column without a lower limit is passed over.
        const double shrunk = std::min(threshold * inverse[k], std::max(free, least * inverse[k]));
        falls[c] = b[k] - (free - shrunk);
        b[k] = free - shrunk;
        moved |= falls[c] != 0;
        settled &= std::abs(falls[c]) <= settled_share * threshold * inverse[k];
        for (Index later = c + 1; later < step_columns; ++later) {
          own[later] += falls[c] * gram_[k][first + later];
        }
      }
      rows.data = gram_[first];
      if (moved) kernel.add_linear(rows, 0, padded, zeros.data(), falls.data(), g);
    }
    if (options_.execution.poll) options_.execution.poll();
  }
  for (Index k = 0; k < size(); ++k) {
    coef[members_[k]] = b[k];
    gradient[members_[k]] = g[k];
  }
  return settled;
}

void WorkingSet::settle(double threshold) {
  if (gram_.cols() < size()) fill_gram({}, std::vector<Index>(size(), -1));
  std::vector<double> free(size());
  for (Index k = 0; k < size(); ++k) free[k] = gram_[k][k] > 0 ? 1 : 0;
  const std::vector<double> settled =
      follow_homotopy({[&](Index k, double* out) { std::copy_n(gram_[k], size(), out); },
                       options_.alpha > 0 ? size() : data_.rows() - (data_.intercept ? 1 : 0),
                       threshold, options_.positive, of_members(coef), of_members(gradient), free},
                      options_.execution);
  for (Index k = 0; k < size(); ++k) coef[members_[k]] = settled[k];
}

void WorkingSet::combine_rows(std::vector<double> a, double* out) const {
  std::fill_n(out, data_.features(), 0.0);
  if (!transposed_) {
    std::vector<DDVector> one(1);
    one[0].high = std::move(a);
    return data_.combine_rows(one, {out}, options_.execution);
  }
  add_product_in_place(*transposed_, std::move(a), out, options_.execution);
  for (Index j = 0; j < data_.features(); ++j) out[j] = data_.squares[j] > 0 ? out[j] : 0;
}

bool WorkingSet::add_fitted(std::vector<double> b, double* out) const {
  if (transposed_)
    add_product_in_place(transpose(*transposed_), std::move(b), out, options_.execution);
  return transposed_.has_value();
}

/// Times the roots of the weights, and not centred.
std::vector<double> WorkingSet::residual() const {
  const Index rows = data_.rows();
  std::vector<double> rest(rows);
  Values residual(rest.data(), rows);
  for (Index i = 0; i < rows; ++i) residual[i] = data_.responses[target_].high[i] * roots_[i];
  for (Index k = 0; k < size(); ++k) {
    const double b = coef[members_[k]];
    const Column& column = columns_[k];
    if (b != 0 && !sparse_) residual -= b * Values(dense_[k], rows);
    for (std::size_t e = 0; e < column.rows.size(); ++e) {
      residual[column.rows[e]] -= b * column.values[e];
    }
  }
  return rest;
}

void WorkingSet::find_gradient() {
  const Index rows = data_.rows();
  std::vector<double> weighted = residual();
  Values rest(weighted.data(), rows);
  const Values ones(ones_.data(), rows);
  rest = (rest - ones * ones.dot(rest)).cwiseProduct(Values(roots_.data(), rows));
  combine_rows(std::move(weighted), gradient.data());
  for (const Index j : members_) gradient[j] -= options_.alpha * coef[j];
}

}  // namespace gramian::detail
