// The inner loops of Cholesky's factorisation, and of solving with its triangle.
#include <cmath>

#include "kernels/vec.hpp"

namespace gramian::detail {
inline namespace GRAMIAN_ISA {
namespace {

/// Finishes rows [k, k + panel_width) of a panel. `pivots` is the panel of the columns from k.
template <bool Diagonal>
GRAMIAN_INLINE void factor_square(double* panel, const double* pivots, Index k, Index count,
                                  double least_pivot, double* inverse) {
  // With few lanes, too few sums would wait for their own additions.
  constexpr Index sets = panel_width * panel_vectors < 8 ? 2 : 1;
  Vec sum[sets][panel_width][panel_vectors];
  const auto for_sums = [](Index first, auto action) {
    unrolled<panel_width>([&](Index r) {
      if (r >= first) unrolled<panel_vectors>([&](Index v) { action(r, v); });
    });
  };
  const auto cells = [&](Index l, Index v) { return panel + l * panel_width + v * lanes; };
  const auto take = [&](Index l, Index set, Index first) {
    for_sums(first, [&](Index r, Index v) {
      sum[set][r][v] = mul_add(Vec(pivots[l * panel_width + r]), load(cells(l, v)), sum[set][r][v]);
    });
  };
  for_sums(0, [&](Index r, Index v) {
    sum[sets - 1][r][v] = Vec(0.0);
    sum[0][r][v] = load(cells(k + r, v));
  });
  for (Index l = 0; l < k; l += sets) unrolled<sets>([&](Index set) { take(l + set, set, 0); });
  if constexpr (sets > 1)
    for_sums(0, [&](Index r, Index v) { sum[0][r][v] = sum[0][r][v] + sum[1][r][v]; });
  unrolled<panel_width>([&](Index r) {
    if (r >= count) return;
    if constexpr (Diagonal) {
      store(cells(k + r, r / lanes), sum[0][r][r / lanes]);
      const double pivot = -cells(k + r, 0)[r];
      inverse[k + r] = pivot >= least_pivot ? 1 / std::sqrt(pivot) : 0;
    }
    unrolled<panel_vectors>(
        [&](Index v) { store(cells(k + r, v), sum[0][r][v] * Vec(-inverse[k + r])); });
    take(k + r, 0, r + 1);
  });
}

GRAMIAN_FLATTEN void factor_panels(double* panels, Index depth, Index first, Index last,
                                   double least_pivot, double* inverse) {
  // Squares of different panels do not wait for each other, so they follow one another.
  for (Index k = 0; k < lesser(depth, last); k += panel_width) {
    double* pivots = panels + k * column_stride;
    if (k >= first) factor_square<true>(pivots, pivots, k, depth - k, least_pivot, inverse);
    for (Index i = k >= first ? k + panel_width : first; i < last; i += panel_width) {
      factor_square<false>(panels + i * column_stride, pivots, k, depth - k, least_pivot, inverse);
    }
  }
}

/// Rows of a triangle that a solve takes together, so that they share their loads of x.
constexpr Index solved_rows = 4;

/// Solves for `Rows` values from x[i] on, given those before.
template <Index Rows>
GRAMIAN_INLINE void forward_rows(const double* lower, Index stride, const double* inverse, Index i,
                                 double* x) {
  const double* rows = lower + i * stride;
  Vec sum[Rows];
  double rest[Rows];
  unrolled<Rows>([&](Index r) { sum[r] = Vec(0.0); });
  // The latest values are read singly: a vector would wait for their stores to finish.
  Index k = 0;
  for (; k + lanes + Rows <= i; k += lanes) {
    const Vec known = load(x + k);
    unrolled<Rows>([&](Index r) { sum[r] = mul_add(load(rows + r * stride + k), known, sum[r]); });
  }
  unrolled<Rows>([&](Index r) { rest[r] = x[i + r] - total(sum[r]); });
  for (; k < i; ++k) unrolled<Rows>([&](Index r) { rest[r] -= rows[r * stride + k] * x[k]; });
  unrolled<Rows>([&](Index c) {
    const double value = x[i + c] = rest[c] * inverse[i + c];
    unrolled<Rows>([&](Index r) {
      if (r > c) rest[r] -= rows[r * stride + i + c] * value;
    });
  });
}

GRAMIAN_FLATTEN void forward(const double* lower, Index stride, const double* inverse, Index size,
                             double* x) {
  Index i = 0;
  for (; i + solved_rows <= size; i += solved_rows)
    forward_rows<solved_rows>(lower, stride, inverse, i, x);
  for (; i < size; ++i) forward_rows<1>(lower, stride, inverse, i, x);
}

/// Solves for `Rows` values from x[i] on, and takes them out of the values before.
template <Index Rows>
GRAMIAN_INLINE void backward_rows(const double* lower, Index stride, const double* inverse, Index i,
                                  double* x) {
  const double* rows = lower + i * stride;
  double value[Rows];
  unrolled<Rows>([&](Index r) { value[r] = x[i + r]; });
  unrolled<Rows>([&](Index back) {
    const Index r = Rows - 1 - back;
    x[i + r] = value[r] *= inverse[i + r];
    unrolled<Rows>([&](Index c) {
      if (c < r) value[c] -= rows[r * stride + i + c] * value[r];
    });
  });
  // The last values go first, since the next rows wait for them.
  Index k = i;
  while (k % lanes != 0) {
    double rest = x[--k];
    unrolled<Rows>([&](Index r) { rest -= rows[r * stride + k] * value[r]; });
    x[k] = rest;
  }
  for (k -= lanes; k >= 0; k -= lanes) {
    Vec rest = load(x + k);
    unrolled<Rows>(
        [&](Index r) { rest = mul_add(load(rows + r * stride + k), Vec(-value[r]), rest); });
    store(x + k, rest);
  }
}

GRAMIAN_FLATTEN void backward(const double* lower, Index stride, const double* inverse, Index size,
                              double* x) {
  while (size % solved_rows != 0) backward_rows<1>(lower, stride, inverse, --size, x);
  while (size > 0) backward_rows<solved_rows>(lower, stride, inverse, size -= solved_rows, x);
}

}  // namespace

void define_triangles(Kernels& table) {
  table.factor_panels = factor_panels;
  table.forward = forward;
  table.backward = backward;
}

}  // namespace GRAMIAN_ISA
}  // namespace gramian::detail
