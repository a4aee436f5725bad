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

/// Panels across a tile of this many Gram rows. Winograd's needs registers for a second row and for
/// its two factors. A low tile is wider, or its few sums would wait for their own additions.
template <bool Winograd, Index Rows>
constexpr Index tile_panels = lanes < 4 && (Winograd || !many_registers) ? 1
                              : Winograd && 2 * Rows > panel_width       ? 2
                                                                         : 3;
/// Winograd's tile takes rows in steps: one or two pairs, then a row that is multiplied plainly.
/// One pair keeps all four units busy, but only a large tile has few enough loads for that.
constexpr Index step_rows = many_registers ? 3 : 5;
/// With fewer columns, balancing costs more than it saves.
constexpr Index winograd_columns = lanes == 8 ? 48 : 45;
/// Columns that stay in the second-level cache while every Gram row passes over them.
constexpr Index cached_columns = 144;
/// A tile leaves no room to issue other instructions, so it fetches ahead only this often.
constexpr Index steps_per_fetch = 4;
constexpr Index line = cache_line / sizeof(double);

/// Where a balanced panel keeps, after its rows, each column's -sum(a0 a1) and what it was divided
/// by.
constexpr Index corrections = block_rows * panel_width;
constexpr Index units = corrections + panel_width;

/// A column needs no scaling while its length is between these. Wider bounds would add to the
/// error.
constexpr double least_length = 0.8;
constexpr double most_length = 2.5;
/// Factors stay within this of 1, so that no column whose own squares are in range overflows.
constexpr double most_factor = 0x1p40;

/// Notes the corrections of a vector of columns, after multiplying them by `scale` if `Scaling`.
/// Returns their lengths.
template <bool Scaling>
GRAMIAN_INLINE Vec measure(double* columns, Index rows, Vec scale) {
  constexpr Index chains = 2 * step_rows;
  Vec squares[chains];
  Vec products[chains];
  Vec largest[step_rows];  // Stands in for the length where the squares underflow.
  unrolled<chains>([&](Index c) { squares[c] = products[c] = largest[c / 2] = Vec(0.0); });
  const auto take = [&](Index k, Index c) {
    Vec x = load(columns + k * panel_width);
    if constexpr (Scaling) store(columns + k * panel_width, x = x * scale);
    squares[c] = mul_add(x, x, squares[c]);
    largest[c % step_rows] = greater(largest[c % step_rows], magnitude(x));
    return x;
  };
  const auto take_step = [&](Index k, Index set) {
    unrolled<step_rows / 2>([&](Index pair) {
      const Index c = set * step_rows + 2 * pair;
      const Vec first = take(k + 2 * pair, c);
      products[c] = mul_add(first, take(k + 2 * pair + 1, c + 1), products[c]);
    });
    take(k + step_rows - 1, set * step_rows + step_rows - 1);
  };
  Index k = 0;
  for (; k + 2 * step_rows <= rows; k += 2 * step_rows) {
    take_step(k, 0);
    take_step(k + step_rows, many_registers ? 1 : 0);
  }
  for (; k + step_rows <= rows; k += step_rows) take_step(k, 0);
  for (; k < rows; ++k) take(k, 0);
  unrolled<chains - 1>([&](Index c) {
    squares[0] = squares[0] + squares[c + 1];
    products[0] = products[0] + products[c + 1];
    largest[0] = greater(largest[0], largest[c / 2]);
  });
  store(columns + corrections, -products[0]);
  const Vec length = square_root(squares[0]);
  return choose(length < largest[0], largest[0], length);
}

GRAMIAN_FLATTEN void balance(double* panels, Index rows, Index cols, double* factors) {
  const Vec zero(0.0);
  const Vec one(1.0);
  // The last columns go first, so that the first are in the cache for the tiles.
  for (Index j = ((cols + panel_width - 1) & -panel_width) - lanes; j >= 0; j -= lanes) {
    double* columns = panels + j / panel_width * panel_stride + j % panel_width;
    const Vec length = measure<false>(columns, padded(rows), one);
    const Truth fine =
        (length == zero) | ((Vec(least_length) < length) & (length < Vec(most_length)));
    Vec unit = factors ? one / load(factors + j) : one;
    if (least_lane(only_if(fine, one)) == 0) {
      const Vec power = choose(fine, one, greater(power_below(length), Vec(DBL_MIN)));
      measure<true>(columns, padded(rows), one / power);
      unit = unit * power;
      if (factors)
        store(factors + j, greater(lesser(one / unit, Vec(most_factor)), Vec(1 / most_factor)));
    }
    // A column of zeros gets exact zeros, whatever the rounding of the others' corrections.
    store(columns + units, choose(length == zero, zero, unit));
  }
}

/// `Rows` Gram rows, from the panel `left`, by `Panels` panels from `right`.
template <bool Winograd, Index Rows, Index Panels>
GRAMIAN_INLINE void tile(const double* left, const double* right, Index rows, double* sums,
                         Index stride, Fetcher& fetcher) {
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
  constexpr Index most = tile_panels<Winograd, Rows>;
  Fetcher fetcher(ahead);
  const double* left = panels + i / panel_width * panel_stride + i % panel_width;
  for (Index j = from; j < to; j += most * panel_width) {
    const double* right = panels + j * column_stride;
    double* at = sums + j;
    if (most > 2 && to - j > 2 * panel_width) {
      tile<Winograd, Rows, 3>(left, right, rows, at, stride, fetcher);
    } else if (most > 1 && to - j > panel_width) {
      tile<Winograd, Rows, 2>(left, right, rows, at, stride, fetcher);
    } else {
      tile<Winograd, Rows, 1>(left, right, rows, at, stride, fetcher);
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
