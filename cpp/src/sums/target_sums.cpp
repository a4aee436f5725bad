// Y is read by columns, as the left factor of Y'WX must be, a strip at a time. WX is copied to
// rows.
#include "sums/target_sums.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/products.hpp"

namespace gramian::detail {
namespace {

/// Segments have from this many rows to twice as many. More would add to the rounding of plain
/// sums.
constexpr Index segment_rows = 16 * block_rows;
/// The rows of a compensated block. More would add to the rounding.
constexpr Index compensated_rows = 64;
/// Targets that are read at once, while the next are fetched. It is a multiple of every tile's
/// rows.
constexpr Index strip_targets = 120;

/// One thread's way through blocks of rows.
class TargetSummer {
 public:
  TargetSummer(const Batch& x, const std::vector<Columns>& strips, const std::vector<double>& shift,
               Precision precision)
      : strips_(strips),
        shift_(shift),
        precision_(precision),
        shared_(1 + x.features),
        block_(x),
        x_shift_(shift.begin(), shift.begin() + shared_),
        x_(round_up(shared_, block_rows) * column_stride),
        y_(strip_targets * column_stride) {
    x_shift_.resize(x.dense_cols());
    if (!compensated()) return;
    block_low_ = Buffer(round_up(shared_, max_lanes) * column_stride);
    x_low_ = Buffer(round_up(shared_, block_rows) * column_stride);
    y_low_ = Buffer(strip_targets * column_stride);
    x_lengths_.resize(shared_ + max_lanes);
    y_lengths_.resize(strip_targets);
  }

  TargetSums sum(Index from, Index to) {
    const Index count = static_cast<Index>(shift_.size()) - shared_;
    TargetSums sums{Matrix(count, shared_ + 1), Matrix(count, shared_ + 1)};
    squares_.assign(count, {0, 0});
    const Index height = compensated() ? compensated_rows : block_rows;
    for (Index first = from; first < to; first += height) {
      read_x(first, std::min(height, to - first));
      for (std::size_t k = 0; k < strips_.size(); ++k) {
        const auto target = static_cast<Index>(k) * strip_targets;
        read_y(strips_[k], target, first);
        const Index next = k + 1 < strips_.size() ? first : first + height;
        fetch(strips_[(k + 1) % strips_.size()], next, std::min(height, to - next));
        multiply(sums, target, strips_[k].cols());
      }
    }
    const Matrix none(1, shared_);
    for (Index t = 0; t < count; ++t) {
      if (small_.rows() > 0)
        kernels().add({sums.high[t], sums.low[t]}, {small_[t], none[0]}, shared_);
      sums.high[t][shared_] = squares_[t].high;
      sums.low[t][shared_] = squares_[t].low;
    }
    small_ = {};
    return sums;
  }

 private:
  [[nodiscard]] bool compensated() const { return precision_ == Precision::compensated; }
  [[nodiscard]] Index depth() const { return round_up(block_.rows(), max_lanes); }
  static double* line(const Buffer& buffer, Index k) { return buffer.data() + k * column_stride; }

  /// Turns the columns of [1, X] into rows, in pieces of `block_rows` columns one below the other.
  void to_rows(const double* columns, const Buffer& rows) const {
    Lookahead none{};
    for_blocks(0, round_up(shared_, max_lanes), [&](Index j, Index width) {
      kernels().pack(view(columns + j * column_stride, width, depth(), column_stride, 1), 0, width,
                     nullptr, nullptr, line(rows, j), none);
    });
  }

  void read_x(Index first, Index rows) {
    const ProductKernels& kernel = product_kernels();
    block_.read(first, rows, compensated() ? nullptr : x_shift_.data(), Block::Scale::kept);
    absent_.clear();
    for (Index i = 0; i < rows; ++i) {
      if (block_.column(0)[i] == 0) absent_.push_back(i);
    }
    const double* weights = block_.weights();
    x_has_lows_ = compensated() && weights != nullptr;
    for (Index j = 0; j < shared_ && compensated(); ++j) {
      const Span column{block_.column(j), line(block_low_, j)};
      x_has_lows_ |= kernel.subtract(column, block_.column(0), shift_[j], rows);
      x_lengths_[j] = std::sqrt(kernel.squares({column.high, nullptr}, weights, rows, false).high);
    }
    to_rows(block_.column(0), x_);
    if (x_has_lows_) to_rows(block_low_.data(), x_low_);
    for_blocks(0, weights != nullptr ? shared_ : 0, [&](Index j, Index width) {
      for (Index i = 0; i < rows; ++i)
        kernel.scale({line(x_, j + i), x_has_lows_ ? line(x_low_, j + i) : nullptr}, weights[i],
                     width);
    });
  }

  void read_y(const Columns& strip, Index target, Index first) {
    const ProductKernels& kernel = product_kernels();
    const Index rows = block_.rows();
    const double* shift = &shift_[shared_ + target];
    Lookahead none{};
    Index k = 0;
    for (const Part& part : strip.parts()) {
      const View& some = std::get<View>(part);
      kernels().pack(some, first, rows, compensated() ? nullptr : shift + k, nullptr, line(y_, k),
                     none);
      apply_masks(some, first, rows, line(y_, k));
      k += some.cols;
    }
    y_has_lows_ = false;
    for (k = 0; k < strip.cols(); ++k) {
      const Span column{line(y_, k), compensated() ? line(y_low_, k) : nullptr};
      for (const Index i : absent_) column.high[i] = 0;
      if (compensated()) y_has_lows_ |= kernel.subtract(column, block_.column(0), shift[k], rows);
      const DD squares = kernel.squares({column.high, column.low}, block_.weights(), rows,
                                        precision_ != Precision::plain);
      squares_[target + k] = squares_[target + k] + squares;
      if (compensated()) y_lengths_[k] = std::sqrt(squares.high);
    }
  }

  void fetch(const Columns& strip, Index first, Index rows) {
    runs_.clear();
    for (const Part& part : strip.parts()) {
      const View some = slice(std::get<View>(part), rows > 0 ? first : 0, rows);
      const char* data = static_cast<const char*>(some.data);
      const Index size = bytes_of(some.dtype);
      for (Index j = 0; j < some.cols && rows > 0 && some.row_stride == size; ++j)
        runs_.push_back({data + j * some.col_stride, rows * size});
      for (Index i = 0; i < rows && some.col_stride == size && some.cols >= max_lanes; ++i)
        runs_.push_back({data + i * some.row_stride, some.cols * size});
    }
    ahead_ = {runs_.data(), runs_.data() + runs_.size(), 0, 1, nullptr, nullptr, cache_line, 0};
  }

  void multiply(const TargetSums& sums, Index target, Index count) {
    if ((x_has_lows_ || y_has_lows_) && small_.rows() == 0)
      small_ = Matrix(sums.high.rows(), shared_);
    const ProductKernels& kernel = product_kernels();
    for_blocks(0, shared_, [&](Index j, Index width) {
      const auto job = [&](const Buffer& y, const Buffer& x, const Matrix& out) {
        return Product{{y.data(), column_stride},
                       {line(x, j), column_stride},
                       {out[target] + j, out.cells().stride},
                       count,
                       depth(),
                       width};
      };
      double* low = precision_ == Precision::plain ? nullptr : sums.low[target] + j;
      if (!compensated()) return kernel.block_product(job(y_, x_, sums.high), low, ahead_);
      kernel.compensated_product(job(y_, x_, sums.high), y_lengths_.data(), &x_lengths_[j], low,
                                 ahead_);
      if (x_has_lows_) kernel.block_product(job(y_, x_low_, small_), nullptr, ahead_);
      if (y_has_lows_) kernel.block_product(job(y_low_, x_, small_), nullptr, ahead_);
    });
  }

  const std::vector<Columns>& strips_;
  const std::vector<double>& shift_;
  Precision precision_;
  Index shared_;  ///< The columns of [1, X].
  Block block_;
  std::vector<double> x_shift_;
  std::vector<Index> absent_;
  Buffer x_;
  Buffer y_;
  std::vector<DD> squares_;
  std::vector<Lookahead::Run> runs_;
  Lookahead ahead_{};

  // For compensated sums.
  Buffer block_low_;
  Buffer x_low_;
  Buffer y_low_;
  bool x_has_lows_ = false;
  bool y_has_lows_ = false;
  std::vector<double> x_lengths_;
  std::vector<double> y_lengths_;
  Matrix small_;  ///< The products of low parts with high ones, for which double is enough.
};

}  // namespace

TargetSums sum_targets(const Batch& x, const Targets& targets, const Chosen& chosen,
                       const std::vector<double>& shift, Precision precision,
                       const Execution& execution) {
  const auto count = static_cast<Index>(chosen.size());
  std::vector<Columns> strips;
  for (Index k = 0; k < count; k += strip_targets) {
    strips.push_back(
        targets.columns({chosen.begin() + k, chosen.begin() + std::min(count, k + strip_targets)}));
  }
  const auto cycles = static_cast<double>(count * (x.features + 24)) / 16;
  return sum_segments(
      Segments::of_length(x.rows, cycles, segment_rows), execution,
      [&] { return TargetSummer(x, strips, shift, precision); },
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
