// Products with vectors across the columns. Sums take one double an entry and loads are few, so
// these tiles suit wide designs.
//
// Some CPUs have two adders beside their two multipliers. There, Winograd's identity for two rows,
//
//   a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1,
//
// trades a multiplication for two additions, since its last two terms are summed once a column.
// Its error is relative to a.a + b.b, so each block's columns are first scaled to like lengths.
#include <cfloat>

#include "kernels/vec.hpp"

namespace gramian::detail {
inline namespace GRAMIAN_ISA {
namespace {

/// Panels across a tile. Winograd's needs registers for a second row and for its two factors.
template <bool Winograd>
constexpr Index tile_panels = lanes < 4 && (Winograd || !many_registers) ? 1
                              : Winograd                                 ? 2
                                                                         : 3;
/// Winograd's tile takes rows in steps: one or two pairs, then a row that is multiplied plainly.
/// One pair keeps all four units busy, but only a large tile has few enough loads for that.
constexpr Index step_rows = many_registers ? 3 : 5;
/// With fewer columns, balancing costs more than it saves. Four busy AVX-512 units slow the clock.
constexpr Index winograd_columns = lanes == 8 ? 80 : 52;
/// Columns that stay in the second-level cache while every Gram row passes over them.
constexpr Index cached_columns = 144;
/// A tile leaves no room to issue other instructions, so it fetches ahead only this often.
constexpr Index steps_per_fetch = 4;
constexpr Index line = cache_line / sizeof(double);

/// Where a balanced panel keeps, after its rows, each column's -sum(a0 a1) and what it was divided
/// by.
constexpr Index corrections = block_rows * panel_width;
constexpr Index units = corrections + panel_width;

/// The power of two at or below the length of each of a vector of columns; 0 for one of zeros.
GRAMIAN_INLINE Vec unit_of(const double* columns, Index rows) {
  constexpr Index chains = 4;
  Vec squares[chains];
  Vec largest[chains];  // Stands in for the length where the squares underflow.
  GRAMIAN_UNROLL for (Index c = 0; c < chains; ++c) squares[c] = largest[c] = Vec(0.0);
  for (Index k = 0; k < rows; k += chains) {
    GRAMIAN_UNROLL for (Index c = 0; c < chains; ++c) {
      const Vec x = load(columns + (k + c) * panel_width);
      squares[c] = mul_add(x, x, squares[c]);
      largest[c] = greater(largest[c], magnitude(x));
    }
  }
  const Vec top = greater(greater(largest[0], largest[1]), greater(largest[2], largest[3]));
  const Vec length = square_root((squares[0] + squares[1]) + (squares[2] + squares[3]));
  const Vec size = choose(length < top, top, length);
  return choose(size == Vec(0.0), size, greater(power_below(size), Vec(DBL_MIN)));
}

void balance(double* panels, Index rows, Index cols, Lookahead& ahead) {
  rows = padded(rows);
  Fetcher fetcher(ahead);
  for (Index j = 0; j < ((cols + panel_width - 1) & -panel_width); j += lanes) {
    double* columns = panels + j / panel_width * panel_stride + j % panel_width;
    const Vec unit = unit_of(columns, rows);
    const Vec scale = Vec(1.0) / greater(unit, Vec(DBL_MIN));
    const auto scaled = [&](Index k) {
      const Vec x = load(columns + k * panel_width) * scale;
      store(columns + k * panel_width, x);
      return x;
    };
    Vec products[2] = {Vec(0.0), Vec(0.0)};
    Index k = 0;
    for (; k + step_rows <= rows; k += step_rows) {
      if (k % 2 == 0) fetcher.step();
      products[0] = mul_add(scaled(k), scaled(k + 1), products[0]);
      if constexpr (step_rows == 5)
        products[1] = mul_add(scaled(k + 2), scaled(k + 3), products[1]);
      scaled(k + step_rows - 1);
    }
    for (; k < rows; ++k) scaled(k);
    store(columns + corrections, -(products[0] + products[1]));
    store(columns + units, unit);
  }
}

/// `Rows` Gram rows, from the panel `left`, by `Panels` panels from `right`.
template <bool Winograd, Index Rows, Index Panels>
GRAMIAN_INLINE void tile(const double* left, const double* right, Index rows, double* sums,
                         Index stride, Fetcher& fetcher, const double*& coming) {
  constexpr Index vectors = Panels * panel_vectors;
  const auto across = [&](Index k, Index v) {
    return in_register(
        load(right + v / panel_vectors * panel_stride + v % panel_vectors * lanes + k));
  };
  Vec sum[Rows][vectors];
  const auto add_row = [&](Index k) {
    Vec b[vectors];
    unrolled<vectors>([&](Index v) { b[v] = across(k, v); });
    unrolled<Rows>([&](Index r) {
      const Vec a(left[k + r]);
      unrolled<vectors>([&](Index v) { sum[r][v] = in_register(mul_add(a, b[v], sum[r][v])); });
    });
  };
  const auto add_pair = [&](Index k) {
    Vec b0[vectors];
    Vec b1[vectors];
    unrolled<vectors>([&](Index v) {
      b0[v] = across(k, v);
      b1[v] = across(k + panel_width, v);
    });
    unrolled<Rows>([&](Index r) {
      const Vec a0(left[k + r]);
      const Vec a1(left[k + panel_width + r]);
      unrolled<vectors>([&](Index v) { sum[r][v] = mul_add(a0 + b1[v], a1 + b0[v], sum[r][v]); });
    });
  };

  unrolled<Rows>([&](Index r) {
    unrolled<(Panels * panel_width + line - 1) / line>(
        [&](Index l) { prefetch(sums + r * stride + l * line); });
  });
  unrolled<vectors>([&](Index v) {
    const Vec start = Winograd ? across(corrections, v) : Vec(0.0);
    unrolled<Rows>(
        [&](Index r) { sum[r][v] = Winograd ? start + Vec(left[corrections + r]) : start; });
  });
  constexpr Index step = (Winograd ? step_rows : 2) * panel_width;
  Index k = 0;
  for (const Index last = rows * panel_width - step; k <= last;) {
    fetcher.leap(steps_per_fetch);
    unrolled<lanes == 8 ? 2 : 1>([&](Index) { prefetch(coming += line); });
    const Index end = lesser(last, k + (steps_per_fetch - 1) * step);
    for (; k <= end; k += step) {
      if constexpr (Winograd) {
        unrolled<step_rows / 2>([&](Index pair) { add_pair(k + 2 * pair * panel_width); });
      } else {
        add_row(k);
      }
      add_row(k + step - panel_width);
    }
  }
  for (; Winograd && k < rows * panel_width; k += panel_width) add_row(k);
  unrolled<Rows>([&](Index r) {
    const Vec unit(Winograd ? left[units + r] : 1.0);
    unrolled<vectors>([&](Index v) {
      double* at = sums + r * stride + v * lanes;
      store(at, Winograd ? mul_add(sum[r][v] * unit, across(units, v), load(at))
                         : load(at) + sum[r][v]);
    });
  });
}

/// Up to `height` Gram rows from `i`, which lie in one panel, by columns [from, to). `sums` is row
/// i.
template <bool Winograd, Index Rows = panel_width>
GRAMIAN_FLATTEN void band(const double* panels, Index rows, Index i, Index height, Index from,
                          Index to, double* sums, Index stride, Lookahead& ahead) {
  if constexpr (Rows > 1) {
    if (height < Rows) {
      return band<Winograd, Rows - 1>(panels, rows, i, height, from, to, sums, stride, ahead);
    }
  }
  constexpr Index most = tile_panels<Winograd>;
  Fetcher fetcher(ahead);
  const double* left = panels + i / panel_width * panel_stride + i % panel_width;
  const double* coming = left + panel_stride;  // The next band's panel.
  for (Index j = from; j < to; j += most * panel_width) {
    const double* right = panels + j * column_stride;
    double* at = sums + j;
    if (most > 2 && to - j > 2 * panel_width) {
      tile<Winograd, Rows, 3>(left, right, rows, at, stride, fetcher, coming);
    } else if (most > 1 && to - j > panel_width) {
      tile<Winograd, Rows, 2>(left, right, rows, at, stride, fetcher, coming);
    } else {
      tile<Winograd, Rows, 1>(left, right, rows, at, stride, fetcher, coming);
    }
  }
}

template <bool Winograd>
void panel_tiles(const double* panels, Index rows, Patch patch, double* sums, Index stride,
                 Lookahead& ahead) {
  for (Index from = patch.from; from < patch.to; from += cached_columns) {
    for (Index i = patch.first > from ? patch.first : from; i < patch.last;) {
      const Index next = (i + panel_width) & -panel_width;
      const Index to = lesser(lesser(from + cached_columns, patch.to), next);
      band<Winograd>(panels, padded(rows), i, lesser(next, patch.last) - i, from, to,
                     sums + (i - patch.top) * stride, stride, ahead);
      i = next;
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
  table.panel_tiles = panel_tiles<false>;
  table.balance = balance;
  table.winograd_columns = winograd_columns;
  table.winograd_tiles = panel_tiles<true>;
  table.drain = drain;
}

}  // namespace GRAMIAN_ISA
}  // namespace gramian::detail
