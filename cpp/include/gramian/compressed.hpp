// Sparse matrices that are stored by columns, and Eigen's of either order.
#pragma once

#include <stdexcept>

#include "gramian/columns.hpp"

namespace gramian {

/// A matrix in compressed sparse columns. Column j holds `values[k]` in row `indices[k]` for k from
/// `offsets[j]` up to `offsets[j + 1]`. Those two are contiguous, and both int32 or both int64.
///
/// It borrows the arrays, which must not change while it is in use. Repeated indices add up. If the
/// columns are sorted, a fit reads them in place; if not, or if it picks out rows, it makes a copy.
Sparse sparse_columns(const View& offsets, const View& indices, const View& values, Index rows);

/// The same matrix with its arrays by rows: a copy, unless it has them so already.
Sparse by_rows(const Sparse& matrix);

/// An Eigen::SparseMatrix or a map of one. It borrows the arrays.
template <class M, class = decltype(std::declval<const M&>().outerIndexPtr())>
Sparse sparse(const M& matrix) {
  if (!matrix.isCompressed()) {
    throw std::invalid_argument("the sparse matrix has gaps; call makeCompressed() on it first");
  }
  const Index entries = matrix.outerIndexPtr()[matrix.outerSize()];
  const View offsets = view(matrix.outerIndexPtr(), matrix.outerSize() + 1);
  const View indices = view(matrix.innerIndexPtr(), entries);
  const View values = view(matrix.valuePtr(), entries);
  return M::IsRowMajor ? Sparse{offsets, indices, values, matrix.cols()}
                       : sparse_columns(offsets, indices, values, matrix.rows());
}

/// A temporary would be gone before its arrays are read.
template <class M>
Sparse sparse(const M&&) = delete;

}  // namespace gramian
