// Plain products with vectors down the rows. No lane is wasted at any width, but each entry keeps
// a whole vector of partial sums, so these tiles suit narrow designs.
#include "kernels/vec.hpp"

namespace gramian::detail {
inline namespace GRAMIAN_ISA {
namespace {

constexpr Index side = many_registers ? 5 : 3;
/// Independent sums that keep two multipliers busy, at four cycles for each product.
constexpr Index busy_sums = 8;

/// Gram rows from `i` by columns from `j`. `sums` points at entry (i, j).
template <Index Rows, Index Cols, bool Diagonal>
GRAMIAN_INLINE void tile(const double* block, Index rows, Index i, Index j, double* sums,
                         Fetcher& fetcher) {
  // Too few sums would wait for their own additions, so alternate vectors of rows get their own.
  constexpr Index sets = (Diagonal ? Rows * (Rows + 1) / 2 : Rows * Cols) < busy_sums ? 2 : 1;
  constexpr Index step = sets * lanes > max_lanes ? sets * lanes : max_lanes;
  Vec sum[sets][Rows][Cols];
  const auto for_entries = [](auto action) {
    unrolled<Cols>([&](Index c) {
      unrolled<Rows>([&](Index r) {
        if (!Diagonal || c <= r) action(r, c);
      });
    });
  };
  const double* left = block + i * column_stride;
  const double* right = block + j * column_stride;
  const auto add_vector = [&](Index k, Index set) {
    Vec a[Rows];
    Vec b;
    unrolled<Rows>([&](Index r) { a[r] = in_register(load(left + r * column_stride + k)); });
    for_entries([&](Index r, Index c) {
      if (r == (Diagonal ? c : 0))
        b = Diagonal ? a[r] : in_register(load(right + c * column_stride + k));
      sum[set][r][c] = in_register(mul_add(a[r], b, sum[set][r][c]));
    });
  };
  unrolled<sets>(
      [&](Index set) { for_entries([&](Index r, Index c) { sum[set][r][c] = Vec(0.0); }); });
  Index k = 0;
  for (; k + step <= rows; k += step) {
    fetcher.step();
    unrolled<step / lanes>([&](Index v) { add_vector(k + v * lanes, v % sets); });
  }
  if (step > max_lanes && k < rows) add_vector(k, 0);
  for_entries([&](Index r, Index c) {
    double* at = sums + (r * i + triangle(r) + c) * lanes;
    store(at, load(at) + (sets > 1 ? sum[0][r][c] + sum[sets - 1][r][c] : sum[0][r][c]));
  });
}

/// `height` Gram rows from `i`, up to the diagonal.
template <Index Rows = side>
GRAMIAN_FLATTEN void band(const double* block, Index rows, Index i, Index height, double* sums,
                          Lookahead& ahead) {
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
    band(block, padded(rows), i, last - i, sums + (triangle(i) - triangle(first)) * lanes, ahead);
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
