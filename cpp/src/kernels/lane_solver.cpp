// LDLT in double-double, one problem to a lane. It does not decide the rank: it settles a problem
// only where it can prove that the rank rule would alias no column but those that are all zeros.
// The others are left to the general solver.
#include "kernels/wide.hpp"

namespace gramian::detail {
inline namespace GRAMIAN_ISA {
namespace {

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

class LaneSolver {
 public:
  GRAMIAN_INLINE LaneSolver(const LaneProblem& problem, const double* moments, double* work,
                            double* estimates)
      : problem_(problem),
        features_(problem.features),
        size_(problem.features + problem.targets),
        moments_(moments),
        estimates_(estimates),
        lower_{work},
        inverse_pivots_(lower_.from(triangle(size_))),
        means_(inverse_pivots_.from(size_)),
        squares_(means_.from(size_)),
        row_(squares_.from(size_)) {}

  /// Copies the Gram matrix, about zero if there is no intercept, and checks its range.
  GRAMIAN_INLINE void load_system() {
    const Wide weight = wide_at(moments_, moment::weight);
    sure_ = Vec(problem_.least_weight) < weight.high;
    for (Index i = 0; i < size_; ++i) {
      const Wide mean = wide_at(moments_, moment::mean(i));
      means_.set(i, problem_.intercept ? mean : widen(Vec(0.0)));
      Vec magnitudes = magnitude(mean.high);
      const Wide sum = weight * mean;
      for (Index j = 0; j <= i; ++j) {
        Wide entry = wide_at(moments_, moment::gram(size_, i, j));
        if (!problem_.intercept) entry = entry + term(sum, wide_at(moments_, moment::mean(j)));
        lower(i).set(j, entry);
        magnitudes = magnitudes + magnitude(entry.high);
      }
      for (Index k = i + 1; k < size_; ++k) {
        magnitudes = magnitudes + magnitude(vector_at(moments_, moment::gram(size_, k, i)));
      }
      const Vec raw = mul_add(sum.high, mean.high, vector_at(moments_, moment::gram(size_, i, i)));
      squares_.set(i, {lower(i)[i].high, raw});
      sure_ = sure_ & (raw < Vec(problem_.most_squares)) &
              ((Vec(problem_.least_squares) < raw) | (magnitudes == Vec(0.0)));
    }
  }

  /// Leaves L below the diagonal, the targets' rows included, and what is left of each column's
  /// squares on it. Column by column, so that the rows below a pivot overlap with its division.
  GRAMIAN_INLINE void factor() {
    rank_ = Vec(0.0);
    for (Index j = 0; j < size_; ++j) {
      const Index depth = lesser(j, features_);
      const Wides own = lower(j);
      for (Index k = 0; k < depth; ++k) {
        row_.set(k, own[k]);
        own.set(k, own[k] * inverse_pivots_[k]);
      }
      const Wide pivot = less_dot(own[j], own, row_, depth);
      own.set(j, pivot);
      if (j >= features_) continue;
      const Truth kept = Vec(0.0) < pivot.high;
      sure_ = sure_ & (kept | (squares(j) == Vec(0.0)));
      rank_ = rank_ + only_if(kept, Vec(1.0));
      inverse_pivots_.set(j, reciprocal(kept, pivot));
      for (Index i = j + 1; i < size_ && j > 0; ++i) {
        lower(i).set(j, less_dot(lower(i)[j], lower(i), own, j));
      }
    }
  }

  /// Writes the roots of the inverse's diagonal, and the rank. A residual X v has |v_j| at most
  /// |X v| sqrt(inv(A)_jj), so by Cauchy-Schwarz it is longer than its tolerance if
  ///     features * sum resolution_j^2 inv(A)_jj < 1.
  GRAMIAN_INLINE void invert() {
    Vec rounding(0.0);
    Vec condition(0.0);
    for (Index j = 0; j < features_; ++j) {
      // The column of inv(L) is 1, and then minus what this solves for.
      for (Index i = j + 1; i < features_; ++i) row_.set(i, lower(i)[j]);
      const Vec variance = inverse_pivots_[j].high + weighed_solution(j + 1);
      rounding = mul_add(Vec(problem_.resolution[j]), raw_squares(j) * variance, rounding);
      condition = mul_add(squares(j), variance, condition);
      set_at(estimates_, EstimateLayout::error(j), square_root(variance));
    }
    const Vec count(static_cast<double>(features_));
    sure_ =
        sure_ & (count * rounding < Vec(0.5)) & (count * condition < Vec(problem_.most_condition));
    if (!problem_.intercept) find_constant();
    set_at(estimates_, EstimateLayout::rank, choose(sure_, rank_, Vec(-1.0)));
    if (!problem_.intercept) return;

    for (Index j = 0; j < features_; ++j) row_.set(j, means_[j]);
    const Vec variance = Vec(1.0) / vector_at(moments_, moment::weight) + weighed_solution(0);
    set_at(estimates_, EstimateLayout::intercept_error, square_root(variance));
  }

  GRAMIAN_INLINE void solve(Index target, const double* next) {
    const Index y = features_ + target;
    double* out = estimates_ + EstimateLayout{features_}.target(target) * lanes;
    const Wides coef = lower(y);
    Wide intercept = means_[y];
    Vec explained = squares(y);
    for (Index j = features_ - 1; j >= 0; --j) {
      const Wide slope = exact_sum(coef[j].high, coef[j].low);
      coef.set(j, slope);
      for (Index k = 0; k < j; ++k) {
        Wide rest = coef[k];
        take_product(rest, slope, lower(j)[k]);
        coef.set(k, rest);
      }
      set_at(out, EstimateLayout::coef + j, slope.high);
      take_product(intercept, slope, means_[j]);
      explained = mul_add(slope.high * squares(j), slope.high, explained);
    }
    const Vec rss = coef[y].high;
    set_at(out, EstimateLayout::rss, only_if(Vec(problem_.noise) * explained < rss, rss));
    const Vec centered = vector_at(moments_, moment::gram(size_, y, y));
    set_at(out, EstimateLayout::tss,
           problem_.intercept ? centered : choose(spans_constant_, centered, squares(y)));
    set_at(out, EstimateLayout::intercept, intercept.high + intercept.low);
    if (next == nullptr) return;
    for (Index j = 0; j < features_; ++j) {
      take_product(intercept, coef[j], widen(-vector_at(next, 1 + j)));
    }
    set_at(out, EstimateLayout::prediction, intercept.high + intercept.low);
  }

 private:
  [[nodiscard]] GRAMIAN_INLINE Wides lower(Index i) const { return lower_.from(triangle(i)); }
  [[nodiscard]] GRAMIAN_INLINE Vec squares(Index j) const { return squares_[j].high; }
  [[nodiscard]] GRAMIAN_INLINE Vec raw_squares(Index j) const { return squares_[j].low; }

  /// With m the means and W the weight, a column of ones has 1 - W m' inv(A) m of its squares left.
  GRAMIAN_INLINE void find_constant() {
    const Wide weight = wide_at(moments_, moment::weight);
    Wide left = widen(Vec(1.0));
    for (Index i = 0; i < features_; ++i) {
      const Wide z = less_dot(wide_at(moments_, moment::mean(i)), lower(i), row_, i);
      row_.set(i, z);
      take_product(left, term(z, weight), term(z, inverse_pivots_[i]));
    }
    const Vec share = left.high + left.low;
    spans_constant_ = share < Vec(problem_.spans_below);
    sure_ = sure_ & (spans_constant_ | (Vec(problem_.spans_not_above) < share));
  }

  /// Solves L z = `row_` in place, from entry `first` on, and returns z' inv(D) z.
  [[nodiscard]] GRAMIAN_INLINE Vec weighed_solution(Index first) const {
    Vec sum(0.0);
    for (Index i = first; i < features_; ++i) {
      const Wide z = less_dot(row_[i], lower(i).from(first), row_.from(first), i - first);
      row_.set(i, z);
      sum = mul_add(z.high * inverse_pivots_[i].high, z.high, sum);
    }
    return sum;
  }

  const LaneProblem& problem_;
  Index features_;
  Index size_;
  const double* moments_;
  double* estimates_;
  Wides lower_;
  Wides inverse_pivots_;
  Wides means_;
  Wides squares_;  ///< Pairs: a column's squares as they are factored, and about zero.
  Wides row_;
  Truth sure_;
  Truth spans_constant_{};
  Vec rank_;
};

void solve_lanes(const LaneProblem& problem, const double* moments, const double* next,
                 double* work, double* estimates) {
  LaneSolver solver(problem, moments, work, estimates);
  solver.load_system();
  solver.factor();
  solver.invert();
  for (Index t = 0; t < problem.targets; ++t) solver.solve(t, next);
}

}  // namespace

void define_lane_solver(Kernels& table) { table.solve_lanes = solve_lanes; }

}  // namespace GRAMIAN_ISA
}  // namespace gramian::detail
