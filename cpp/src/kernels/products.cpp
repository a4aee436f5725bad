#include "kernels/products.hpp"

#include <cmath>

#include "kernels/product_tiles.hpp"

namespace gramian::detail {
inline namespace GRAMIAN_ISA {
namespace {

/// With `Kahan`, each row of the tile ends its runs at a step of its own, which spreads the
/// additions evenly among the multiplications. Otherwise the whole depth is one run.
template <bool Kahan>
struct BlockTile {
  template <Index Rows, Index Vectors>
  GRAMIAN_FLATTEN void run(Index i, Index j) const {
    const Index corner = i * job.out.stride + j;
    const Span out{job.out.data + corner, Kahan ? low + corner : nullptr};
    const auto at = [stride = job.out.stride](Index k) {
      return k / Vectors * stride + k % Vectors * lanes;
    };
    Fetcher fetcher(ahead);
    Vec runs[Rows * Vectors];
    double sums[Rows * Vectors * lanes];  // The registers hold only the runs.
    unrolled<Rows * Vectors>([&](Index k) {
      runs[k] = Kahan ? load(out.low + at(k)) : Vec(0.0);
      if (Kahan) store(sums + k * lanes, load(out.high + at(k)));
      if (!Kahan) prefetch(out.high + at(k));
    });
    const double* left = job.a.data + i * column_stride;
    const double* right = job.b.data + j;
    for (const double* end = left + job.depth; left < end;
         left += kahan_run, right += kahan_run * column_stride) {
      fetcher.step<2>();
      unrolled<kahan_run>([&](Index step) {
        Vec b[Vectors];
        unrolled<Vectors>(
            [&](Index v) { b[v] = in_register(load(right + step * column_stride + v * lanes)); });
        unrolled<Rows>([&](Index r) {
          const Vec a(left[r * column_stride + step]);
          unrolled<Vectors>([&](Index v) {
            const Index k = r * Vectors + v;
            runs[k] = in_register(mul_add(a, b[v], runs[k]));
            if (!Kahan || r != step) return;
            const Twofold<Vec> next = normalised(load(sums + k * lanes), runs[k]);
            store(sums + k * lanes, next.high);
            runs[k] = in_register(next.low);
          });
        });
      });
    }
    unrolled<Rows * Vectors>([&](Index k) {
      if constexpr (Kahan) {
        store(out, at(k), normalised(load(sums + k * lanes), runs[k]));
      } else {
        store(out.high + at(k), load(out.high + at(k)) + runs[k]);
      }
    });
  }

  const Product& job;
  double* low;
  Lookahead& ahead;
};

struct CompensatedTile {
  template <Index Rows, Index Vectors>
  void run(Index i, Index j) const {
    const auto start = [&](Index r, Index v) {
      return Vec(headroom * row_bounds[i + r]) * load(col_bounds + j + v * lanes);
    };
    Fetcher(ahead).step<2>();
    Vec sum[Rows][Vectors];
    Vec error[Rows][Vectors];
    GRAMIAN_UNROLL for (Index k = 0; k < Rows * Vectors; ++k) {
      sum[k / Vectors][k % Vectors] = start(k / Vectors, k % Vectors);
      error[k / Vectors][k % Vectors] = Vec(0.0);
    }
    for_terms<Rows, Vectors>(job, i, j, 0, job.depth, [&](Index r, Index v, Vec a, Vec b) {
      add_product(a, b, sum[r][v], error[r][v]);
    });
    const Span out{job.out.data, low};
    GRAMIAN_UNROLL for (Index k = 0; k < Rows * Vectors; ++k) {
      const Index r = k / Vectors;
      const Index v = k % Vectors;
      const Index at = (i + r) * job.out.stride + j + v * lanes;
      store(out, at, load(out, at) + Twofold<Vec>{sum[r][v] - start(r, v), error[r][v]});
    }
  }

  const Product& job;
  const double* row_bounds;
  const double* col_bounds;
  double* low;
  Lookahead& ahead;
};

void block_product(const Product& job, double* low, Lookahead& ahead) {
  if (low == nullptr) {
    for_tiles<product_rows, product_vectors>(job, BlockTile<false>{job, low, ahead});
  } else {
    for_tiles<many_registers ? 8 : 5, product_vectors>(job, BlockTile<true>{job, low, ahead});
  }
}

void compensated_product(const Product& job, const double* row_bounds, const double* col_bounds,
                         double* low, Lookahead& ahead) {
  for_tiles<many_registers ? 6 : 2, 2>(job,
                                       CompensatedTile{job, row_bounds, col_bounds, low, ahead});
}

GRAMIAN_FLATTEN DD squares(ConstSpan column, const double* weights, Index rows, bool compensated) {
  // Calls take(chain, i) for each vector. Several chains hide the latency of their additions.
  constexpr Index chains = 4;
  const auto for_vectors = [rows](auto take) {
    Index i = 0;
    for (; i + chains * lanes <= rows; i += chains * lanes)
      unrolled<chains>([&](Index c) { take(c, i + c * lanes); });
    for (; i < rows; i += lanes) take(0, i);
  };
  const auto added = [](const Vec(&v)[chains]) { return total((v[0] + v[1]) + (v[2] + v[3])); };
  const auto weighted = [&](Index i, Vec x) { return weights ? x * load(weights + i) : x; };
  Vec sums[chains];
  Vec errors[chains];
  unrolled<chains>([&](Index c) { sums[c] = errors[c] = Vec(0.0); });
  for_vectors([&](Index c, Index i) {
    const Vec x = load(column.high + i);
    sums[c] = mul_add(weighted(i, x), x, sums[c]);
  });
  if (!compensated) return {added(sums), 0};
  const Vec start(headroom * added(sums));
  unrolled<chains>([&](Index c) { sums[c] = start; });
  for_vectors([&](Index c, Index i) {
    const Vec x = load(column.high + i);
    if (column.low == nullptr) return add_product(weighted(i, x), x, sums[c], errors[c]);
    const Twofold<Vec> right = load(column, i);
    const Twofold<Vec> left = weights ? right * load(weights + i) : right;
    add_product(left.high, x, sums[c], errors[c]);
    errors[c] = errors[c] + mul_add(left.high, right.low, left.low * x);
  });
  // All share one start, so their high parts lie on one grid and add up exactly.
  unrolled<chains>([&](Index c) { sums[c] = sums[c] - start; });
  return exact_sum(added(sums), added(errors));
}

bool subtract(Span column, const double* kept, double shift, Index rows) {
  Vec lost(0.0);
  for (Index i = 0; i < padded(rows); i += lanes) {
    const Twofold<Vec> x = exact_sum(load(column.high + i), load(kept + i) * Vec(-shift));
    store(column, i, x);
    lost = lost + magnitude(x.low);
  }
  return total(lost) != 0;
}

void scale(Span row, double factor, Index count) {
  for (Index j = 0; j < count; j += lanes) {
    if (row.low == nullptr) {
      store(row.high + j, load(row.high + j) * Vec(factor));
    } else {
      store(row, j, load(row, j) * Vec(factor));
    }
  }
}

/// Adds term(i, j) over the rows to each vector j of `sums`, a few rows at a time.
template <class Term>
GRAMIAN_INLINE void sum_down(Index rows, Index count, double* sums, Term term) {
  constexpr Index height = 4;
  Index i = 0;
  for (; i + height <= rows; i += height) {
    for (Index j = 0; j < count; j += lanes) {
      Vec sum = load(sums + j);
      unrolled<height>([&](Index r) { sum = term(i + r, j, sum); });
      store(sums + j, sum);
    }
  }
  for (; i < rows; ++i) {
    for (Index j = 0; j < count; j += lanes) store(sums + j, term(i, j, load(sums + j)));
  }
}

void add_rows(const double* factors, const double* block, Index rows, Index count, double* sums) {
  sum_down(rows, count, sums, [=](Index i, Index j, Vec sum) {
    return mul_add(Vec(factors[i]), load(block + i * column_stride + j), sum);
  });
}

void center_rows(const double* weights, double* block, Index rows, Index count, const double* means,
                 double* squares) {
  sum_down(rows, count, squares, [=](Index i, Index j, Vec sum) {
    const Vec value = load(block + i * column_stride + j) - load(means + j);
    store(block + i * column_stride + j, value);
    return mul_add(Vec(weights[i]) * value, value, sum);
  });
}

void reflect(const Reflection& shared, Index first, Index last) {
  constexpr Index height = many_registers ? 4 : 2;
  const Reflection job = shared;
  for (Index i = first; i < last; i += height) {
    Vec v[height];
    Vec w[height];
    Vec u[height];
    Vec dots[height];
    unrolled<height>([&](Index r) {
      v[r] = Vec(-job.v[i + r]);
      w[r] = Vec(-job.w[i + r]);
      u[r] = Vec(job.u[i + r]);
      dots[r] = Vec(0.0);
    });
    const auto update = [&](Index j, bool mirrored) {
      const Vec v_across = load(job.v + j);
      const Vec w_across = load(job.w + j);
      const Vec u_across = load(job.u + j);
      Vec product = load(job.product + j);
      unrolled<height>([&](Index r) {
        double* at = job.matrix.data + (i + r) * job.matrix.stride + j;
        const Vec entry = mul_add(v[r], w_across, mul_add(w[r], v_across, load(at)));
        store(at, entry);
        product = mul_add(entry, u[r], product);
        if (mirrored) dots[r] = mul_add(entry, u_across, dots[r]);
      });
      store(job.product + j, product);
    };
    const Index corner = i & -max_lanes;
    for (Index j = 0; j < corner; j += lanes) update(j, true);
    unrolled<max_lanes / lanes>([&](Index k) { update(corner + k * lanes, false); });
    unrolled<height>([&](Index r) { job.product[i + r] += total(dots[r]); });
  }
}

template <Index Vectors = 6>
void solve_strips(const Bidiagonal job, Index j = 0) {
  for (; j + (Vectors - 1) * lanes < job.count; j += Vectors * lanes) {
    Vec last[Vectors];
    Vec forms[Vectors];
    unrolled<Vectors>([&](Index v) { last[v] = forms[v] = Vec(0.0); });
    for (Index k = 0; k < job.size; ++k) {
      const Vec below(-job.below[k]);
      const Vec inverse(job.inverses[k]);
      unrolled<Vectors>([&](Index v) {
        last[v] = mul_add(below, last[v], load(job.z.data + k * job.z.stride + j + v * lanes));
        const Vec scaled = last[v] * inverse;
        forms[v] = mul_add(scaled, last[v], forms[v]);
        if (job.solved.data) store(job.solved.data + k * job.solved.stride + j + v * lanes, scaled);
      });
    }
    unrolled<Vectors>([&](Index v) { store(job.forms + j + v * lanes, forms[v]); });
    for (Index k = job.size - 1; k >= 0 && job.solved.data; --k) {
      const Vec below(k + 1 < job.size ? -job.below[k + 1] : 0.0);
      unrolled<Vectors>([&](Index v) {
        double* at = job.solved.data + k * job.solved.stride + j + v * lanes;
        store(at, last[v] = mul_add(below, last[v], load(at)));
      });
    }
  }
  if constexpr (Vectors > 1) solve_strips<Vectors / 2>(job, j);
}

void solve_bidiagonal(const Bidiagonal& job) { solve_strips(job); }

double add_errors(const SquaredErrors& shared) {
  const SquaredErrors job = shared;
  Vec sums(0.0);
  Index i = 0;
  for (; i + lanes <= job.rows; i += lanes) {
    const Vec residual = load(job.actual + i) - Vec(job.offset) - load(job.fitted + i);
    const Vec error = residual * load(job.factors + i);
    sums = mul_add(error * error, load(job.weights + i), sums);
    store(job.out + i, mul_add(error * error, Vec(job.share), load(job.out + i)));
  }
  double sum = total(sums);
  for (; i < job.rows; ++i) {
    const double error = (job.actual[i] - job.offset - job.fitted[i]) * job.factors[i];
    sum += error * error * job.weights[i];
    job.out[i] += error * error * job.share;
  }
  return sum;
}

}  // namespace

void define_products(Kernels& table) {
  static constexpr ProductKernels products{
      block_product, compensated_product, squares, subtract,         scale,
      add_rows,      center_rows,         reflect, solve_bidiagonal, add_errors};
  table.products = &products;
}

}  // namespace GRAMIAN_ISA
}  // namespace gramian::detail
