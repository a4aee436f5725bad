// LDLT in double-double, one problem to a lane. It aliases a column only where the rank rule
// (linalg/rank_rule.hpp) does so by a wide margin. That it rightly keeps the others is for the
// caller to prove.
#pragma once

#include "kernels/wide.hpp"

namespace gramian::detail {
inline namespace GRAMIAN_ISA {

/// Double-doubles in the work space.
struct Wides {
  double* data;
  GRAMIAN_INLINE Wide operator[](Index i) const { return wide_at(data, 2 * i); }
  GRAMIAN_INLINE void set(Index i, Wide x) const { set_at(data, 2 * i, x); }
  [[nodiscard]] GRAMIAN_INLINE Wides from(Index i) const { return {data + 2 * i * lanes}; }
};

/// Takes a * b off a sum whose low part is left to grow, which keeps the chain of additions short.
GRAMIAN_INLINE void take_product(Wide& sum, Wide a, Wide b) {
  const Wide product = term(a, b);
  const Wide high = exact_sum(sum.high, -product.high);
  sum = {high.high, sum.low + (high.low - product.low)};
}

/// start - a . b
GRAMIAN_INLINE Wide less_dot(Wide start, Wides a, Wides b, Index count) {
  for (Index k = 0; k < count; ++k) take_product(start, a[k], b[k]);
  return exact_sum(start.high, start.low);
}

GRAMIAN_INLINE bool any(Truth which) { return total(only_if(which, Vec(1.0))) > 0; }
GRAMIAN_INLINE Truth unless(Truth which) { return only_if(which, Vec(1.0)) == Vec(0.0); }

struct LaneFactor {
  /// With `as_float64`, the rank is decided as if no column had a coarser type.
  GRAMIAN_INLINE LaneFactor(const LaneProblem& given, const double* sums, double* work,
                            bool as_float64)
      : problem(given),
        features(given.features),
        size(given.features + given.targets),
        moments(sums),
        inverse_pivots{work},
        means(inverse_pivots.from(size)),
        row(means.from(size)),
        squares_(row.from(size)),
        limits_(squares_.from(size)),
        triangle_(limits_.from(size)) {
    load_system();
    factor(as_float64);
  }

  /// Row i of L, and on its diagonal what is left of the column's squares.
  [[nodiscard]] GRAMIAN_INLINE Wides lower(Index i) const { return triangle_.from(triangle(i)); }
  /// The same for any column. A target's row is as if it came right after the features.
  [[nodiscard]] GRAMIAN_INLINE Wides any_row(Index i) const {
    return triangle_.from(moment::entries(features, i));
  }
  /// A column's squares as they are factored, and about zero.
  [[nodiscard]] GRAMIAN_INLINE Vec squares(Index j) const { return squares_[j].high; }
  [[nodiscard]] GRAMIAN_INLINE Vec raw_squares(Index j) const { return squares_[j].low; }
  [[nodiscard]] GRAMIAN_INLINE Vec centered_squares(Index j) const {
    return vector_at(moments, moment::gram({features, size}, j, j));
  }
  /// Above 0 where column j is aliased without being all zeros, as are the lanes of `collinear`.
  [[nodiscard]] GRAMIAN_INLINE Vec tolerance(Index j) const { return limits_[j].high; }
  /// Where such a column is a constant, whatever the others are.
  [[nodiscard]] GRAMIAN_INLINE Truth constant(Index j) const {
    return squares(j) < limits_[j].low * limits_[j].low;
  }

  /// Entry (i, j <= i) of the Gram matrix, about zero if there is no intercept.
  [[nodiscard]] GRAMIAN_INLINE Wide entry(Index i, Index j) const {
    const Wide centered = wide_at(moments, moment::gram({features, size}, i, j));
    if (problem.intercept) return centered;
    const Wide sum = wide_at(moments, moment::weight) * wide_at(moments, moment::mean(i));
    return centered + term(sum, wide_at(moments, moment::mean(j)));
  }

  /// x = inv(L') x, for the first `count` entries.
  GRAMIAN_INLINE void substitute_back(Wides x, Index count) const {
    for (Index j = count - 1; j >= 0; --j) {
      const Wide known = exact_sum(x[j].high, x[j].low);
      x.set(j, known);
      for (Index k = 0; k < j; ++k) {
        Wide rest = x[k];
        take_product(rest, known, lower(j)[k]);
        x.set(k, rest);
      }
    }
  }

  /// Writes column j's coefficients on the kept columns before it.
  GRAMIAN_INLINE void regress(Index j, Wides coef) const {
    for (Index k = 0; k < j; ++k) coef.set(k, lower(j)[k]);
    substitute_back(coef, j);
  }

  const LaneProblem& problem;
  Index features;
  Index size;
  const double* moments;

  Wides inverse_pivots;  ///< 0 for an aliased column.
  Wides means;           ///< 0 without an intercept.
  Wides row;             ///< Scratch.
  Truth sure;
  Truth collinear = Vec(0.0) < Vec(0.0);
  bool any_collinear = false;
  Vec rank{0.0};
  Vec doubtful{0.0};  ///< Counts the columns that are aliased only by their type (solve/rank.hpp).

 private:
  /// Copies the Gram matrix, and checks its range.
  GRAMIAN_INLINE void load_system() {
    const Vec weight = vector_at(moments, moment::weight);
    sure = Vec(problem.least_weight) < weight;
    for (Index i = 0; i < size; ++i) {
      const Wide mean = wide_at(moments, moment::mean(i));
      means.set(i, problem.intercept ? mean : widen(Vec(0.0)));
      limits_.set(i, widen(Vec(0.0)));
      Vec magnitudes = magnitude(mean.high);
      const Wides own = any_row(i);
      const Index last = lesser(i, features);
      for (Index j = 0; j <= last; ++j) {
        own.set(j, entry(i, j < last ? j : i));
        magnitudes = magnitudes + magnitude(own[j].high);
      }
      for (Index k = i + 1; k < size && i < features; ++k) {
        magnitudes =
            magnitudes + magnitude(vector_at(moments, moment::gram({features, size}, k, i)));
      }
      const Vec raw = mul_add(weight * mean.high, mean.high, centered_squares(i));
      squares_.set(i, {own[last].high, raw});
      sure = sure & (raw < Vec(problem.most_squares)) &
             ((Vec(problem.least_squares) < raw) | (magnitudes == Vec(0.0)));
    }
  }

  /// Column by column, so that the rows below a pivot overlap with its division.
  GRAMIAN_INLINE void factor(bool as_float64) {
    for (Index j = 0; j < size; ++j) {
      const Index depth = lesser(j, features);
      const Wides own = any_row(j);
      for (Index k = 0; k < depth; ++k) {
        row.set(k, own[k]);
        own.set(k, own[k] * inverse_pivots[k]);
      }
      const Wide pivot = less_dot(own[depth], own, row, depth);
      own.set(depth, pivot);
      if (j >= features) continue;
      const Truth small =
          (pivot.high < Vec(problem.small_pivot) * raw_squares(j)) & (Vec(0.0) < squares(j));
      Truth kept = Vec(0.0) < pivot.high;
      if (any(small)) {
        judge(j, small, as_float64);
        kept = kept & (tolerance(j) == Vec(0.0));
      }
      sure = sure & (kept | (squares(j) == Vec(0.0)) | (Vec(0.0) < tolerance(j)));
      rank = rank + only_if(kept, Vec(1.0));
      inverse_pivots.set(j, reciprocal(kept, pivot));
      for (Index i = j + 1; i < size && j > 0; ++i) {
        const Wides below = any_row(i);
        below.set(j, less_dot(below[j], below, own, j));
      }
    }
  }

  /// Applies the rank rule to column j in the lanes `which`. Resolutions are those of `System`.
  GRAMIAN_INLINE void judge(Index j, Truth which, bool as_float64) {
    constexpr double margin = 2;  // Far more than two ways of computing a length can differ by.
    regress(j, row);
    row.set(j, widen(Vec(1.0)));
    const Vec drift =
        greater(Vec(1.0), vector_at(moments, moment::rows) / Vec(problem.steady_rows));
    const Vec noise = square_root(drift) * Vec(problem.noise);
    Vec bound(0.0);
    Vec fine_bound(0.0);
    Vec resolution(0.0);
    Vec fine(0.0);
    for (Index k = 0; k <= j; ++k) {
      const Vec arithmetic = noise * square_root(squares(k));
      const Vec raw = square_root(raw_squares(k));
      fine = mul_add(raw, Vec(problem.fine_resolution), arithmetic);
      resolution = as_float64 ? fine : mul_add(raw, Vec(problem.resolution[k]), arithmetic);
      bound = mul_add(magnitude(row[k].high), resolution, bound);
      fine_bound = mul_add(magnitude(row[k].high), fine, fine_bound);
    }
    const Vec length = square_root(greater(lower(j)[j].high, Vec(0.0)));
    const Truth aliased = which & (Vec(margin) * length < bound);
    const Truth by_type = aliased & (fine_bound < Vec(margin) * length);
    const Vec last_bits =
        lesser(Vec(2.0) * resolution, Vec(problem.last_bits) * square_root(centered_squares(j)));
    sure = sure & (unless(by_type) |
                   ((Vec(margin) * fine_bound < length) & (Vec(margin) * length < last_bits)));
    doubtful = doubtful + only_if(by_type, Vec(1.0));
    limits_.set(j, {only_if(aliased, choose(by_type, bound, fine_bound)),
                    choose(by_type, resolution, fine)});
    collinear = collinear | aliased;
    any_collinear = any(collinear);
  }

  Wides squares_;
  Wides limits_;  ///< Pairs: a column's tolerance, and its own resolution.
  Wides triangle_;
};

}  // namespace GRAMIAN_ISA
}  // namespace gramian::detail
