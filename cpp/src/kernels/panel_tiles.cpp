// Plain products with vectors across the columns. Sums take one double an entry and loads are
// few, so these tiles suit wide designs.
#include "kernels/vec.hpp"

namespace gramian::detail {
inline namespace GRAMIAN_ISA {
namespace {

constexpr Index tile_panels = many_registers || lanes == 4 ? 3 : 1;
/// Columns that stay in the second-level cache while every Gram row passes over them.
constexpr Index cached_columns = 120;

/// `Rows` Gram rows, from the panel `left`, by `Panels` panels from `right`.
template <Index Rows, Index Panels>
GRAMIAN_INLINE void tile(const double* left, const double* right, Index rows, double* sums,
                         Index stride, Fetcher& fetcher) {
  constexpr Index vectors = Panels * panel_vectors;
  Vec sum[Rows][vectors];
  GRAMIAN_UNROLL for (Index r = 0; r < Rows; ++r) {
    GRAMIAN_UNROLL for (Index v = 0; v < vectors; ++v) sum[r][v] = Vec(0.0);
  }
  // Rows are padded with zeros, so the loop may run on to a multiple of its unrolling.
  constexpr Index unrolled = 2 * panel_width;
  for (Index first = 0; first < rows * panel_width; first += unrolled) {
    fetcher.step();
    GRAMIAN_UNROLL for (Index step = 0; step < unrolled; step += panel_width) {
      const Index k = first + step;
      Vec b[vectors];
      GRAMIAN_UNROLL for (Index v = 0; v < vectors; ++v) {
        b[v] = load(right + v / panel_vectors * panel_stride + v % panel_vectors * lanes + k);
      }
      GRAMIAN_UNROLL for (Index r = 0; r < Rows; ++r) {
        const Vec a(left[k + r]);
        GRAMIAN_UNROLL for (Index v = 0; v < vectors; ++v) sum[r][v] = mul_add(a, b[v], sum[r][v]);
      }
    }
  }
  GRAMIAN_UNROLL for (Index r = 0; r < Rows; ++r) {
    GRAMIAN_UNROLL for (Index v = 0; v < vectors; ++v) {
      double* at = sums + r * stride + v * lanes;
      store(at, load(at) + sum[r][v]);
    }
  }
}

/// Up to `height` Gram rows of the panel at column `i`, by columns [from, to).
template <Index Rows = panel_width>
void band(const double* panels, Index rows, Index i, Index height, Index from, Index to,
          double* sums, Index stride, Lookahead& ahead) {
  if constexpr (Rows > 1) {
    if (height < Rows) {
      return band<Rows - 1>(panels, rows, i, height, from, to, sums, stride, ahead);
    }
  }
  Fetcher fetcher(ahead);
  const double* left = panels + i * column_stride;
  for (Index j = from; j < to; j += tile_panels * panel_width) {
    const double* right = panels + j * column_stride;
    double* at = sums + i * stride + j;
    if (to - j > (tile_panels - 1) * panel_width) {
      tile<Rows, tile_panels>(left, right, rows, at, stride, fetcher);
    } else if (to - j > panel_width) {
      tile<Rows, 2>(left, right, rows, at, stride, fetcher);
    } else {
      tile<Rows, 1>(left, right, rows, at, stride, fetcher);
    }
  }
}

void panel_tiles(const double* panels, Index rows, Patch patch, double* sums, Index stride,
                 Lookahead& ahead) {
  for (Index from = patch.from; from < patch.to; from += cached_columns) {
    for (Index i = patch.first > from ? patch.first : from; i < patch.last; i += panel_width) {
      const Index to = lesser(lesser(from + cached_columns, patch.to), i + panel_width);
      band(panels, rows, i, patch.last - i, from, to, sums, stride, ahead);
    }
  }
}

void drain(double* sums, Index count, Span to) {
  Index k = 0;
  for (; k + lanes <= count; k += lanes) {
    store(to, k, load(to, k) + load(sums + k));
    store(sums + k, Vec(0.0));
  }
  for (; k < count; ++k) {
    put(to, k, get(to, k) + sums[k]);
    sums[k] = 0;
  }
}

}  // namespace

void define_panel_tiles(Kernels& table) {
  table.panel_tiles = panel_tiles;
  table.drain = drain;
}

}  // namespace GRAMIAN_ISA
}  // namespace gramian::detail
