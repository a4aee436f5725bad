#include "linalg/cholesky.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/kernels.hpp"
#include "linalg/power_method.hpp"

namespace gramian::detail {

Cholesky::Cholesky(Index size)
    : size_(size),
      padded_(round_up(size, panel)),
      stride_(round_up(size, 2 * panel) + panel),
      lower_(padded_ * stride_),
      inverse_(size) {}

void Cholesky::factor(double least_pivot, const Execution& execution) {
  const Kernels& kernel = kernels();
  const Buffer block(padded_ * column_stride);
  for (Index start = 0; start < size_; start += depth) {
    // The block column is packed like rows of data: matrix row `start + i` is column i.
    const Index width = std::min(depth, size_ - start);
    const Index height = size_ - start;
    double* corner = lower_.data() + start * stride_ + start;
    const auto factor_band = [&](Index first) {
      const Index last = std::min(height, first + depth);
      double* panels = block.data() + first * column_stride;
      for (Index i = first; i < last; ++i) {
        double* column = block.data() + i * column_stride;
        std::fill(std::copy_n(corner + i * stride_, std::min(width, i + 1), column),
                  column + round_up(width, max_lanes), 0.0);
      }
      kernel.to_panels(panels, width, last - first);
      kernel.factor_panels(block.data(), width, first, last, least_pivot, &inverse_[start]);
      for (Index i = first; i < last; ++i) {
        const Index lane = i % kernel.panel_width;
        const double* from = block.data() + (i - lane) * column_stride + lane;
        for (Index k = 0; k < std::min(width, i + 1); ++k) {
          corner[i * stride_ + k] = from[k * kernel.panel_width];
        }
      }
    };
    factor_band(0);
    const Index rest = height - width;
    if (rest == 0) break;

    const Index bands = (rest + depth - 1) / depth;
    const auto work = static_cast<double>(rest * depth);
    parallel_for(bands, threads_for(execution, bands, work * depth / 8), execution,
                 [&](Index band, int) { factor_band((band + 1) * depth); });
    parallel_for(bands, threads_for(execution, bands, work * static_cast<double>(rest) / 32),
                 execution, [&](Index band, int) {
                   const Index first = (bands - 1 - band) * depth;
                   Lookahead none{};
                   const Index last = std::min(rest, first + depth);
                   kernel.panel_tiles(block.data() + depth * column_stride, depth,
                                      {first, last, 0, last}, corner + depth * stride_ + depth,
                                      stride_, none);
                 });
  }
}

void Cholesky::drop_first(const std::vector<double>& scale) {
  size_ = static_cast<Index>(scale.size());
  for (Index i = 0; i < size_; ++i) {
    const double* from = row(i + 1) + 1;
    std::transform(from, from + i + 1, lower_.data() + i * stride_,
                   [times = scale[i]](double x) { return x * times; });
    inverse_[i] = inverse_[i + 1] / scale[i];
  }
  inverse_.resize(size_);
}

bool Cholesky::skipped_any() const {
  return std::find(inverse_.begin(), inverse_.end(), 0.0) != inverse_.end();
}

std::vector<double> Cholesky::regress(Index j, Index count) const {
  std::vector<double> coef(row(j), row(j) + count);
  kernels().backward(lower_.data(), stride_, inverse_.data(), count, coef.data());
  return coef;
}

void Cholesky::solve(double* x) const {
  kernels().forward(lower_.data(), stride_, inverse_.data(), size_, x);
  kernels().backward(lower_.data(), stride_, inverse_.data(), size_, x);
}

double Cholesky::inverse_norm() const {
  return largest_eigenvalue(size_, [&](std::vector<double>& x) { solve(x.data()); });
}

double Cholesky::longest_inverse_row(Index count) const {
  double largest = 0;
  largest_eigenvalue(count, [&](std::vector<double>& x) {
    kernels().forward(lower_.data(), stride_, inverse_.data(), count, x.data());
    kernels().backward(lower_.data(), stride_, inverse_.data(), count, x.data());
    largest = 0;
    for (const double value : x) largest = std::max(largest, std::abs(value));
  });
  return largest;
}

}  // namespace gramian::detail
