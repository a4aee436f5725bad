#include "solve/wide_solver.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <atomic>
#include <cmath>
#include <map>
#include <numeric>
#include <stdexcept>
#include <string>
#include <utility>

#include "solve/condition.hpp"
#include "solve/penalty.hpp"
#include "solve/sparse_dual.hpp"

namespace gramian::detail {
namespace {

/// A factor in double is used down to this eigenvalue, where a refinement still gains four digits.
constexpr double least_eigenvalue = 1e-11;
constexpr int most_refinements = 8;
/// Targets that are solved together. Each pass over X serves them all.
constexpr std::size_t together = 1024;
/// The bound on the promise's error at which a solution is taken. The true error is far less.
constexpr double tolerance = 2e-12;
/// Results below this share of what they were computed from are noise, and are reported as 0.
constexpr double lost_share = 0x1p-96;

using Values = Eigen::Map<const Eigen::ArrayXd>;

/// Some targets' solutions of the dual equations, while they are refined.
class Refinement {
 public:
  Refinement(const WideRows& data, const RowEquations& dual, double alpha, Solution& fit,
             const Execution& execution)
      : data_(data),
        dual_(dual),
        alpha_(alpha),
        fit_(fit),
        execution_(execution),
        squares_(data.squares.data(), data.features()),
        widest_(data.features() > 0 ? std::sqrt(squares_.maxCoeff()) : 0) {}

  /// Solves for these targets, given their right sides. Tells whether all have settled.
  bool run(const Index* targets, std::vector<DDVector> sides) {
    targets_.assign(targets, targets + sides.size());
    sides_ = std::move(sides);
    a_.resize(sides_.size());
    std::vector<double> errors(a_.size());
    for_targets(dual_.cycles_per_solve(), [&](Index k, const Execution& own) {
      a_[k] = DDVector(data_.rows());
      a_[k].high = sides_[k].high;
      const auto [level, error] = dual_.solve(a_[k].high, 0, false, own);
      fit_.level[targets_[k]] = level;
      errors[k] = error;
      if (std::isnan(error)) failed_ = true;
    });
    if (!failed_ && *std::min_element(errors.begin(), errors.end()) < HUGE_VAL) {
      data_.combine_rows(a_, coefs(), execution_);
      retire(0, [&](Index k, const Execution&) { return accurate(k, errors[k]); });
    }
    return refine({});
  }

  /// The same for a fit of one target, from this a.
  bool resume(DDVector side, DDVector a, const Shrink& shrink) {
    targets_ = {0};
    sides_ = {std::move(side)};
    a_ = {std::move(a)};
    return refine(shrink);
  }

 private:
  bool refine(const Shrink& shrink) {
    for (int round = 0; round < most_refinements && !a_.empty() && !failed_; ++round) {
      const std::vector<DDVector> fitted = data_.combine_exactly(a_, coefs(), execution_, shrink);
      retire(dual_.cycles_per_solve(),
             [&](Index k, const Execution& own) { return correct(k, fitted[k], own); });
    }
    return a_.empty();
  }

  /// Calls work(k, execution) for each target that is left.
  template <class Work>
  void for_targets(double cycles, Work work) {
    const auto count = static_cast<Index>(a_.size());
    const int threads = threads_for(execution_, count, cycles * static_cast<double>(count));
    parallel_for(count, threads, execution_, [&](Index k, int thread) {
      if (failed_) return;
      work(k, Execution{threads == 1 ? execution_.threads : 1,
                        thread == 0 ? execution_.poll : nullptr});
    });
  }

  [[nodiscard]] std::vector<double*> coefs() const {
    std::vector<double*> starts;
    starts.reserve(targets_.size());
    for (const Index t : targets_) starts.push_back(fit_.coef.data() + t * fit_.features);
    return starts;
  }

  /// Whether the promise holds if no coefficient is off by more than `error`.
  [[nodiscard]] bool accurate(Index k, double error) const {
    const Values coef(fit_.coef.data() + targets_[k] * fit_.features, fit_.features);
    const double largest = fit_.features > 0 ? (coef * squares_ * coef).maxCoeff() : 0;
    return widest_ * error <= tolerance * std::sqrt(largest);
  }

  /// Corrects a and b, and tells whether the coefficients in hand did not need that.
  bool correct(Index k, const DDVector& fitted, const Execution& execution) {
    DDVector& a = a_[k];
    double& level = fit_.level[targets_[k]];
    std::vector<double> step(data_.rows());
    DD total{0, 0};
    for (Index i = 0; i < data_.rows(); ++i) {
      const DD residual = a[i] * alpha_ / DD{data_.present.weights[i], 0};
      step[i] = (sides_[k][i] - fitted[i] - residual + -level).high;
      total = total + a[i];
    }
    const RowEquations::Solved solved = dual_.solve(step, -total.high, true, execution);
    if (std::isnan(solved.error)) {
      failed_ = true;
      return false;
    }
    level += solved.level;
    for (Index i = 0; i < data_.rows(); ++i) a.set(i, a[i] + step[i]);
    const double moved = dual_.length(step);
    return moved <= tolerance * dual_.length(a.high) && accurate(k, 4 * moved);
  }

  /// Finishes the targets for which done(k, execution).
  template <class Done>
  void retire(double cycles, Done done) {
    std::vector<char> finished(a_.size());
    cycles += static_cast<double>(data_.features() + data_.rows());
    for_targets(cycles, [&](Index k, const Execution& own) {
      if (!done(k, own)) return;
      finished[k] = 1;
      const auto scaled = alpha_ * Values(a_[k].high.data(), data_.rows());
      fit_.rss[targets_[k]] +=
          (scaled / Values(data_.present.weights.data(), data_.rows()) * scaled).sum();
    });
    const auto remove = [&](auto& values) {
      std::size_t left = 0;
      for (std::size_t k = 0; k < values.size(); ++k) {
        if (finished[k] == 0) std::swap(values[left++], values[k]);
      }
      values.resize(left);
    };
    remove(a_);
    remove(sides_);
    remove(targets_);
  }

  const WideRows& data_;
  const RowEquations& dual_;
  double alpha_;
  Solution& fit_;
  const Execution& execution_;
  Values squares_;
  double widest_;
  std::atomic<bool> failed_{false};
  std::vector<Index> targets_;
  std::vector<DDVector> sides_;
  std::vector<DDVector> a_;
};

void note_condition(Solution& fit, double squared_condition) {
  set_condition(fit, std::max(squared_condition, fit.condition * fit.condition));
}

/// A solution of zeros, for `count` targets from `first` on.
Solution blank_solution(const WideRows& data, Index first, Index count) {
  Solution fit;
  fit.features = fit.rank = data.features();
  fit.targets = count;
  fit.coef = zeros(fit.features * count);
  fit.level.resize(count);
  fit.rss.resize(count);
  fit.tss.assign(data.tss.begin() + first, data.tss.begin() + first + count);
  fit.center = data.center;
  return fit;
}

/// Moves each level from the response to the target itself, and adds the intercepts.
void finish(const WideRows& data, Index first, Solution& fit, const Execution& execution) {
  const Index size = data.features();
  const std::vector<double> none(data.columns.dense.empty() ? 0 : size);
  fit.intercept.resize(fit.targets);
  const int threads = threads_for(execution, fit.targets, static_cast<double>(fit.coef.size()));
  parallel_for(fit.targets, threads, execution, [&](Index t, int) {
    const double* coef = fit.coef.data() + t * size;
    const DD level = exact_sum(fit.level[t], data.y_center[first + t]);
    const DD at_zero = level - kernels().dot({coef, none.data()}, {fit.center.data(), none.data()},
                                             Index(none.size()));
    fit.level[t] = level.high;
    fit.intercept[t] = at_zero.high;
    if (fit.rss[t] <= lost_share * lost_share * fit.tss[t]) fit.rss[t] = 0;
  });
}

}  // namespace

std::optional<Solution> refine_shrunk(const WideRows& data, const RowEquations& dual, Index target,
                                      DDVector a, double level, const Shrink& shrink,
                                      const SolveOptions& options) {
  Solution fit = blank_solution(data, target, 1);
  fit.level[0] = level;
  Refinement refinement(data, dual, options.alpha, fit, options.execution);
  if (!refinement.resume(data.responses[target], std::move(a), shrink)) return std::nullopt;
  note_condition(fit, dual.squared_condition());
  finish(data, target, fit, options.execution);
  return fit;
}

void require_ridge(const Grid& grid, const SolveOptions& options) {
  for (const double alpha : grid.alphas) require_penalty("alpha", alpha);
  if (options.l1 != 0 || options.positive || grid.l1s != Grid{}.l1s) {
    throw std::invalid_argument("l1 and positive need the sums of an Accumulator, and its folds");
  }
}

View weights_of_all_rows(const WideRows& data, const std::vector<double>& weights) {
  std::vector<double> all(data.x.rows());
  for (Index i = 0; i < data.rows(); ++i) all[data.present.numbers[i]] = weights[i];
  return view(std::move(all));
}

WideSolver::WideSolver(const WideRows& data, const SolveOptions& options)
    : data_(data), options_(options) {
  if (data.rows() == 0) throw std::invalid_argument("there are no rows to fit");
  if (options.fit_intercept != data.intercept) {
    throw std::invalid_argument("fit_intercept must be the same as when the rows were summed");
  }
}

void WideSolver::find_rank() {
  if (!kept_.empty() || basis_) return;
  // The first columns nearly always span the rows, which their own sums show sooner.
  const Index most = data_.rows() - Index{data_.intercept};
  const Columns first = leading_features(data_.x, most);
  if (first.cols() == most && most > 0 && most < max_features) {
    const View weights = weights_of_all_rows(data_, data_.present.weights);
    Accumulator sums(most);
    sums.add(first, view(std::vector<double>(first.rows())),
             {weights, Missing::raise, options_.execution, true});
    SolveOptions plain;
    plain.fit_intercept = data_.intercept;
    plain.collinear = Collinear::drop;
    plain.execution = options_.execution;
    if (gramian::solve(sums, plain).aliased.empty()) {
      kept_.resize(most);
      return std::iota(kept_.begin(), kept_.end(), 0);
    }
  }
  RowBasis& basis = basis_.emplace(data_, data_.coarse() ? Rounding::own_types : Rounding::float64);
  for (Index j = 0; j < data_.features() && !basis.full(); ++j) {
    if (basis.examine(j) > 0) {
      basis.keep();
      kept_.push_back(j);
    }
    if (options_.execution.poll) options_.execution.poll();
  }
}

const Pivoted& WideSolver::pivoted(bool ridge) {
  std::optional<Pivoted>& known = ridge ? with_ridge_ : without_ridge_;
  if (known) return *known;
  std::vector<Index> candidates(data_.features());
  std::iota(candidates.begin(), candidates.end(), 0);
  if (ridge) return known.emplace(data_, Rounding::arithmetic, candidates, options_.execution);
  find_rank();
  const bool dropping = options_.collinear == Collinear::drop;
  // Where the kept columns span all rows, every dependence is exact.
  const Rounding rounding =
      basis_ && !basis_->full() && !dropping ? basis_->rounding() : Rounding::float64;
  return known.emplace(data_, rounding, dropping ? kept_ : candidates, options_.execution);
}

bool WideSolver::solve_by(const RowEquations& dual, double alpha, const std::vector<Index>& targets,
                          Solution& fit) const {
  Refinement refinement(data_, dual, alpha, fit, options_.execution);
  for (std::size_t first = 0; first < targets.size(); first += together) {
    std::vector<DDVector> sides;
    for (std::size_t k = first; k < std::min(targets.size(), first + together); ++k) {
      DDVector& y = sides.emplace_back(data_.responses[targets[k]]);
      // Dependent rows can be left out once y is replaced by its fitted values.
      const bool dependent = alpha == 0 && basis_ && !basis_->full();
      fit.rss[targets[k]] = dependent ? basis_->keep_fitted_part(y) : 0;
    }
    if (!refinement.run(&targets[first], std::move(sides))) return false;
  }
  note_condition(fit, dual.squared_condition());
  return true;
}

bool WideSolver::solve_dual(double alpha, const std::vector<Index>& targets, Solution& fit) const {
  if (alpha > 0 && !data_.columns.by_rows.values.empty()) {
    const SparseDual sparse(data_, alpha, static_cast<Index>(targets.size()), options_.execution);
    if (sparse.promising() && solve_by(sparse, alpha, targets, fit)) return true;
    try {
      static_cast<void>(data_.gram(options_.execution));
    } catch (const TooManyFeatures& error) {
      throw TooManyFeatures(std::string(error.what()) +
                            ". Conjugate gradients need far less, but a better condition: scale "
                            "the columns to like sizes, or raise alpha");
    }
  }
  const Index n = data_.rows();
  const Index rank = alpha > 0 ? n : static_cast<Index>(kept_.size()) + Index{data_.intercept};
  const Dual dual(data_, alpha, options_.execution);
  return dual.has_rank(rank, least_eigenvalue, rank == n) && solve_by(dual, alpha, targets, fit);
}

void WideSolver::solve_pivoted(double alpha, const std::vector<Index>& targets, Solution& fit) {
  const Pivoted& factored = pivoted(alpha > 0);
  const Ldlt factor = factored.factor(alpha, options_.execution);
  for (const Index t : targets) {
    const auto [level, rss] = factored.solve(factor, alpha, t, fit.coef.data() + t * fit.features);
    fit.level[t] = level.high;
    fit.rss[t] = rss;
    if (options_.execution.poll) options_.execution.poll();
  }
  note_condition(fit, factored.squared_condition(factor, alpha));
}

Solution WideSolver::solve(const std::vector<double>& alphas) {
  require_ridge({alphas}, options_);
  require_one_each(alphas, data_.targets());
  Solution fit = blank_solution(data_, 0, data_.targets());
  std::map<double, std::vector<Index>> targets_of;
  for (Index t = 0; t < fit.targets; ++t) targets_of[alphas[t]].push_back(t);
  for (const auto& [alpha, targets] : targets_of) {
    if (alpha == 0) find_rank();
    const bool dropping = alpha == 0 && options_.collinear == Collinear::drop;
    const bool by_dual = !dropping && solve_dual(alpha, targets, fit);
    if (!by_dual) solve_pivoted(alpha, targets, fit);
    if (alpha > 0) continue;
    // Nearly dependent first columns have so wide a tolerance that it can hide what later ones add.
    const bool in_order = by_dual || pivoted(false).kept().size() == kept_.size();
    std::vector<bool> kept(fit.features);
    for (const Index j : in_order ? kept_ : pivoted(false).kept()) kept[j] = true;
    for (Index j = 0; j < fit.features; ++j) {
      if (!kept[j]) fit.aliased.push_back(j);
    }
  }
  fit.rank = fit.features - static_cast<Index>(fit.aliased.size());
  finish(data_, 0, fit, options_.execution);
  return fit;
}

}  // namespace gramian::detail
