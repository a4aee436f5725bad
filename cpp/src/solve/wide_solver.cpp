#include "solve/wide_solver.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "solve/condition.hpp"
#include "solve/penalty.hpp"

namespace gramian::detail {
namespace {

/// A factor in double is used down to this eigenvalue, where a refinement still gains four digits.
constexpr double least_eigenvalue = 1e-11;
constexpr int most_refinements = 8;
/// Down to this one, as in the plain pass, a solution may do without refinement.
constexpr double plain_eigenvalue = 1.0 / 2048;
/// The bound on the promise's error at which a solution is taken. The true error is far less.
constexpr double tolerance = 2e-12;
/// Results below this share of what they were computed from are noise, and are reported as 0.
constexpr double lost_share = 0x1p-96;

/// Some targets' solutions of the dual equations, while they are refined.
class Refinement {
 public:
  Refinement(const WideRows& data, const Dual& dual, double alpha, Solution& fit)
      : data_(data), dual_(dual), alpha_(alpha), fit_(fit), spreads_(data.squares) {
    for (double& spread : spreads_) spread = std::sqrt(spread);
    for (const double spread : spreads_) widest_ = std::max(widest_, spread);
  }

  /// Solves for these targets, given their right sides. Tells whether all have settled.
  bool run(const Index* targets, std::vector<DDVector> sides, const Execution& execution) {
    targets_.assign(targets, targets + sides.size());
    sides_ = std::move(sides);
    a_.assign(sides_.size(), DDVector(data_.rows()));
    for (std::size_t k = 0; k < a_.size(); ++k) {
      a_[k].high = sides_[k].high;
      fit_.level[targets_[k]] = dual_.solve(a_[k].high);
    }
    if (dual_.inverse_norm() * plain_eigenvalue <= 1) {
      data_.combine_rows(a_, coefs(), execution);
      // Each scaled entry is off by a few roundings, and |Z'a|^2 is at most a's quadratic form.
      const double error =
          0x1p-52 * std::sqrt(static_cast<double>(data_.rows()) * dual_.inverse_norm());
      retire([&](std::size_t k) { return accurate(k, error * dual_.length(a_[k].high)); });
    }
    for (int round = 0; round < most_refinements && !a_.empty(); ++round) {
      const std::vector<DDVector> fitted = data_.combine_exactly(a_, coefs(), execution);
      retire([&](std::size_t k) { return correct(k, fitted[k]); });
    }
    return a_.empty();
  }

 private:
  [[nodiscard]] std::vector<double*> coefs() const {
    std::vector<double*> starts;
    starts.reserve(targets_.size());
    for (const Index t : targets_) starts.push_back(fit_.coef.data() + t * fit_.features);
    return starts;
  }

  /// Whether the promise holds if no coefficient is off by more than `error`.
  [[nodiscard]] bool accurate(std::size_t k, double error) const {
    const double* coef = fit_.coef.data() + targets_[k] * fit_.features;
    double largest = 0;
    for (Index j = 0; j < fit_.features; ++j) {
      largest = std::max(largest, std::abs(coef[j]) * spreads_[j]);
    }
    return widest_ * error <= tolerance * largest;
  }

  /// Corrects a and b, and tells whether the coefficients in hand did not need that.
  bool correct(std::size_t k, const DDVector& fitted) {
    DDVector& a = a_[k];
    double& level = fit_.level[targets_[k]];
    std::vector<double> step(data_.rows());
    DD total{0, 0};
    for (Index i = 0; i < data_.rows(); ++i) {
      const DD residual = a[i] * alpha_ / DD{data_.present.weights[i], 0};
      step[i] = (sides_[k][i] - fitted[i] - residual + -level).high;
      total = total + a[i];
    }
    level += dual_.solve(step, -total.high);
    for (Index i = 0; i < data_.rows(); ++i) a.set(i, a[i] + step[i]);
    const double moved = dual_.length(step);
    return moved <= tolerance * dual_.length(a.high) && accurate(k, 4 * moved);
  }

  /// Finishes the targets for which done(k).
  template <class Done>
  void retire(Done done) {
    for (std::size_t k = a_.size(); k-- > 0;) {
      if (!done(k)) continue;
      for (Index i = 0; i < data_.rows(); ++i) {
        fit_.rss[targets_[k]] +=
            std::pow(alpha_ * a_[k].high[i] / std::sqrt(data_.present.weights[i]), 2);
      }
      const auto remove = [&](auto& values) { values.erase(values.begin() + Index(k)); };
      remove(a_);
      remove(sides_);
      remove(targets_);
    }
  }

  const WideRows& data_;
  const Dual& dual_;
  double alpha_;
  Solution& fit_;
  std::vector<double> spreads_;
  double widest_ = 0;
  std::vector<Index> targets_;
  std::vector<DDVector> sides_;
  std::vector<DDVector> a_;
};

void note_condition(Solution& fit, double squared_condition) {
  set_condition(fit, std::max(squared_condition, fit.condition * fit.condition));
}

/// Moves each level from the response to the target itself, and adds the intercepts.
void finish(const WideRows& data, Solution& fit) {
  const Index size = data.features();
  const std::vector<double> none(size);
  for (Index t = 0; t < fit.targets; ++t) {
    const double* coef = fit.coef.data() + t * size;
    const DD level = exact_sum(fit.level[t], data.y_center[t]);
    const DD at_zero =
        level - kernels().dot({coef, none.data()}, {fit.center.data(), none.data()}, size);
    fit.level[t] = level.high;
    fit.intercept.push_back(at_zero.high);
    if (fit.rss[t] <= lost_share * lost_share * fit.tss[t]) fit.rss[t] = 0;
  }
}

}  // namespace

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

bool WideSolver::solve_dual(double alpha, const std::vector<Index>& targets, Solution& fit) {
  const Index n = data_.rows();
  const Index rank = alpha > 0 ? n : static_cast<Index>(kept_.size()) + Index{data_.intercept};
  const Dual dual(data_, alpha, options_.execution);
  if (!dual.has_rank(rank, least_eigenvalue, rank == n)) return false;
  Refinement refinement(data_, dual, alpha, fit);
  for (std::size_t first = 0; first < targets.size(); first += block_rows) {
    std::vector<DDVector> sides;
    for (std::size_t k = first; k < std::min<std::size_t>(targets.size(), first + block_rows);
         ++k) {
      DDVector& y = sides.emplace_back(data_.responses[targets[k]]);
      // Dependent rows can be left out once y is replaced by its fitted values.
      if (basis_ && rank < n) fit.rss[targets[k]] = basis_->keep_fitted_part(y);
    }
    if (!refinement.run(&targets[first], std::move(sides), options_.execution)) return false;
  }
  note_condition(fit, dual.squared_condition());
  return true;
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
  Solution fit;
  fit.features = data_.features();
  fit.targets = data_.targets();
  fit.coef = zeros(fit.features * fit.targets);
  fit.level.resize(fit.targets);
  fit.rss.resize(fit.targets);
  fit.tss = data_.tss;
  fit.center = data_.center;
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
  finish(data_, fit);
  return fit;
}

}  // namespace gramian::detail
