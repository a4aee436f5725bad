#include "linalg/matrix.hpp"

#include <Eigen/Core>
#include <cmath>
#include <vector>

#include "kernels/products.hpp"
#include "linalg/cholesky.hpp"

namespace gramian::detail {

namespace {

/// Terms of a compensated product that share one bound. More would add to the rounding.
constexpr Index run = 32;
/// Of the blocks of an inverse: whole tiles.
constexpr Index side = 24;

using Values = Eigen::Map<Eigen::ArrayXd>;

}  // namespace

Matrix square_of(const double* triangle, Index size) {
  Matrix square(size, size);
  for (Index i = 0; i < size; ++i) {
    for (Index j = 0; j <= i; ++j) square[i][j] = square[j][i] = *triangle++;
  }
  return square;
}

Matrix transposed(Strided cells, Index rows, Index cols) {
  Matrix result(cols, rows);
  for (Index first = 0; first < rows; first += max_lanes) {
    for (Index j = 0; j < cols; ++j) {
      for (Index i = first; i < std::min(rows, first + max_lanes); ++i)
        result[j][i] = cells.data[i * cells.stride + j];
    }
  }
  return result;
}

// By blocks: V(i, j) = -inv(L(i, i)) sum L(i, k) V(k, j), over j <= k < i.
Matrix inverse_root(const Cholesky& factor, const std::vector<double>& scale,
                    const Execution& execution) {
  const Kernels& kernel = kernels();
  const auto size = static_cast<Index>(scale.size());
  const Matrix corners(size, side);
  for (Index i = 0; i < size; ++i) {
    const Index first = i / side * side;
    Values row(corners[i], side);
    row[i - first] = -1;
    for (Index k = first; k < i; ++k) row -= factor.row(i)[k] * Values(corners[k], side);
    row *= 1 / factor.row(i)[i];
  }
  Matrix root(size, size);
  const Index strips = round_up(size, side) / side;
  const double cycles = std::pow(static_cast<double>(size), 3) / 64;
  parallel_for(strips, threads_for(execution, strips, cycles), execution, [&](Index strip, int) {
    const Index j = strip * side;
    const Index width = std::min(side, size - j);
    const Matrix own(size - j, width);
    for (Index i = 0; i < width; ++i) {
      Values(own[i], width) =
          -Values(corners[j + i], width) * Eigen::Map<const Eigen::ArrayXd>(&scale[j], width);
    }
    const Matrix sums(side, width);
    for (Index i = j + side; i < size; i += side) {
      const Index height = std::min(side, size - i);
      const Strided lower{const_cast<double*>(factor.row(i)) + j,  // NOLINT(*-const-cast)
                          factor.row(1) - factor.row(0)};
      sums.clear();
      kernel.product({lower, own.cells(), sums.cells(), height, i - j, width});
      kernel.product(
          {corners.cells(i, 0), sums.cells(), own.cells(i - j, 0), height, height, width});
    }
    for (Index i = j; i < size; ++i) std::copy_n(own[i - j], width, root[i] + j);
  });
  return root;
}

Matrix inverse_from_root(const Matrix& root, const Execution& execution) {
  const Index size = root.rows();
  Matrix inverse(size, size);
  const Index strips = round_up(size, side) / side;
  const double cycles = std::pow(static_cast<double>(size), 3) / 64;
  parallel_for(strips, threads_for(execution, strips, cycles), execution, [&](Index strip, int) {
    const Index first = (strips - 1 - strip) * side;
    const Index last = std::min(size, first + side);
    const Matrix left = transposed(root.cells(first, first), size - first, last - first);
    kernels().product({left.cells(), root.cells(first, 0), inverse.cells(first, 0), last - first,
                       size - first, last});
    for (Index j = 0; j < first; ++j) {
      for (Index i = first; i < last; ++i) inverse[j][i] = inverse[i][j];
    }
  });
  return inverse;
}

OffDiagonal::OffDiagonal(const double* triangle, Index size) : below_(size, size) {
  for (Index i = 0; i < size; triangle += ++i) std::copy_n(triangle, i, below_[i]);
}

std::vector<double> OffDiagonal::forms(const Matrix& vectors) const {
  const Index size = below_.rows();
  const Matrix products(vectors.rows(), size);
  for (Index j = 0; j < size; j += side) {
    kernels().product({vectors.cells(0, j), below_.cells(j, j), products.cells(0, j),
                       vectors.rows(), size - j, std::min(side, size - j)});
  }
  std::vector<double> forms(vectors.rows());
  for (Index k = 0; k < vectors.rows(); ++k)
    forms[k] = 2 * (Values(vectors[k], size) * Values(products[k], size)).sum();
  return forms;
}

SquareGram::SquareGram(ConstSpan triangle, Index size)
    : high_(square_of(triangle.high, size)),
      low_(square_of(triangle.low, size)),
      lengths_(size),
      bounds_(round_up(size, run) / run, size) {
  for (Index i = 0; i < size; ++i) {
    lengths_[i] = std::sqrt(std::abs(high_[i][i]));
    if (lengths_[i] > 0)
      Values(bounds_[i / run], size) += (Values(high_[i], size) * (1 / lengths_[i])).square();
  }
  for (Index k = 0; k < bounds_.rows(); ++k)
    Values(bounds_[k], size) = Values(bounds_[k], size).sqrt();
}

void SquareGram::multiply(const Matrix& vectors, const Matrix& high, const Matrix& low) const {
  add_product(vectors, low_, high);
  const Index size = high_.rows();
  std::vector<double> bounds(high.rows());
  Lookahead none{};
  for (Index first = 0; first < size; first += run) {
    const Index depth = std::min(run, size - first);
    const Eigen::Map<const Eigen::ArrayXd> lengths(&lengths_[first], depth);
    for (Index k = 0; k < high.rows(); ++k)
      bounds[k] = (Values(vectors[k] + first, depth) * lengths).matrix().norm();
    product_kernels().compensated_product({{vectors[0] + first, vectors.cells().stride},
                                           {high_[first], high_.cells().stride},
                                           high.cells(),
                                           high.rows(),
                                           depth,
                                           size},
                                          bounds.data(), bounds_[first / run], low[0], none);
  }
}

}  // namespace gramian::detail
