// Dense matrices in double, by rows, and their products.
#pragma once

#include <algorithm>
#include <type_traits>
#include <vector>

#include "buffer.hpp"
#include "kernels/kernels.hpp"
#include "parallel.hpp"

namespace gramian::detail {

class Cholesky;

/// It starts as zeros. Rows are padded with zeros to an odd number of cache lines.
class Matrix {
 public:
  Matrix() = default;
  Matrix(Index rows, Index cols)
      : rows_(rows),
        cols_(cols),
        stride_(round_up(cols, max_lanes) | max_lanes),
        cells_(rows * stride_) {
    clear();
  }

  void clear() const { std::fill_n(cells_.data(), rows_ * stride_, 0.0); }

  [[nodiscard]] Index rows() const { return rows_; }
  [[nodiscard]] Index cols() const { return cols_; }
  [[nodiscard]] double* operator[](Index i) const { return cells_.data() + i * stride_; }
  /// From row i and column j on.
  [[nodiscard]] Strided cells(Index i = 0, Index j = 0) const { return {(*this)[i] + j, stride_}; }

 private:
  Index rows_ = 0;
  Index cols_ = 0;
  Index stride_ = 0;
  Buffer cells_;
};

/// out += a b
inline void add_product(const Matrix& a, const Matrix& b, const Matrix& out) {
  kernels().product({a.cells(), b.cells(), out.cells(), out.rows(), b.rows(), b.cols()});
}

/// A packed Gram matrix in double-double as squares, to multiply many vectors at once.
class SquareGram {
 public:
  SquareGram(ConstSpan triangle, Index size);

  /// high + low = vectors G, in double-double. Both must be zeros, with a row for each vector that
  /// is wanted.
  void multiply(const Matrix& vectors, const Matrix& high, const Matrix& low) const;

 private:
  Matrix high_;
  Matrix low_;
  std::vector<double> lengths_;
  /// For each run of rows, the length of each column's entries over their rows' `lengths_`.
  Matrix bounds_;
};

/// The leading rows of a packed triangle, as a square.
Matrix square_of(const double* triangle, Index size);

Matrix transposed(Strided cells, Index rows, Index cols);
inline Matrix transposed(const Matrix& a) { return transposed(a.cells(), a.rows(), a.cols()); }

/// V = inv(L) S, so that V'V is the inverse of A, given the factor L of S A S with nothing skipped.
/// S has `scale` on its diagonal.
Matrix inverse_root(const Cholesky& factor, const std::vector<double>& scale,
                    const Execution& execution);

/// V'V, for such a V.
Matrix inverse_from_root(const Matrix& root, const Execution& execution);

/// The inverse of A, given any factor of S A S, where S has scale(j) on its diagonal.
template <class Factor, class Scale>
Matrix inverse_of(const Factor& factor, Index size, Scale scale, const Execution& execution) {
  std::vector<double> scales(size);
  for (Index j = 0; j < size; ++j) scales[j] = scale(j);
  if constexpr (std::is_same_v<Factor, Cholesky>) {
    return inverse_from_root(inverse_root(factor, scales, execution), execution);
  } else {
    Matrix inverse(size, size);
    for (Index i = 0; i < size; ++i) {
      inverse[i][i] = scales[i];
      factor.solve(inverse[i]);
      for (Index j = 0; j < size; ++j) inverse[i][j] *= scales[j];
    }
    return inverse;
  }
}

/// The part of a packed symmetric matrix G that is off its diagonal.
class OffDiagonal {
 public:
  OffDiagonal(const double* triangle, Index size);

  /// Its share of v'G v, for each row v of `vectors`.
  [[nodiscard]] std::vector<double> forms(const Matrix& vectors) const;

 private:
  Matrix below_;
};

}  // namespace gramian::detail
