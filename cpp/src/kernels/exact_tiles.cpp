// Compensated products: a block's Gram matrix to about 30 digits, shifts and weights included.
#include <cfloat>
#include <cmath>

#include "kernels/transpose.hpp"

namespace gramian::detail {
inline namespace GRAMIAN_ISA {
namespace {

/// A tile's columns. Each of its entries takes two registers.
constexpr Index side = many_registers ? 3 : 2;
/// A column is left unshifted while its mean holds at most this share of its squares. That costs
/// up to three bits, and spares the slower tiles that an inexact subtraction needs.
constexpr double tolerated_mean = 0.875;

/// Which operands have low parts.
enum class Lows : std::uint8_t { none, left, both };

/// Left columns from `i` by right columns from `j`. Calls emit(i, j, entry) for each.
template <Index Rows, Index Cols, bool Diagonal, Lows Parts, class Emit>
GRAMIAN_INLINE void tile(const ExactBlock& block, Index i, Index j, Fetcher& fetcher, Emit emit) {
  const Span weighted = block.weights ? block.left : block.right;
  const Span left{weighted.high + i * column_stride, weighted.low + i * column_stride};
  const Span right{block.right.high + j * column_stride, block.right.low + j * column_stride};
  // By Cauchy-Schwarz no partial sum exceeds the product of the norms.
  const auto start = [&](Index r, Index c) {
    return Vec(headroom * block.norm[i + r] * block.norm[j + c]);
  };
  const auto for_entries = [](auto action) {
    unrolled<Rows>([&](Index r) {
      unrolled<Cols>([&](Index c) {
        if (!Diagonal || c <= r) action(r, c);
      });
    });
  };
  Vec sum[Rows][Cols];
  Vec error[Rows][Cols];
  for_entries([&](Index r, Index c) {
    sum[r][c] = start(r, c);
    error[r][c] = Vec(0.0);
  });
  const auto add_vector = [&](Index k) {
    Vec a;
    Vec b[Cols];
    unrolled<Cols>([&](Index c) { b[c] = in_register(load(right.high + c * column_stride + k)); });
    for_entries([&](Index r, Index c) {
      if (c == 0) a = in_register(load(left.high + r * column_stride + k));
      Vec lost = add_rounded(a, b[c], sum[r][c]);
      if constexpr (Parts != Lows::none)
        lost = mul_add(load(left.low + r * column_stride + k), b[c], lost);
      if constexpr (Parts == Lows::both)
        lost = mul_add(a, load(right.low + c * column_stride + k), lost);
      error[r][c] = in_register(error[r][c] + lost);
    });
  };
  // With two vectors a turn, each sum ends in the register in which it began.
  Index k = 0;
  for (; k + lanes < block.rows; k += 2 * lanes) {
    fetcher.step();
    add_vector(k);
    add_vector(k + lanes);
  }
  if (k < block.rows) add_vector(k);
  // The lanes share one start, so their high parts lie on one grid and add up exactly.
  const auto place = [](Index r, Index c) { return 2 * ((Diagonal ? triangle(r) : r * Cols) + c); };
  constexpr Index groups = ((Diagonal ? Rows + 1 : 2 * Cols) * Rows + lanes - 1) / lanes;
  double found[groups * lanes];
  unrolled<groups>([&](Index g) {
    Vec parts[lanes];
    unrolled<lanes>([&](Index l) { parts[l] = Vec(0.0); });
    for_entries([&](Index r, Index c) {
      if (place(r, c) / lanes != g) return;
      parts[place(r, c) % lanes] = sum[r][c] - start(r, c);
      parts[place(r, c) % lanes + 1] = error[r][c];
    });
    store(found + g * lanes, totals(parts));
  });
  for_entries([&](Index r, Index c) {
    emit(i + r, j + c, exact_sum(found[place(r, c)], found[place(r, c) + 1]));
  });
}

/// Gram rows [first, last) by `Cols` columns from `j`, all below the diagonal or in column 0.
template <Index Cols, Lows Parts, class Emit>
GRAMIAN_FLATTEN void strip(const ExactBlock& block, Index first, Index last, Index j,
                           Lookahead& ahead, Emit emit) {
  constexpr Index height = Parts == Lows::none ? side : 3;
  Fetcher fetcher(ahead);
  Index i = first;
  for (; i + height <= last; i += height)
    tile<height, Cols, false, Parts>(block, i, j, fetcher, emit);
  if (height > 2 && last - i == 2) tile<2, Cols, false, Parts>(block, i, j, fetcher, emit);
  if (last - i == 1) tile<1, Cols, false, Parts>(block, i, j, fetcher, emit);
}

template <Index Side, Lows Parts, class Emit>
GRAMIAN_FLATTEN void diagonal(const ExactBlock& block, Index j, Lookahead& ahead, Emit emit) {
  Fetcher fetcher(ahead);
  tile<Side, Side, true, Parts>(block, j, j, fetcher, emit);
}

template <Lows Parts>
void fill(const ExactBlock& block, Index first, Index last, Span out, Lookahead& ahead) {
  const auto emit = [out, base = triangle(first)](Index i, Index j, DD entry) {
    put(out, triangle(i) - base + j, entry);
  };
  for (Index i = first; i < last; ++i) emit(i, 0, get(block.sums, i));
  Index j = 1;
  for (; j + side <= first; j += side) strip<side, Parts>(block, first, last, j, ahead, emit);
  for (; j < first; ++j) strip<1, Parts>(block, first, last, j, ahead, emit);
  for (; j + side <= last; j += side) {
    strip<side, Parts>(block, j + side, last, j, ahead, emit);
    diagonal<side, Parts>(block, j, ahead, emit);
  }
  if (last - j == 2) diagonal<2, Parts>(block, j, ahead, emit);
  if (last - j == 1) diagonal<1, Parts>(block, j, ahead, emit);
}

template <Lows Parts>
struct Choice {
  static constexpr Lows value = Parts;
};

template <class Action>
void with_lows(const ExactBlock& block, Action action) {
  if (block.rounded) return action(Choice<Lows::both>{});
  if (block.weights) return action(Choice<Lows::left>{});
  action(Choice<Lows::none>{});
}

void exact_tiles(const ExactBlock& block, Index first, Index last, Span out, Lookahead& ahead) {
  with_lows(block, [&](auto lows) { fill<decltype(lows)::value>(block, first, last, out, ahead); });
}

struct Moments {
  double sum;
  double squares;
};

Moments moments(const double* column, const double* weights, Index rows, Fetcher& fetcher) {
  Vec sum[2] = {Vec(0.0), Vec(0.0)};
  Vec squares[2] = {Vec(0.0), Vec(0.0)};
  const auto take = [&](Index i, Index chain) {
    const Vec x = load(column + i);
    const Vec weighted = weights ? x * load(weights + i) : x;
    sum[chain] = sum[chain] + weighted;
    squares[chain] = mul_add(weighted, x, squares[chain]);
  };
  Index i = 0;
  for (; i + lanes < rows; i += 2 * lanes) {
    if (i % (4 * lanes) == 0) fetcher.step();
    take(i, 0);
    take(i + lanes, 1);
  }
  if (i < rows) take(i, 0);
  return {total(sum[0] + sum[1]), total(squares[0] + squares[1])};
}

/// Subtracts `shift` from the kept rows of column j, and tells whether that rounded any.
bool subtract(const ExactBlock& block, Index j, double shift) {
  const double* kept = block.right.high;
  Vec lost(0.0);
  for (Index i = 0; i < block.rows; i += lanes) {
    const Index at = j * column_stride + i;
    const Twofold<Vec> x = exact_sum(load(block.right.high + at), load(kept + i) * Vec(-shift));
    store(block.right, at, x);
    lost = lost + magnitude(x.low);
  }
  return total(lost) != 0;
}

bool all_zero(const double* column, Index rows) {
  Vec size(0.0);
  for (Index i = 0; i < rows; i += lanes) size = size + magnitude(load(column + i));
  return total(size) == 0;
}

void prepare_exact(ExactBlock& block, Lookahead& ahead) {
  block.rounded = false;
  {
    Fetcher fetcher(ahead);
    double weight = 0;
    for (Index j = 0; j < block.cols; ++j) {
      const double* column = block.right.high + j * column_stride;
      Moments raw = moments(column, block.weights, block.rows, fetcher);
      if (j == 0) weight = raw.sum;
      const double mean = j > 0 && weight > 0 ? raw.sum / weight : 0;
      block.shift[j] = mean * raw.sum > tolerated_mean * raw.squares ? mean : 0;
      if (block.shift[j] != 0) {
        block.rounded |= subtract(block, j, block.shift[j]);
        raw = moments(column, block.weights, block.rows, fetcher);
      }
      block.norm[j] = std::sqrt(raw.squares);
    }
  }
  for (Index j = 0; j < block.cols && (block.rounded || block.weights); ++j) {
    const bool has_low = block.rounded && block.shift[j] != 0;
    for (Index i = 0; i < block.rows; i += lanes) {
      const Index at = j * column_stride + i;
      const Vec low = has_low ? load(block.right.low + at) : Vec(0.0);
      if (block.rounded) store(block.right.low + at, low);
      if (block.weights) {
        const Twofold<Vec> x{load(block.right.high + at), low};
        store(block.left, at, x * load(block.weights + i));
      }
    }
  }
  with_lows(block, [&](auto lows) {
    strip<1, decltype(lows)::value>(block, 0, block.cols, 0, ahead,
                                    [&](Index i, Index, DD sum) { put(block.sums, i, sum); });
  });
  // A column whose squares underflow must not pass for zeros, even where its values cancel.
  for (Index j = 1; j < block.cols; ++j) {
    if (block.norm[j] == 0 && block.sums.high[j] == 0 &&
        !all_zero((block.weights ? block.left : block.right).high + j * column_stride,
                  block.rows)) {
      block.sums.high[j] = DBL_MIN / DBL_EPSILON;
    }
  }
}

}  // namespace

void define_exact_tiles(Kernels& table) {
  table.prepare_exact = prepare_exact;
  table.exact_tiles = exact_tiles;
}

}  // namespace GRAMIAN_ISA
}  // namespace gramian::detail
