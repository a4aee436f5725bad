#include "gramian/predict.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <string>

#include "rows/long_integers.hpp"
#include "rows/pass.hpp"
#include "rows/transposed.hpp"
#include "solve/sparse_product.hpp"

namespace gramian {
namespace detail {
namespace {

/// Predictions that are built up together. They stay in the first-level cache.
constexpr Index swept_rows = 2048;
/// Tasks are even in number, and have up to this many values. Smaller ones would cost more to hand
/// out than they gain by evening out the threads' ends.
constexpr Index values_per_task = 130'000;
constexpr double cycles_per_value = 0.6;
/// A block takes 2 kB a column, so beyond this many they are packed a strip at a time.
constexpr Index widest_block = 8192;
constexpr Index strip_columns = 256;
constexpr Index strip_size = (1 + strip_columns + max_lanes) * column_stride;
/// Several targets are predicted this many at a time, by products whose operands stay in the cache.
constexpr Index target_run = 24;
constexpr Index product_depth = 128;

/// A solution, sorted as a batch's blocks hold their columns.
class Predictor {
 public:
  Predictor(const Solution& fit, const Batch& batch)
      : batch_(batch),
        targets_(fit.targets),
        size_(batch.dense_cols()),
        shift_(size_ + max_lanes),
        index_(size_),
        longs_(long_columns(batch, [&](Index place) { return fit.center[place - 1]; })) {
    std::iota(index_.begin(), index_.end(), 0);
    for (Index j = 1; j < size_; ++j) shift_[j] = fit.center[batch.dense_places[j] - 1];
    dense_.reserve(size_ * targets_ + max_lanes);
    for (Index t = 0; t < targets_; ++t) {
      const double* coef = fit.coef.data() + t * fit.features;
      DD level{fit.level[t], 0};
      for (const Index place : batch.sparse_places) {
        sparse_.push_back(coef[place - 1]);
        level = level - exact_product(coef[place - 1], fit.center[place - 1]);
      }
      dense_.push_back(size_ == 1 ? fit.intercept[t] : level.high);
      for (Index j = 1; j < size_; ++j) dense_.push_back(coef[batch.dense_places[j] - 1]);
    }
    dense_.resize(dense_.size() + max_lanes);
  }

  /// Whether `predict_in_place` will do. Packing pays where it serves several targets.
  [[nodiscard]] bool reads_in_place() const {
    return targets_ == 1 && batch_.sparse.empty() &&
           std::all_of(batch_.dense.begin(), batch_.dense.end(), [](const Batch::DensePart& part) {
             return layout_of(*part.view) != Layout::other;
           });
  }

  [[nodiscard]] bool reads_strips() const {
    return size_ > widest_block && batch_.sparse.empty() && longs_.empty();
  }

  /// `strip` has room for `strip_size` values.
  void predict(const Buffer& strip, Index first, Index rows, double* out) const {
    const Kernels& kernel = kernels();
    double* values = strip.data();
    double* columns = values + column_stride;
    Lookahead none{};
    out += first * targets_;
    for (Index k = 0; k < rows * targets_; ++k) out[k] = dense_[k % targets_ * size_];
    for_strips(first, rows, columns, [&](Index start, Index cols) {
      for (Index t = 0; t < targets_; ++t) {
        const Combination terms{index_.data(), &dense_[t * size_ + start], cols, {0, 0}};
        kernel.combine(columns, rows, terms, false, values, none);
        for (Index i = 0; i < rows; ++i) out[i * targets_ + t] += values[i];
      }
    });
    if (!kernel.all_finite(out, rows * targets_)) refuse_bad_values(first, rows);
  }

  /// Threads work from both ends towards the middle. So each reads one long stream, and where there
  /// are two, the same one that it may have left in its cache before.
  void predict_in_place(double* out, const Execution& execution) const {
    const Index values = size_ * batch_.rows;
    const Index count = round_up(1 + values / values_per_task, 2);
    const Index length = round_up(1 + batch_.rows / count, max_lanes);
    const Segments tasks{batch_.rows, length, (batch_.rows + length - 1) / length,
                         cycles_per_value * static_cast<double>(values)};
    std::atomic<Index> front{0};
    std::atomic<Index> back{tasks.count};
    std::atomic<bool> finite{true};
    parallel_for(tasks.count, tasks.threads(execution), execution, [&](Index, int thread) {
      const Index k = thread % 2 == 0 ? front++ : --back;
      if (!predict_rows(tasks.first(k), tasks.last(k), out)) finite = false;
    });
    if (!finite) refuse_first_bad_value(out, execution);
  }

  void predict(Block& block, Index first, Index rows, double* out) const {
    const Kernels& kernel = kernels();
    block.read(first, rows, shift_.data(), Block::Scale::kept);
    for (const LongColumn& column : longs_) {
      column.add_remainders(first, rows, 1, block.column(column.column));
    }
    for (Index start = 0; start < targets_; start += target_run) {
      const Index count = std::min(target_run, targets_ - start);
      combine(block, start, count);
      for (Index t = 0; t < count; ++t) {
        double* values = block.column(size_ + t);
        if (batch_.sparse_cols() > 0) add_sparse(block.entries(), rows, start + t, values);
        if (!kernel.all_finite(values, rows)) refuse_bad_values(first, rows);
        for (Index i = 0; i < rows && batch_.missing == Missing::drop; ++i) {
          if (block.column(0)[i] == 0) values[i] = std::numeric_limits<double>::quiet_NaN();
        }
      }
      const double* values = block.column(size_);
      if (targets_ == 1) {
        std::copy_n(values, rows, out + first);
      } else {
        write_by_rows(values, rows, count, out + first * targets_ + start);
      }
    }
  }

 private:
  /// Writes the dense columns' share of `count` targets to the block's spare columns.
  void combine(Block& block, Index start, Index count) const {
    const Kernels& kernel = kernels();
    const Index rows = block.rows();
    auto* coef = const_cast<double*>(&dense_[start * size_]);  // NOLINT(*-const-cast): only read.
    if (targets_ == 1) {
      const Combination terms{index_.data() + 1, coef + 1, size_ - 1, {coef[0], 0}};
      return kernel.combine(block.column(0), rows, terms, false, block.column(size_),
                            block.ahead());
    }
    for (Index t = 0; t < count; ++t) {
      kernel.fill(block.column(size_ + t), round_up(rows, max_lanes), coef[t * size_]);
    }
    for (Index j = 1; j < size_; j += product_depth) {
      kernel.product({{coef + j, size_},
                      {block.column(j), column_stride},
                      {block.column(size_), column_stride},
                      count,
                      std::min(product_depth, size_ - j),
                      rows});
    }
  }

  void write_by_rows(const double* columns, Index rows, Index count, double* out) const {
    Index t = 0;
    for (; t + 2 <= count; t += 2) {
      const double* pair = columns + t * column_stride;
      for (Index i = 0; i < rows; ++i) {
        out[i * targets_ + t] = pair[i];
        out[i * targets_ + t + 1] = pair[column_stride + i];
      }
    }
    for (Index i = 0; i < rows && t < count; ++i)
      out[i * targets_ + t] = columns[t * column_stride + i];
  }

  /// Packs each strip of the dense columns, and calls action(its first column, their number).
  template <class Action>
  void for_strips(Index first, Index rows, double* columns, Action action) const {
    Lookahead none{};
    for (const auto& [view, start] : batch_.dense) {
      for (Index j = 0; j < view->cols; j += strip_columns) {
        const View part = some_columns(*view, j, std::min(strip_columns, view->cols - j));
        kernels().pack(part, first, rows, &shift_[start + j], nullptr, columns, none);
        apply_masks(part, first, rows, columns);
        action(start + j, part.cols);
      }
    }
  }

  /// As Block's, but without a block where that would be large.
  void refuse_bad_values(Index first, Index rows) const {
    if (!reads_strips()) return Block::refuse_bad_values(batch_, first, first + rows);
    const Buffer strip(strip_size);
    std::optional<BadValue> earliest;
    for_strips(first, rows, strip.data(), [&](Index start, Index cols) {
      for (Index j = 0; j < cols; ++j) {
        for (Index i = 0; i < (earliest ? earliest->row - first : rows); ++i) {
          const double value = strip.data()[j * column_stride + i];
          if (std::isinf(value) || (std::isnan(value) && batch_.missing == Missing::raise)) {
            earliest = batch_.bad_value(std::isinf(value) ? Fault::infinite : Fault::missing,
                                        first + i, batch_.dense_places[start + j]);
          }
        }
      }
    });
    if (earliest) throw BadValue(*earliest);
  }

  /// Gives whether all predictions are finite.
  bool predict_rows(Index first, Index last, double* out) const {
    const Kernels& kernel = kernels();
    bool finite = true;
    for (; first < last; first += swept_rows) {
      const Index rows = std::min(swept_rows, last - first);
      double* values = out + first;
      kernel.fill(values, rows, dense_[0]);
      for (const auto& [view, j] : batch_.dense) {
        kernel.add_linear(*view, first, rows, &shift_[j], &dense_[j], values);
      }
      finite = finite && kernel.all_finite(values, rows);
    }
    return finite;
  }

  void refuse_first_bad_value(const double* out, const Execution& execution) const {
    const Segments segments = Segments::for_sums(batch_.rows, static_cast<double>(size_), 0);
    parallel_for(segments.count, segments.threads(execution), execution, [&](Index k, int) {
      for_blocks(segments.first(k), segments.last(k), [&](Index first, Index rows) {
        if (!kernels().all_finite(out + first, rows)) refuse_bad_values(first, rows);
      });
    });
  }

  void add_sparse(const Entries& entries, Index rows, Index target, double* values) const {
    const double* coef = &sparse_[target * batch_.sparse_cols()];
    for (Index i = 0; i < rows; ++i) {
      for (Index e = entries.starts[i]; e < entries.starts[i + 1]; ++e) {
        values[i] += coef[entries.columns[e]] * entries.values[e];
      }
    }
  }

  const Batch& batch_;
  Index targets_;
  Index size_;
  std::vector<double> shift_;
  std::vector<std::int32_t> index_;
  std::vector<LongColumn> longs_;
  std::vector<double> dense_;  ///< For each target, its level and then its dense coefficients.
  std::vector<double> sparse_;
};

void require_fit_for(const Solution& fit, const Columns& x) {
  const auto holds = [](const std::vector<double>& values, Index count) {
    return static_cast<Index>(values.size()) == count;
  };
  if (!holds(fit.coef, fit.features * fit.targets) || !holds(fit.center, fit.features) ||
      !holds(fit.level, fit.targets) || !holds(fit.intercept, fit.targets)) {
    throw std::invalid_argument("the solution's arrays do not match its features and targets");
  }
  if (x.cols() != fit.features) {
    throw std::invalid_argument("x has " + std::to_string(x.cols()) + " columns, but the fit has " +
                                std::to_string(fit.features) + " features");
  }
}

}  // namespace
}  // namespace detail

void predict(const Solution& fit, const Columns& x, double* out, const PredictOptions& options) {
  using namespace detail;
  require_fit_for(fit, x);
  const Sparse* lone = x.parts().size() == 1 ? std::get_if<Sparse>(x.parts().data()) : nullptr;
  if (lone != nullptr && predict_sparse(fit, *lone, out, options.execution)) return;
  const Batch batch(x, nullptr, std::nullopt, options.missing);
  const Predictor predictor(fit, batch);
  const auto size = static_cast<double>(batch.dense_cols());
  const auto targets = static_cast<double>(fit.targets);
  if (predictor.reads_in_place()) {
    predictor.predict_in_place(out, options.execution);
    return;
  }
  const double cycles = size * (0.5 + targets / 8) + 20 * static_cast<double>(batch.sparse.size());
  const Segments segments = Segments::for_sums(batch.rows, cycles, 0);
  const auto run = [&](auto make) {
    for_segments(segments, options.execution, make, [&](auto& scratch, Index k) {
      for_blocks(segments.first(k), segments.last(k),
                 [&](Index first, Index rows) { predictor.predict(scratch, first, rows, out); });
    });
  };
  if (predictor.reads_strips()) {
    run([] { return Buffer(strip_size); });
  } else {
    run([&] { return Block(batch, std::min(fit.targets, target_run)); });
  }
}

std::vector<double> predict(const Solution& fit, const Columns& x, const PredictOptions& options) {
  std::vector<double> out(x.rows() * fit.targets);
  predict(fit, x, out.data(), options);
  return out;
}

}  // namespace gramian
