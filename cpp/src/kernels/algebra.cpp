// The inner loops of merging and multiplying.

#include "kernels/product_tiles.hpp"

namespace gramian::detail {
inline namespace GRAMIAN_ISA {
namespace {

void add(Span to, ConstSpan from, Index count) {
  Index k = 0;
  for (; k + lanes <= count; k += lanes) store(to, k, load(to, k) + load(from, k));
  for (; k < count; ++k) put(to, k, get(to, k) + get(from, k));
}

void add_scaled(Span to, DD factor, ConstSpan from, Index count) {
  const Twofold<Vec> factors{Vec(factor.high), Vec(factor.low)};
  Index k = 0;
  for (; k + lanes <= count; k += lanes) store(to, k, load(to, k) + term(factors, load(from, k)));
  for (; k < count; ++k) put(to, k, get(to, k) + term(factor, get(from, k)));
}

DD dot(ConstSpan a, ConstSpan b, Index count) {
  DD sum{0, 0};
  Index k = 0;
  if (count >= 2 * lanes) {
    Twofold<Vec> even{Vec(0.0), Vec(0.0)};
    Twofold<Vec> odd = even;
    for (; k + 2 * lanes <= count; k += 2 * lanes) {
      even = even + term(load(a, k), load(b, k));
      odd = odd + term(load(a, k + lanes), load(b, k + lanes));
    }
    if (k + lanes <= count) {
      even = even + term(load(a, k), load(b, k));
      k += lanes;
    }
    double high[lanes];
    double low[lanes];
    const Span parts{high, low};
    store(parts, 0, even + odd);
    GRAMIAN_UNROLL for (Index half = lanes / 2; half > 0; half /= 2) {
      for (Index i = 0; i < half; ++i) put(parts, i, get(parts, i) + get(parts, i + half));
    }
    sum = get(parts, 0);
  }
  for (; k < count; ++k) sum = sum + term(get(a, k), get(b, k));
  return sum;
}

void reshift(Span gram, Index first, Index last, ConstSpan step, ConstSpan sums) {
  for (Index i = first; i < last; ++i) {
    const Index start = triangle(i) - triangle(first);
    const Span row{gram.high + start, gram.low + start};
    const DD d = get(step, i);
    const DD s = get(sums, i) + term(get(sums, 0), d);
    const Twofold<Vec> ds{Vec(d.high), Vec(d.low)};
    const Twofold<Vec> ss{Vec(s.high), Vec(s.low)};
    Index j = 0;
    for (; j + lanes <= i + 1; j += lanes) {
      store(row, j, load(row, j) + (term(ds, load(sums, j)) + term(ss, load(step, j))));
    }
    for (; j <= i; ++j) put(row, j, get(row, j) + (term(d, get(sums, j)) + term(s, get(step, j))));
  }
}

struct PlainTile {
  template <Index Rows, Index Vectors>
  void run(Index i, Index j) const {
    Vec sum[Rows][Vectors];
    GRAMIAN_UNROLL for (Index k = 0; k < Rows * Vectors; ++k) sum[k / Vectors][k % Vectors] =
        Vec(0.0);
    for_terms<Rows, Vectors>(job, i, j, 0, job.depth, [&](Index r, Index v, Vec a, Vec b) {
      sum[r][v] = mul_add(a, b, sum[r][v]);
    });
    GRAMIAN_UNROLL for (Index k = 0; k < Rows * Vectors; ++k) {
      double* at = job.out.data + (i + k / Vectors) * job.out.stride + j + k % Vectors * lanes;
      store(at, load(at) + sum[k / Vectors][k % Vectors]);
    }
  }

  const Product& job;
};

void product(const Product& job) { for_tiles<product_rows, product_vectors>(job, PlainTile{job}); }

}  // namespace

void define_algebra(Kernels& table) {
  table.add = add;
  table.add_scaled = add_scaled;
  table.dot = dot;
  table.reshift = reshift;
  table.product = product;
}

}  // namespace GRAMIAN_ISA
}  // namespace gramian::detail
