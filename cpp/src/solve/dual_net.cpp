// With a as in dual.hpp, an elastic net's coefficients are soft(Z'a), where soft moves each value
// towards 0 by cut = threshold / alpha, and stops there. The a that sums to 0 and minimises
//
//     alpha a' inv(W) a / 2 - a'y + |soft(Z'a)|^2 / 2
//
// is found by Newton's method. While the features S in use keep their signs s, the minimum is that
// of a ridge on those features, for the target y + cut Z_S s.
#include "solve/dual_net.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "solve/sparse_dual.hpp"
#include "solve/wide_solver.hpp"

namespace gramian::detail {
namespace {

/// Most problems take under ten steps. One that is nearly a lasso may take many more.
constexpr int most_steps = 50;
/// The steps before it: one for so many rows, since a factor's cost grows faster than a pass's.
constexpr Index rows_per_pass = 16;
constexpr Index most_passes = 30;
constexpr double least_eigenvalue = 1e-7;
/// Z_S Z_S' is summed anew once so many times a diagonal entry has been subtracted from it.
constexpr double most_cancelled = 1024;
/// An entry of Z'a that is within this share of its largest possible value from the cut is a tie.
constexpr double tied_share = 1e-11;
/// The line search halves a step until it gains, and then bisects.
constexpr int most_halvings = 60;
constexpr int bisections = 5;

using Array = Eigen::ArrayXd;
using Values = Eigen::Map<const Array>;

class DualNet {
 public:
  DualNet(const WideRows& data, Index target, const SolveOptions& options)
      : data_(data),
        options_(options),
        target_(target),
        cut_(data.weight * options.l1 / DD{options.alpha, 0}),
        y_(data.responses[target].high.data(), data.rows()),
        weights_(data.present.weights.data(), data.rows()),
        a_(Array::Zero(data.rows())),
        combined_(Array::Zero(data.features())),
        summed_(Array::Zero(data.features())),
        cancelled_(Array::Zero(data.rows())) {}

  std::optional<Solution> run(const WorkingSet& guess) {
    signs_ = Values(guess.coef.data(), data_.features()).sign();
    bool has_point = (signs_ == 0).all();  // Other signs come with no a to step from.
    if (has_point) approach(guess);
    DDVector goal(data_.rows());
    Array combined(data_.features());
    for (int step = 0; step < most_steps; ++step) {
      double level = 0;
      std::unique_ptr<RowEquations> dual = solve_by_entries(goal.high, level);
      if (!dual) dual = solve_by_factor(goal.high, level);
      if (!dual) break;
      const Values a(goal.high.data(), data_.rows());
      guess.combine_rows(goal.high, combined.data());
      if (!combined.allFinite()) break;
      if ((soft(combined).sign() == signs_).all()) {
        if (has_tie(a, combined)) break;
        return refine(*dual, std::move(goal), level);
      }
      if (!std::exchange(has_point, true)) {
        a_ = a;
        combined_ = combined;
      } else {
        advance(a - a_, combined - combined_);
      }
      signs_ = soft(combined_).sign();
    }
    return std::nullopt;
  }

 private:
  /// Nonlinear conjugate gradients from 0. Under a strong ridge, a few passes over X settle the
  /// signs that Newton's method would take several factors to.
  void approach(const WorkingSet& passes) {
    const Index rows = data_.rows();
    Array direction = Array::Zero(rows);
    Array earlier = Array::Zero(rows);
    Array moved(data_.features());
    double before = HUGE_VAL;
    for (Index step = 0; step < std::min(most_passes, 1 + rows / rows_per_pass); ++step) {
      Array slope = options_.alpha * a_ / weights_ - y_;
      const Array coef = soft(combined_);
      if (step > 0 && !passes.add_fitted({coef.begin(), coef.end()}, slope.data())) return;
      if (data_.intercept) slope -= (slope * weights_).sum() / data_.weight.high;
      const double kept = std::max(0.0, (slope * weights_ * (slope - earlier)).sum() / before);
      direction = kept * direction - slope * weights_ / options_.alpha;
      before = (slope * weights_ * slope).sum();
      earlier = slope;
      passes.combine_rows({direction.begin(), direction.end()}, moved.data());
      if (!moved.allFinite()) return;
      advance(direction, moved);
      const Array signs = soft(combined_).sign();
      if ((signs == signs_).all()) return;
      signs_ = signs;
    }
  }

  /// These two solve the ridge of the present signs, and give its equations, or else nothing.
  std::unique_ptr<RowEquations> solve_by_entries(std::vector<double>& a, double& level) {
    const Transposed& columns = data_.columns;
    if (columns.by_rows.values.empty() || !sums_.empty()) return nullptr;
    // The steps must also beat a factor of the features in use, if those are fewer than the rows.
    const double sooner = std::pow(static_cast<double>(data_.rows()) / (signs_.abs().sum() + 1), 3);
    auto dual = std::make_unique<SparseDual>(data_, options_.alpha,
                                             1 + std::llround(std::min(sooner / 4, 1e9)),
                                             options_.execution, signs_.data());
    if (!dual->promising()) return nullptr;
    std::copy(y_.begin(), y_.end(), a.begin());
    columns.by_rows.for_each(
        [&](Index i, Index j, double value) { a[i] += cut_.high * signs_[j] * value; });
    ColumnValues column;
    for (const Index j : columns.dense) {
      if (signs_[j] == 0) continue;
      data_.read_feature(j, column);
      for (Index i = 0; i < data_.rows(); ++i)
        a[i] += cut_.high * signs_[j] * column.values.high[i];
    }
    const RowEquations::Solved solved = dual->solve(a, 0, false, options_.execution);
    level = solved.level;
    return std::isnan(solved.error) ? nullptr : std::move(dual);
  }

  std::unique_ptr<RowEquations> solve_by_factor(std::vector<double>& a, double& level) {
    const Index rows = data_.rows();
    const bool few =
        sums_.empty() && !data_.columns.by_rows.values.empty() && (signs_ != 0).count() < rows;
    if (few || !data_.has_room()) return nullptr;
    update_sums();
    auto dual = std::make_unique<Dual>(data_, options_.alpha, options_.execution, &sums_);
    if (!dual->has_rank(rows, least_eigenvalue)) return nullptr;
    for (Index i = 0; i < rows; ++i) a[i] = y_[i] + cut_.high * sums_[packed(rows, i)];
    level = dual->solve(a).level;
    return dual;
  }

  [[nodiscard]] Array soft(const Array& values) const {
    return values - values.min(cut_.high).max(options_.positive ? -HUGE_VAL : -cut_.high);
  }

  /// Goes to about the minimum along a step in a, which moves Z'a by `moved`.
  void advance(const Array& step, const Array& moved) {
    const Array residuals = options_.alpha * step / weights_;
    const double slope = (residuals * a_ - step * y_).sum();
    const double curvature = (residuals * step).sum();
    const auto rises = [&](double t) {
      return slope + t * curvature + (soft(combined_ + t * moved) * moved).sum() > 0;
    };
    double length = 1;
    for (int k = 0; k < most_halvings && rises(length); ++k) length /= 2;
    double gap = length < 1 ? length : 0;
    for (int k = 0; k < bisections && gap > 0; ++k) {
      gap /= 2;
      if (!rises(length + gap)) length += gap;
    }
    // Just beyond the minimum, the features that ended the descent are in use.
    a_ += (length + gap) * step;
    combined_ += (length + gap) * moved;
  }

  void update_sums() {
    const Index rows = data_.rows();
    sums_.resize(row_start(rows + 1));
    const auto add = [&](const Array& some, double times) {
      if ((some == 0).all()) return;
      const std::vector<double> part = data_.gram_of(some.data(), options_.execution);
      for (std::size_t k = 0; k < part.size(); ++k) sums_[k] += times * part[k];
      for (Index i = 0; i < rows && times < 0; ++i) cancelled_[i] += part[packed(i, i)];
    };
    add((signs_ != summed_).select(signs_, 0), 1);
    add((signs_ != summed_).select(summed_, 0), -1);
    summed_ = signs_;
    for (Index i = 0; i < rows; ++i) {
      const double left = sums_[packed(i, i)] + options_.alpha / weights_[i];
      if (cancelled_[i] <= most_cancelled * left) continue;
      sums_ = data_.gram_of(signs_.data(), options_.execution);
      cancelled_.setZero();
      break;
    }
  }

  [[nodiscard]] bool has_tie(const Array& a, const Array& combined) const {
    const double length = (a / weights_.sqrt()).matrix().stableNorm();
    const Values squares(data_.squares.data(), data_.features());
    return ((combined.abs() - cut_.high).abs() <= tied_share * length * squares.sqrt()).any();
  }

  [[nodiscard]] std::optional<Solution> refine(const RowEquations& dual, DDVector a,
                                               double level) const {
    const auto shrink = [&](DD value) {
      const double sign = options_.positive || value.high > 0 ? 1 : -1;
      const DD rest = value - cut_ * sign;
      return sign * rest.high > 0 ? rest : DD{0, 0};
    };
    std::optional<Solution> fit =
        refine_shrunk(data_, dual, target_, std::move(a), level, shrink, options_);
    if (fit && (Values(fit->coef.data(), fit->features).sign() != signs_).any()) fit.reset();
    return fit;
  }

  const WideRows& data_;
  const SolveOptions& options_;
  Index target_;
  DD cut_;
  Values y_;
  Values weights_;
  Array a_;
  Array combined_;  ///< Z'a.
  Array signs_;
  Array summed_;  ///< The signs that `sums_` is `gram_of`.
  Array cancelled_;
  std::vector<double> sums_;
};

}  // namespace

std::optional<Solution> solve_dual_net(const WideRows& data, Index target, const WorkingSet& guess,
                                       const SolveOptions& options) {
  return DualNet(data, target, options).run(guess);
}

}  // namespace gramian::detail
