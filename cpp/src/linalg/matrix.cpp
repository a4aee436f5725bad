#include "linalg/matrix.hpp"

#include <Eigen/Core>
#include <cmath>
#include <vector>

#include "kernels/products.hpp"

namespace gramian::detail {

inline namespace baseline {
extern const ProductKernels product_table;
}
inline namespace avx2 {
extern const ProductKernels product_table;
}
inline namespace avx512 {
extern const ProductKernels product_table;
}

namespace {

/// Terms of a compensated product that share one bound. More would add to the rounding.
constexpr Index run = 32;

using Values = Eigen::Map<Eigen::ArrayXd>;

}  // namespace

const ProductKernels& product_kernels() {
#ifdef GRAMIAN_X86_64
  if (kernels().lanes > 2) return kernels().lanes > 4 ? avx512::product_table : avx2::product_table;
#endif
  return baseline::product_table;
}

Matrix square_of(const double* triangle, Index size) {
  Matrix square(size, size);
  for (Index i = 0; i < size; ++i) {
    for (Index j = 0; j <= i; ++j) square[i][j] = square[j][i] = *triangle++;
  }
  return square;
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
