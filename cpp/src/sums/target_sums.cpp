// A block holds Y by columns, as the left factor of Y'WX must be. WX is copied to rows.
#include "sums/target_sums.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/products.hpp"
#include "rows/pass.hpp"

namespace gramian::detail {
namespace {

/// Threads that share out the rows take from this many to twice as many.
constexpr Index segment_rows = 16 * block_rows;
/// Rows of a compensated product between two additions in double-double. More would add to the
/// rounding.
constexpr Index compensated_rows = 64;

/// One thread's way through blocks of rows.
class TargetSummer {
 public:
  TargetSummer(const Batch& batch, const std::vector<double>& shift, bool compensated)
      : batch_(batch),
        shift_(shift),
        shared_(1 + batch.features),
        block_(batch),
        rows_(block_rows * column_stride),
        squares_(batch.targets) {
    if (!compensated) return;
    low_ = Buffer(round_up(batch.dense_cols(), max_lanes) * column_stride);
    low_rows_ = Buffer(block_rows * column_stride);
    spare_ = Buffer(2 * column_stride);
    lengths_.resize(batch.dense_cols() + max_lanes);
  }

  TargetSums sum(Index from, Index to) {
    TargetSums sums{Matrix(batch_.targets, shared_ + 1), Matrix(batch_.targets, shared_ + 1)};
    std::fill(squares_.begin(), squares_.end(), DD{0, 0});
    for_blocks(from, to, [&](Index first, Index rows) {
      block_.read(first, rows, lengths_.empty() ? shift_.data() : nullptr, Block::Scale::kept);
      fetch(first + rows, std::min(block_rows, batch_.rows - first - rows));
      lengths_.empty() ? add_by_kahan(sums) : add_compensated(sums);
    });
    for (Index t = 0; t < batch_.targets; ++t) {
      sums.high[t][shared_] = squares_[t].high;
      sums.low[t][shared_] = squares_[t].low;
    }
    return sums;
  }

 private:
  [[nodiscard]] double* low(Index j) const { return low_.data() + j * column_stride; }
  [[nodiscard]] Index depth() const { return round_up(block_.rows(), max_lanes); }

  /// A block fetches only whole rows, but a group of targets is a small part of each.
  void fetch(Index first, Index rows) {
    const auto& [y, column] = batch_.dense.back();
    if (column != shared_ || y->col_stride != bytes_of(y->dtype) || rows <= 0) return;
    runs_.clear();
    for (Index i = first; i < first + rows; ++i) {
      runs_.push_back(
          {static_cast<const char*>(y->data) + i * y->row_stride, y->cols * y->col_stride});
    }
    Lookahead& ahead = block_.ahead();
    ahead = {runs_.data(), runs_.data() + rows, 0, 1, nullptr, nullptr, cache_line, 0};
  }

  /// Copies `count` columns to rows, and weighs them.
  void to_rows(const double* columns, Index count, const Buffer& rows, bool weigh) const {
    Lookahead none{};
    const Index width = round_up(count, max_lanes);
    kernels().pack(view(columns, width, depth(), column_stride, 1), 0, width, nullptr, nullptr,
                   rows.data(), none);
    for (Index i = 0; i < block_.rows() && weigh; ++i) {
      const double weight = block_.weights()[i];
      double* row = rows.data() + i * column_stride;
      for (Index j = 0; j < count; ++j) row[j] *= weight;
    }
  }

  /// The product of `left`, which is laid out like the block's targets, with columns from `j`.
  [[nodiscard]] Product product(double* left, const Buffer& rows, const Matrix& out,
                                Index j) const {
    return {{left, column_stride},
            {rows.data(), column_stride},
            {out[0] + j, out.cells().stride},
            batch_.targets,
            depth(),
            std::min(block_rows, shared_ - j)};
  }

  void add_by_kahan(const TargetSums& sums) {
    const ProductKernels& kernel = product_kernels();
    for (Index t = 0; t < batch_.targets; ++t) {
      squares_[t] = squares_[t] + kernel.squares({block_.column(shared_ + t), nullptr},
                                                 block_.weights(), block_.rows());
    }
    for_blocks(0, shared_, [&](Index j, Index count) {
      to_rows(block_.column(j), count, rows_, block_.weights() != nullptr);
      kernel.kahan_product(product(block_.column(shared_), rows_, sums.high, j), sums.low[0] + j,
                           block_.ahead());
    });
  }

  /// Multiplies the rows of X by their weights, in double-double.
  void weigh_exactly(Index count) const {
    for (Index i = 0; i < block_.rows(); ++i) {
      const Span row{rows_.data() + i * column_stride, low_rows_.data() + i * column_stride};
      double* copy = spare_.data();
      std::swap_ranges(row.high, row.high + count, std::fill_n(copy, count, 0.0) - count);
      copy += column_stride;
      std::swap_ranges(row.low, row.low + count, std::fill_n(copy, count, 0.0) - count);
      kernels().add_scaled(row, {block_.weights()[i], 0}, {spare_.data(), copy}, count);
    }
  }

  void add_compensated(const TargetSums& sums) {
    const ProductKernels& kernel = product_kernels();
    const double* weights = block_.weights();
    bool x_has_lows = weights != nullptr;
    bool y_has_lows = false;
    for (Index j = 0; j < batch_.dense_cols(); ++j) {
      const bool rounded =
          kernel.subtract({block_.column(j), low(j)}, block_.column(0), shift_[j], block_.rows());
      (j < shared_ ? x_has_lows : y_has_lows) |= rounded;
      const DD squares = kernel.squares({block_.column(j), low(j)}, weights, block_.rows());
      lengths_[j] = std::sqrt(squares.high);
      if (j >= shared_) squares_[j - shared_] = squares_[j - shared_] + squares;
    }
    // The products of low parts with high ones are small enough to be summed in double.
    const Matrix small(x_has_lows || y_has_lows ? batch_.targets : 0, shared_);
    for_blocks(0, shared_, [&](Index j, Index count) {
      to_rows(block_.column(j), count, rows_, false);
      if (x_has_lows) to_rows(low(j), count, low_rows_, false);
      if (weights != nullptr) weigh_exactly(count);
      if (x_has_lows) kernels().product(product(block_.column(shared_), low_rows_, small, j));
      if (y_has_lows) kernels().product(product(low(shared_), rows_, small, j));
      for (Index i = 0; i < block_.rows(); i += compensated_rows) {
        Product job = product(block_.column(shared_) + i, rows_, sums.high, j);
        job.b.data += i * column_stride;
        job.depth = std::min(compensated_rows, block_.rows() - i);
        kernel.compensated_product(job, &lengths_[shared_], &lengths_[j], sums.low[0] + j,
                                   block_.ahead());
      }
    });
    const Matrix none(1, small.rows() > 0 ? shared_ : 0);
    for (Index t = 0; t < small.rows(); ++t)
      kernels().add({sums.high[t], sums.low[t]}, {small[t], none[0]}, shared_);
  }

  const Batch& batch_;
  const std::vector<double>& shift_;
  Index shared_;  ///< The columns of [1, X].
  Block block_;
  Buffer rows_;  ///< Up to `block_rows` columns of WX.
  std::vector<DD> squares_;
  std::vector<Lookahead::Run> runs_;
  /// For compensated sums: the low parts of the block and of `rows_`, and the columns' lengths.
  Buffer low_;
  Buffer low_rows_;
  Buffer spare_;
  std::vector<double> lengths_;
};

}  // namespace

TargetSums sum_targets(const Batch& batch, const std::vector<double>& shift, bool compensated,
                       const Execution& execution) {
  const auto cycles = static_cast<double>(batch.targets * (batch.features + 24)) / 16;
  return sum_segments(
      Segments::of_length(batch.rows, cycles, segment_rows), execution,
      [&] { return TargetSummer(batch, shift, compensated); },
      [](TargetSummer& summer, Index first, Index last) { return summer.sum(first, last); },
      [](const TargetSums& total, const TargetSums& part) {
        for (Index t = 0; t < total.high.rows(); ++t) {
          kernels().add({total.high[t], total.low[t]}, {part.high[t], part.low[t]},
                        total.high.cols());
        }
      });
}

double round_shift(double mean, double spread) {
  if (!std::isnormal(spread / 4)) return mean;
  return mean - std::remainder(mean, std::ldexp(1.0, std::ilogb(spread / 4)));
}

}  // namespace gramian::detail
