#include "gramian/predict.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <string>

#include "rows/long_integers.hpp"
#include "rows/pass.hpp"
#include "solve/sparse_product.hpp"

namespace gramian {
namespace detail {
namespace {

/// Predictions that are built up together. They stay in the first-level cache.
constexpr Index swept_rows = 2048;
/// Fewer would even out the threads' ends, but break up their streams.
constexpr Index values_per_task = 100'000;
constexpr double cycles_per_value = 0.6;
/// A block takes 2 kB a column, so beyond this many they are packed a strip at a time.
constexpr Index widest_block = 8192;
constexpr Index strip_columns = 256;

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

  /// `strip` has room for `strip_columns` columns, their padding, and one more before them.
  void predict(const Buffer& strip, Index first, Index rows, double* out) const {
    const Kernels& kernel = kernels();
    double* values = strip.data();
    double* columns = values + column_stride;
    Lookahead none{};
    out += first * targets_;
    for (Index k = 0; k < rows * targets_; ++k) out[k] = dense_[k % targets_ * size_];
    for (const auto& [view, start] : batch_.dense) {
      for (Index j = 0; j < view->cols; j += strip_columns) {
        View part = *view;
        part.cols = std::min(strip_columns, view->cols - j);
        part.data = static_cast<const char*>(part.data) + j * part.col_stride;
        if (part.mask.data != nullptr) part.mask.data += j * part.mask.col_stride;
        kernel.pack(part, first, rows, &shift_[start + j], nullptr, columns, none);
        apply_masks(part, first, rows, columns);
        for (Index t = 0; t < targets_; ++t) {
          const Combination terms{index_.data(), &dense_[t * size_ + start + j], part.cols, {0, 0}};
          kernel.combine(columns, rows, terms, false, values, none);
          for (Index i = 0; i < rows; ++i) out[i * targets_ + t] += values[i];
        }
      }
    }
    if (!std::all_of(out, out + rows * targets_, [](double v) { return std::isfinite(v); })) {
      Block::refuse_bad_values(batch_, first, first + rows);
    }
  }

  /// Threads work from both ends towards the middle. So each reads one long stream, and where there
  /// are two, the same one that it may have left in its cache before.
  void predict_in_place(double* out, const Execution& execution) const {
    const Index length = round_up(1 + values_per_task / size_, max_lanes);
    const Segments tasks{batch_.rows, length, (batch_.rows + length - 1) / length,
                         cycles_per_value * static_cast<double>(size_ * batch_.rows)};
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
    double* values = block.column(size_);
    for (Index t = 0; t < targets_; ++t) {
      const double* coef = &dense_[t * size_];
      const Combination terms{index_.data() + 1, coef + 1, size_ - 1, {coef[0], 0}};
      kernel.combine(block.column(0), rows, terms, false, values, block.ahead());
      if (batch_.sparse_cols() > 0) add_sparse(block.entries(), rows, t, values);
      if (!kernel.all_finite(values, rows)) Block::refuse_bad_values(batch_, first, first + rows);
      for (Index i = 0; i < rows && batch_.missing == Missing::drop; ++i) {
        if (block.column(0)[i] == 0) values[i] = std::numeric_limits<double>::quiet_NaN();
      }
      if (targets_ == 1) {
        std::copy_n(values, rows, out + first);
      } else {
        for (Index i = 0; i < rows; ++i) out[(first + i) * targets_ + t] = values[i];
      }
    }
  }

 private:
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
        if (!kernels().all_finite(out + first, rows))
          Block::refuse_bad_values(batch_, first, first + rows);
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
    run([] { return Buffer((1 + strip_columns + max_lanes) * column_stride); });
  } else {
    run([&] { return Block(batch, 1); });
  }
}

std::vector<double> predict(const Solution& fit, const Columns& x, const PredictOptions& options) {
  std::vector<double> out(x.rows() * fit.targets);
  predict(fit, x, out.data(), options);
  return out;
}

}  // namespace gramian
