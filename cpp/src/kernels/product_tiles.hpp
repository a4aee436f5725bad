// The tiles that cover a product of matrices.
#pragma once

#include "kernels/vec.hpp"

namespace gramian::detail {
inline namespace GRAMIAN_ISA {

/// The tile with one sum for each entry.
inline constexpr Index product_rows = many_registers ? 8 : 6;
inline constexpr Index product_vectors = many_registers ? 3 : 2;

/// Calls tile.run<rows, vectors>(i, j) for tiles that cover the product, a strip of b at a time.
template <Index Rows, Index Vectors, class Tile>
void for_tiles(const Product& job, const Tile& tile, Index j = 0) {
  for (; j + (Vectors - 1) * lanes < job.cols; j += Vectors * lanes) {
    Index i = 0;
    for (; i + Rows <= job.rows; i += Rows) tile.template run<Rows, Vectors>(i, j);
    if constexpr (Rows > 3) {
      for (; i + Rows / 2 <= job.rows; i += Rows / 2) tile.template run<Rows / 2, Vectors>(i, j);
    }
    for (; i < job.rows; ++i) tile.template run<1, Vectors>(i, j);
  }
  if constexpr (Vectors > 1) for_tiles<Rows, Vectors - 1>(job, tile, j);
}

/// Calls take(r, v, a, b) for terms [first, last) of the tile at (i, j).
template <Index Rows, Index Vectors, class Take>
GRAMIAN_INLINE void for_terms(const Product& job, Index i, Index j, Index first, Index last,
                              Take take) {
  const double* left = job.a.data + i * job.a.stride;
  const double* right = job.b.data + first * job.b.stride + j;
  for (Index k = first; k < last; ++k, right += job.b.stride) {
    Vec b[Vectors];
    GRAMIAN_UNROLL for (Index v = 0; v < Vectors; ++v) b[v] = load(right + v * lanes);
    GRAMIAN_UNROLL for (Index r = 0; r < Rows; ++r) {
      const Vec a(left[r * job.a.stride + k]);
      GRAMIAN_UNROLL for (Index v = 0; v < Vectors; ++v) take(r, v, a, b[v]);
    }
  }
}

}  // namespace GRAMIAN_ISA
}  // namespace gramian::detail
