// Plain products with vectors down the rows. No lane is wasted at any width, but each entry keeps
// a whole vector of partial sums, so these tiles suit narrow designs.
#include "kernels/vec.hpp"

namespace gramian::detail {
inline namespace GRAMIAN_ISA {
namespace {

constexpr Index side = many_registers ? 5 : 3;

/// Gram rows from `i` by columns from `j`. `sums` points at entry (i, j).
template <Index Rows, Index Cols, bool Diagonal>
GRAMIAN_INLINE void tile(const double* block, Index rows, Index i, Index j, double* sums,
                         Fetcher& fetcher) {
  Vec sum[Rows][Cols];
  GRAMIAN_UNROLL for (Index r = 0; r < Rows; ++r) {
    GRAMIAN_UNROLL for (Index c = 0; c < Cols; ++c) sum[r][c] = Vec(0.0);
  }
  const double* left = block + i * column_stride;
  const double* right = block + j * column_stride;
  for (Index k = 0; k < rows; k += lanes) {
    fetcher.step();
    Vec a[Rows];
    GRAMIAN_UNROLL for (Index r = 0; r < Rows; ++r) a[r] = load(left + r * column_stride + k);
    GRAMIAN_UNROLL for (Index c = 0; c < Cols; ++c) {
      const Vec b = Diagonal ? a[c % Rows] : load(right + c * column_stride + k);
      GRAMIAN_UNROLL for (Index r = Diagonal ? c : 0; r < Rows; ++r) {
        sum[r][c] = mul_add(a[r], b, sum[r][c]);
      }
    }
  }
  GRAMIAN_UNROLL for (Index r = 0; r < Rows; ++r) {
    GRAMIAN_UNROLL for (Index c = 0; c < (Diagonal ? r + 1 : Cols); ++c) {
      store(sums + c * lanes, load(sums + c * lanes) + sum[r][c]);
    }
    sums += (i + r + 1) * lanes;
  }
}

/// `height` Gram rows from `i`, up to the diagonal.
template <Index Rows = side>
void band(const double* block, Index rows, Index i, Index height, double* sums, Lookahead& ahead) {
  if constexpr (Rows > 1) {
    if (height < Rows) return band<Rows - 1>(block, rows, i, height, sums, ahead);
  }
  Fetcher fetcher(ahead);
  Index j = 0;
  for (; j + side <= i; j += side) {
    tile<Rows, side, false>(block, rows, i, j, sums + j * lanes, fetcher);
  }
  for (; j < i; ++j) tile<Rows, 1, false>(block, rows, i, j, sums + j * lanes, fetcher);
  tile<Rows, Rows, true>(block, rows, i, i, sums + i * lanes, fetcher);
}

void dot_tiles(const double* block, Index rows, Index first, Index last, double* sums,
               Lookahead& ahead) {
  for (Index i = first; i < last; i += side) {
    band(block, rows, i, last - i, sums + (triangle(i) - triangle(first)) * lanes, ahead);
  }
}

void drain_lanes(double* sums, Index count, Span to) {
  for (Index k = 0; k < count; ++k) {
    put(to, k, get(to, k) + total(load(sums + k * lanes)));
    store(sums + k * lanes, Vec(0.0));
  }
}

}  // namespace

void define_dot_tiles(Kernels& table) {
  table.dot_tiles = dot_tiles;
  table.drain_lanes = drain_lanes;
}

}  // namespace GRAMIAN_ISA
}  // namespace gramian::detail
