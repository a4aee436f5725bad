// Small fits in double-double, one problem to a lane. A problem is settled only where the general
// solver is sure to decide its rank in the same way. The others are left to that solver.
#include "kernels/lane_factor.hpp"

namespace gramian::detail {
inline namespace GRAMIAN_ISA {
namespace {

class LaneSolver : LaneFactor {
 public:
  GRAMIAN_INLINE LaneSolver(const LaneProblem& given, const double* sums, double* work,
                            double* estimates)
      : LaneFactor(given, sums, work, false),
        estimates_(estimates),
        spare_{work + lane_work({features, size}) / 2 * lanes} {}

  GRAMIAN_INLINE void run(const double* next) {
    invert();
    if (any_collinear && any(Vec(0.0) < doubtful)) test_doubtful();
    if (any_collinear && problem.identified_only) find_null_vectors();
    for (Index t = 0; t < problem.targets; ++t) solve(t, next);
    set_at(estimates_, EstimateLayout::rank, choose(sure, rank, Vec(-1.0)));
  }

 private:
  /// Writes the roots of the inverse's diagonal. A residual X v has |v_j| at most
  /// |X v| sqrt(inv(A)_jj), so by Cauchy-Schwarz it is longer than its tolerance if
  ///     features * sum resolution_j^2 inv(A)_jj < 1.
  GRAMIAN_INLINE void invert() {
    const bool rough = features >= least_rough && features <= most_rough;
    const Truth enough = rough ? invert_in_double() : Vec(0.0) < Vec(0.0);
    const bool refine = !rough || any(unless(enough));
    Vec rounding(0.0);
    Vec condition(0.0);
    for (Index j = 0; j < features; ++j) {
      Vec variance = rough ? vector_at(estimates_, EstimateLayout::error(j)) : Vec(0.0);
      if (refine) {
        // The column of inv(L) is 1, and then minus what this solves for.
        for (Index i = j + 1; i < features; ++i) row.set(i, lower(i)[j]);
        variance = choose(enough, variance, inverse_pivots[j].high + weighed_solution(j + 1));
      }
      const double share = problem.noise + problem.resolution[j];
      rounding = mul_add(Vec(share * share), raw_squares(j) * variance, rounding);
      condition = mul_add(squares(j), variance, condition);
      set_at(estimates_, EstimateLayout::error(j), square_root(variance));
    }
    const Vec count(static_cast<double>(features));
    sure = sure & (count * rounding < Vec(0.5)) & (count * condition < Vec(problem.most_condition));
    if (!problem.intercept) return find_constant();

    for (Index j = 0; j < features; ++j) row.set(j, means[j]);
    const Vec variance = Vec(1.0) / vector_at(moments, moment::weight) + weighed_solution(0);
    set_at(estimates_, EstimateLayout::intercept_error, square_root(variance));
  }

  /// Writes the inverse's diagonal from L's high parts, and gives where that is precise enough.
  /// With p features, substitution errs by at most eps sqrt(p^3 sum A_jj inv(A)_jj).
  GRAMIAN_INLINE Truth invert_in_double() {
    Vec condition(0.0);
    for (Index j = 0; j < features; ++j) {
      Vec variance = inverse_pivots[j].high;
      for (Index i = j + 1; i < features; ++i) {
        const Wides own = lower(i);
        Vec z = -own[j].high;
        for (Index k = j + 1; k < i; ++k) z = mul_add(-own[k].high, vector_at(row.data, k), z);
        set_at(row.data, i, z);
        variance = mul_add(z * inverse_pivots[i].high, z, variance);
      }
      condition = mul_add(squares(j), variance, condition);
      set_at(estimates_, EstimateLayout::error(j), variance);
    }
    const auto cube = static_cast<double>(features * features * features);
    return Vec(cube) * condition < Vec(most_amplified * most_amplified);
  }

  /// Doubtful columns stay aliased where chance plainly explains what keeping them would gain. For
  /// d of them, the surprise that `chance_explains` measures is at most loss df / rss - d.
  void test_doubtful() {
    const LaneFactor full(problem, moments, spare_.data, true);
    const Vec df =
        vector_at(moments, moment::rows) - full.rank - Vec(problem.intercept ? 1.0 : 0.0);
    const Vec most = doubtful + Vec(problem.most_surprise);
    Truth chance = full.sure & (full.rank == rank + doubtful);
    for (Index y = features; y < size; ++y) {
      const Wide rss = full.any_row(y)[features];
      const Vec loss = (any_row(y)[features] - rss).high;
      chance = chance & ((df < Vec(0.5)) | (loss * df < most * rss.high) |
                         (loss < Vec(problem.negligible) * centered_squares(y)));
    }
    sure = sure & (chance | (doubtful == Vec(0.0)));
  }

  /// Aliased column j, which is X c, gives the null vector (c, -1). An estimate that moves along it
  /// by more than rounding explains is not identified, and loses its error.
  void find_null_vectors() {
    for (Index j = 0; j < features; ++j) {
      const Truth aliased = Vec(0.0) < tolerance(j);
      inverse_norms().set(j, widen(Vec(0.0)));
      if (!any(aliased)) continue;
      const Wides null = null_vector(j);
      regress(j, null);
      const auto lose_error = [&](Index at, Vec moved) {
        const Vec error = vector_at(estimates_, at);
        const Truth open =
            aliased & unless(constant(j)) & (tolerance(j) * error < magnitude(moved));
        set_at(estimates_, at, choose(open & (Vec(0.0) < error), Vec(-1.0), error));
      };
      if (problem.intercept) {
        lose_error(EstimateLayout::intercept_error, less_dot(means[j], null, means, j).high);
      }
      for (Index k = 0; k < j; ++k) {
        lose_error(EstimateLayout::error(k), null[k].high);
        // As in solve/min_norm.cpp, a term that only explains rounding becomes 0.
        const Truth real = tolerance(j) < magnitude(null[k].high) * square_root(squares(k));
        null.set(k, choose(aliased & real, null[k], widen(Vec(0.0))));
      }
      if (!problem.least_norm) continue;
      null.set(j, widen(only_if(aliased, Vec(-1.0))));
      project_out(null, j);
      inverse_norms().set(j, reciprocal(aliased, -less_dot(widen(Vec(0.0)), null, null, j + 1)));
      sure = sure & (unless(aliased) | (Vec(least_inverse_norm) < inverse_norms()[j].high));
    }
  }

  /// Gram-Schmidt: makes x orthogonal to the null vectors of the first `count` columns.
  void project_out(Wides x, Index count) const {
    for (Index j = 0; j < count; ++j) {
      const Truth aliased = Vec(0.0) < tolerance(j);
      if (!any(aliased)) continue;
      const Wides null = null_vector(j);
      const Wide share = less_dot(widen(Vec(0.0)), null, x, j + 1) * inverse_norms()[j];
      for (Index k = 0; k <= j; ++k) x.set(k, choose(aliased, x[k] + term(share, null[k]), x[k]));
    }
  }

  /// The RSS, or 0 where it is below the noise that these coefficients leave in it.
  [[nodiscard]] GRAMIAN_INLINE Vec above_noise(Vec rss, Index y) const {
    return only_if(rss_noise(y) < rss, rss);
  }
  [[nodiscard]] GRAMIAN_INLINE Vec rss_noise(Index y) const {
    const Wides coef = any_row(y);
    Vec sum = squares(y);
    for (Index j = 0; j < features; ++j)
      sum = mul_add(coef[j].high * squares(j), coef[j].high, sum);
    return Vec(problem.noise * problem.noise / 16) * sum;
  }

  /// Moves target y's coefficients to those of least norm, and gives their RSS. A lane where that
  /// is not as good as `rss` is in doubt.
  Vec minimise_norm(Index y, Vec rss) {
    const Wides coef = any_row(y);
    project_out(coef, features);
    Wide sum = entry(y, y);
    for (Index i = 0; i < features; ++i) {
      Wide pull = entry(y, i);
      for (Index j = 0; j < i; ++j) take_product(pull, entry(i, j), coef[j]);
      pull = {pull.high + pull.high, pull.low + pull.low};
      take_product(pull, entry(i, i), coef[i]);
      take_product(sum, exact_sum(pull.high, pull.low), coef[i]);
    }
    const Vec least = above_noise(sum.high + sum.low, y);
    const Vec tss = centered_squares(y);
    const Vec allowed = Vec(problem.rss_slack) * square_root(rss) * square_root(tss) +
                        Vec(problem.negligible) * tss;
    sure = sure & unless(collinear & unless(magnitude(least - rss) + rss_noise(y) < allowed));
    return choose(collinear, least, rss);
  }

  GRAMIAN_INLINE void solve(Index target, const double* next) {
    const Index y = features + target;
    double* out = estimates_ + EstimateLayout{features}.target(target) * lanes;
    const Wides coef = any_row(y);
    substitute_back(coef, features);
    Vec rss = above_noise(coef[features].high, y);
    if (any_collinear && problem.least_norm) rss = minimise_norm(y, rss);
    Wide intercept = means[y];
    for (Index j = features - 1; j >= 0; --j) {
      set_at(out, EstimateLayout::coef + j, coef[j].high);
      take_product(intercept, coef[j], means[j]);
    }
    set_at(out, EstimateLayout::rss, rss);
    const Vec centered = centered_squares(y);
    set_at(out, EstimateLayout::tss,
           problem.intercept ? centered : choose(spans_constant_, centered, squares(y)));
    set_at(out, EstimateLayout::intercept, intercept.high + intercept.low);
    if (next == nullptr) return;
    for (Index j = 0; j < features; ++j) {
      take_product(intercept, coef[j], widen(-vector_at(next, 1 + j)));
    }
    set_at(out, EstimateLayout::prediction, intercept.high + intercept.low);
  }

  /// With m the means and W the weight, a column of ones has 1 - W m' inv(A) m of its squares left.
  GRAMIAN_INLINE void find_constant() {
    const Wide weight = wide_at(moments, moment::weight);
    Wide left = widen(Vec(1.0));
    for (Index i = 0; i < features; ++i) {
      const Wide z = less_dot(wide_at(moments, moment::mean(i)), lower(i), row, i);
      row.set(i, z);
      take_product(left, term(z, weight), term(z, inverse_pivots[i]));
    }
    const Vec share = left.high + left.low;
    spans_constant_ = share < Vec(problem.spans_below);
    sure = sure & (spans_constant_ | (Vec(problem.spans_not_above) < share));
  }

  /// Solves L z = `row` in place, from entry `first` on, and returns z' inv(D) z.
  [[nodiscard]] GRAMIAN_INLINE Vec weighed_solution(Index first) const {
    Vec sum(0.0);
    for (Index i = first; i < features; ++i) {
      const Wide z = less_dot(row[i], lower(i).from(first), row.from(first), i - first);
      row.set(i, z);
      sum = mul_add(z.high * inverse_pivots[i].high, z.high, sum);
    }
    return sum;
  }

  [[nodiscard]] GRAMIAN_INLINE Wides inverse_norms() const { return spare_; }
  [[nodiscard]] GRAMIAN_INLINE Wides null_vector(Index j) const {
    return spare_.from(features + triangle(j));
  }

  /// An error of this many eps leaves 12 digits. Fewer features would gain little from working in
  /// double, and more would seldom be within that bound.
  static constexpr double most_amplified = 4000;
  static constexpr Index least_rough = 6;
  static constexpr Index most_rough = 55;
  /// Projecting along a longer null vector would cancel too many of the coefficients' digits.
  static constexpr double least_inverse_norm = 1e-16;

  double* estimates_;
  Wides spare_;  ///< The second half of the work space: another factor, and then the null vectors.
  Truth spans_constant_{};
};

void solve_lanes(const LaneProblem& problem, const double* moments, const double* next,
                 double* work, double* estimates) {
  LaneSolver(problem, moments, work, estimates).run(next);
}

}  // namespace

void define_lane_solver(Kernels& table) { table.solve_lanes = solve_lanes; }

}  // namespace GRAMIAN_ISA
}  // namespace gramian::detail
