// Work on each row of a packed block: weights, screening and linear combinations.
#include <cfloat>
#include <cmath>

#include "kernels/scalars.hpp"

namespace gramian::detail {
inline namespace GRAMIAN_ISA {
namespace {

/// Vectors of rows that go through a loop together, to hide the latency of its additions.
constexpr Index group = 4;

void fill_ones(double* column, Index rows) {
  for (Index i = 0; i < padded(rows); i += lanes) store(column + i, Vec(1.0));
  for (Index i = rows; i < padded(rows); ++i) column[i] = 0;
}

/// The sum of the logarithms of the positive weights. Mantissas are at least 1/2, so a block's
/// product of them cannot underflow.
double log_sum(const double* weights, Index rows) {
  const Vec one(1.0);
  Vec mantissas = one;
  Vec exponents(0.0);
  for (Index i = 0; i < padded(rows); i += lanes) {
    const Vec w = load(weights + i);
    Vec exponent;
    mantissas = mantissas * mantissa(choose(Vec(0.0) < w, w, one), exponent);
    exponents = exponents + exponent;
  }
  int spare = 0;
  const double product = 2 * std::frexp(product_of_lanes(mantissas), &spare);
  return std::log(product) + (total(exponents) + spare - 1) * std::log(2.0);
}

WeightSums weigh(const double* weights, Index rows, bool roots, double* scale, Lookahead& ahead) {
  Fetcher fetcher(ahead);
  const Vec zero(0.0);
  const Vec one(1.0);
  Vec positive = zero;
  Vec invalid = zero;
  Vec product = one;
  Vec least = one;
  Vec squares = zero;
  for (Index i = 0; i < padded(rows); i += lanes) {
    fetcher.step();
    const Vec w = load(weights + i);
    const Vec kept = only_if(zero < w, one);
    positive = positive + kept;
    invalid = invalid + (magnitude(w) - w);  // Stays 0 while all are finite and not negative.
    store(scale + i, roots ? square_root(w) : kept);
    product = product * (w + (one - kept));
    least = lesser(least, product);
    squares = mul_add(w, w, squares);
  }
  // Weights of ordinary size multiply as they are, and only each lane's product needs splitting.
  double products[max_lanes] = {};
  store(products, product);
  const bool in_range = least_lane(least) >= DBL_MIN && total(product) <= DBL_MAX;
  return {total(invalid) == 0, static_cast<Index>(total(positive)),
          in_range ? log_sum(products, lanes) : log_sum(weights, rows), total(squares)};
}

/// Zero times a value is zero, unless the value is NaN or infinite.
Index screen(const double* block, Index rows, Index cols, Index* found) {
  Index count = 0;
  for (Index i = 0; i < rows; i += group * lanes) {
    Vec sum[group];
    GRAMIAN_UNROLL for (Vec& s : sum) s = Vec(0.0);
    for (Index j = 0; j < cols; ++j) {
      const double* column = block + j * column_stride + i;
      GRAMIAN_UNROLL for (Index g = 0; g < group; ++g) sum[g] =
          mul_add(load(column + g * lanes), Vec(0.0), sum[g]);
    }
    if (total((sum[0] + sum[1]) + (sum[2] + sum[3])) == 0) continue;
    double sums[group * lanes];
    GRAMIAN_UNROLL for (Index g = 0; g < group; ++g) store(sums + g * lanes, sum[g]);
    for (Index k = 0; k < lesser(group * lanes, rows - i); ++k) {
      found[count] = i + k;
      count += static_cast<Index>(sums[k] != 0);
    }
  }
  return count;
}

/// Calls action(coefficient, value, g) for each term and each of `Count` vectors g at `rows`.
template <Index Count, class Action>
GRAMIAN_INLINE void for_terms(const double* rows, const Combination terms, Fetcher& fetcher,
                              Action action) {
  for (Index k = 0; k < terms.terms; ++k) {
    if (k % (16 / Count) == 0) fetcher.step();
    const char* column = reinterpret_cast<const char*>(rows);
    advance(column, terms.index[k] * column_stride * Index{sizeof(double)});
    const Vec coef(terms.coef[k]);
    GRAMIAN_UNROLL for (Index g = 0; g < Count; ++g)
        action(coef, read_vector<double>(column + g * Index{sizeof(Vec)}), g);
  }
}

void combine(const double* block, Index rows, const Combination& terms, bool compensated,
             double* out, Lookahead& ahead) {
  Fetcher fetcher(ahead);
  const Vec constant(terms.constant.high);
  for (Index i = 0; compensated && i < rows; i += group * lanes) {
    Vec sum[group];
    Vec start[group];
    Vec error[group];
    GRAMIAN_UNROLL for (Vec& s : start) s = magnitude(constant);
    for_terms<group>(block + i, terms, fetcher, [&](Vec coef, Vec value, Index g) {
      start[g] = mul_add(magnitude(coef), magnitude(value), start[g]);
    });
    GRAMIAN_UNROLL for (Index g = 0; g < group; ++g) {
      sum[g] = start[g] = start[g] * Vec(headroom);
      error[g] = Vec(terms.constant.low);
      add_product(constant, Vec(1.0), sum[g], error[g]);
    }
    for_terms<group>(block + i, terms, fetcher, [&](Vec coef, Vec value, Index g) {
      add_product(coef, value, sum[g], error[g]);
    });
    GRAMIAN_UNROLL for (Index g = 0; g < group; ++g) {
      store(out + i + g * lanes, (sum[g] - start[g]) + error[g]);
    }
  }
  for (Index i = 0; !compensated && i < rows; i += 2 * group * lanes) {
    Vec sum[2 * group];
    GRAMIAN_UNROLL for (Vec& s : sum) s = Vec(0.0);
    for_terms<2 * group>(block + i, terms, fetcher, [&](Vec coef, Vec value, Index g) {
      sum[g] = mul_add(coef, value, sum[g]);
    });
    GRAMIAN_UNROLL for (Index g = 0; g < 2 * group; ++g)
        store(out + i + g * lanes, sum[g] + constant);
  }
}

}  // namespace

void define_rows(Kernels& table) {
  table.fill_ones = fill_ones;
  table.weigh = weigh;
  table.screen = screen;
  table.combine = combine;
}

}  // namespace GRAMIAN_ISA
}  // namespace gramian::detail
