#include "linalg/matrix.hpp"

#include <Eigen/Core>
#include <cmath>
#include <vector>

namespace gramian::detail {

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
      lengths_(1, size) {
  for (Index j = 0; j < size; ++j) lengths_[0][j] = std::sqrt(std::abs(high_[j][j]));
}

void SquareGram::multiply(const Matrix& vectors, const Matrix& high, const Matrix& low) const {
  std::vector<double> bounds(high.rows());
  for (Index k = 0; k < high.rows(); ++k) bounds[k] = bound(vectors[k]);
  add_product(vectors, low_, low);
  const Product job{vectors.cells(), high_.cells(), high.cells(),
                    high.rows(),     high_.rows(),  high_.cols()};
  kernels().compensated_product(job, bounds.data(), lengths_[0], low[0]);
}

double SquareGram::bound(const double* vector) const {
  using Values = Eigen::Map<const Eigen::ArrayXd>;
  return (Values(vector, high_.cols()).abs() * Values(lengths_[0], high_.cols())).sum();
}

}  // namespace gramian::detail
