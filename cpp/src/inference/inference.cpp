#include "gramian/inference.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>
#include <tuple>

#include "inference/basis.hpp"
#include "kernels/kernels.hpp"
#include "solve/absorbed.hpp"
#include "solve/goodness.hpp"
#include "solve/rank.hpp"

namespace gramian {
namespace detail {
namespace {

constexpr double nan = not_a_number;
constexpr double two_pi = 6.283185307179586;
/// A robust variance below this share of the classical one is the rounding of a zero.
constexpr double least_variance = 1e-20;
/// Likewise for the share that rows of leverage 1 have in the classical one.
constexpr double least_unit_leverage = 1e-18;
/// The length, relative to its terms, of a combination of restrictions that counts as none.
constexpr double redundant = 0x1p-48;

Ldlt factor_restrictions(const DDVector& matrix, Index size, const Execution& execution) {
  std::vector<double> resolution(size);
  for (Index i = 0; i < size; ++i) {
    resolution[i] = redundant * std::sqrt(std::abs(matrix.high[packed(i, i)]));
  }
  return {matrix.from(), size, 0, resolution, execution};
}

/// R V R' / sigma^2, packed, where V is the covariance of a Basis or of Errors.
template <class Source>
DDVector covariances(const Source& errors, const std::vector<DDVector>& rows,
                     const Execution& execution) {
  return congruence(rows, [&](const DDVector& a) { return errors.covariance_times(a); }, execution);
}

/// One target's errors under one covariance. Combinations are given in the basis's coordinates.
class Errors {
 public:
  Errors(const Inference& fit, Index target, const Covariance& covariance,
         const Execution& execution)
      : basis_(fit.basis()),
        rule_(fit.collinear()),
        covariance_(covariance),
        execution_(execution),
        target_(target),
        df_(fit.df(covariance)) {
    if (target < 0 || target >= basis_.sums.targets) {
      throw std::invalid_argument("there is no target " + std::to_string(target));
    }
    sigma_ = fit.equations().sigma(target);
  }

  [[nodiscard]] double sigma() const { return sigma_; }
  /// Without residuals every covariance is zero.
  [[nodiscard]] bool robust() const { return !covariance_.high.empty() && sigma_ > 0; }

  /// The covariance, over sigma^2, times `a`.
  [[nodiscard]] DDVector covariance_times(const DDVector& a) const {
    return robust() ? multiply({covariance_.high.data(), covariance_.low.data()}, a)
                    : basis_.covariance_times(a);
  }

  [[nodiscard]] Gap gap(const DDVector& a) const {
    if (!basis_.obstacles(a, rule_).empty()) return Gap::aliased;
    if (df_ <= 0) return Gap::no_freedom;
    if (!robust() || covariance_.pinned_high.empty()) return Gap::none;
    const ConstSpan share{covariance_.pinned_high.data(), covariance_.pinned_low.data()};
    const bool unknown = dot(a, multiply(share, a)).high > least_unit_leverage * basis_.variance(a);
    return unknown ? Gap::pinned : Gap::none;
  }

  /// The standard error, or why there is none.
  [[nodiscard]] std::pair<double, Gap> std_err(const DDVector& a) const {
    if (const Gap why = gap(a); why != Gap::none) return {nan, why};
    const double variance = dot(a, covariance_times(a)).high;
    if (robust() && variance <= least_variance * basis_.variance(a)) return {nan, Gap::no_variance};
    return {sigma_ * std::sqrt(variance), Gap::none};
  }

  [[nodiscard]] FTest test(const std::vector<DDVector>& rows,
                           const std::vector<double>& values) const {
    const auto count = static_cast<Index>(rows.size());
    for (const DDVector& a : rows) {
      if (const Gap why = gap(a); why != Gap::none) return {nan, count, df_, why};
    }
    const auto factor_of_rows = [&](const auto& errors) {
      return factor_restrictions(covariances(errors, rows, execution_), count, execution_);
    };
    const Ldlt classical = factor_of_rows(basis_);
    if (!classical.aliased().empty()) {
      throw std::invalid_argument("restriction " + std::to_string(classical.aliased()[0] + 1) +
                                  " is empty, follows from earlier ones or contradicts them");
    }
    if (!robust()) return wald(classical, rows, values);
    const Ldlt factor = factor_of_rows(*this);
    for (Index i = 0; i < count; ++i) {
      const double inverse = factor.inverse_pivot(i).high;
      if (inverse == 0 || least_variance * inverse >= classical.inverse_pivot(i).high) {
        return {nan, count, df_, Gap::no_variance};
      }
    }
    return wald(factor, rows, values);
  }

  /// The test that the fit is a constant, or zero where the columns span none.
  [[nodiscard]] FTest overall(double explained) const {
    const DDVector& constant = basis_.constant;
    const Index count = basis_.rank - (constant.size() > 0 ? 1 : 0);
    if (df_ <= 0) return {nan, count, df_, Gap::no_freedom};
    if (count == 0) return {nan, count, df_};
    if (!robust()) return {explained / sigma_ / sigma_ / static_cast<double>(count), count, df_};
    if (covariance_.clusters.size() == 1 && static_cast<double>(count) > df_) {
      return {nan, count, df_, Gap::no_variance};
    }
    Index anchor = -1;  // The column that holds most of the constant.
    double most = 0;
    for (Index k = 0; k < constant.size(); ++k) {
      if (!basis_.kept(k)) continue;
      const double share = constant.high[k] / basis_.inverse_squares.high[k] * constant.high[k];
      if (share > most) most = share, anchor = k;
    }
    std::vector<DDVector> rows;
    for (Index k = 0; k < basis_.size(); ++k) {
      if (!basis_.kept(k) || k == anchor) continue;
      DDVector& a = rows.emplace_back(basis_.size());
      a.high[k] = 1;
      if (anchor >= 0) a.set(anchor, -(constant[k] / constant[anchor]));
    }
    return test(rows, std::vector<double>(count));
  }

 private:
  /// F = (Rb - v)' inv(R V R') (Rb - v) / restrictions, given the factor of R V R' / sigma^2.
  [[nodiscard]] FTest wald(const Ldlt& factor, const std::vector<DDVector>& rows,
                           const std::vector<double>& values) const {
    DDVector excess(factor.size());
    for (Index i = 0; i < factor.size(); ++i) {
      excess.set(i, dot(rows[i], basis_.fitted[target_]) + -values[i]);
    }
    DDVector solved = excess;
    factor.solve(solved);
    const double squares = dot(excess, solved).high / sigma_ / sigma_;
    // Without residuals, what is left of a true restriction is rounding: 0 / 0.
    const double scale = basis_.centered(basis_.size() + target_, basis_.size() + target_).high;
    const bool undecided = sigma_ == 0 && dot(excess, solved).high <= redundant * redundant * scale;
    return {undecided ? nan : squares / static_cast<double>(factor.size()), factor.size(), df_};
  }

  const Basis& basis_;
  Collinear rule_;
  const Covariance& covariance_;
  const Execution& execution_;
  Index target_;
  double df_;
  double sigma_ = 0;
};

SolveOptions least_squares(const InferenceOptions& options) {
  SolveOptions plain;
  plain.fit_intercept = options.fit_intercept;
  plain.collinear = options.collinear;
  plain.execution = options.execution;
  plain.absorbed = options.absorbed;
  return plain;
}

}  // namespace
}  // namespace detail

using namespace detail;

Inference::Inference(const Accumulator& sums, const InferenceOptions& options)
    : Inference(sums, solve(sums, least_squares(options)), options) {}

Inference::Inference(const Accumulator& sums, Solution fit, const InferenceOptions& options)
    : collinear_(options.collinear), absorbed_(options.absorbed) {
  const System system = system_of(sums.state(), options.fit_intercept, absorbed_);
  require_solution_of(system, fit);
  basis_ = std::make_shared<const Basis>(
      sums.state(), system, *factor_of(system, fit, options.execution), options.execution);
  goodness_ = std::make_shared<const Goodness>(goodness(system, fit, basis_->constant.size() > 0));
  solution_ = std::make_shared<const Solution>(std::move(fit));
  std::vector<LinearCombination> residuals;
  for (Index y = basis_->size(); y < size_of(basis_->sums); ++y) {
    LinearCombination& e = residuals.emplace_back(basis_->size() + 1);
    e.high[0] = basis_->sums.shift[y];
    e.high.back() = 1;
    kernels().add_scaled(e.to(), {-1, 0}, basis_->prediction(y - basis_->size()).from(),
                         basis_->size());
  }
  const bool frequency = options.weight_kind == WeightKind::frequency;
  const DegreesOfFreedom df{frequency ? sums.weight() : static_cast<double>(sums.rows()),
                            static_cast<double>(basis_->rank) + absorbed_.parameters,
                            absorbed_.nested};
  equations_.reset(
      new Equations{basis_->sums, *basis_, std::move(residuals), solution_->rss, df, frequency});
}

Inference Inference::identified_only() const {
  Inference strict = *this;
  strict.collinear_ = Collinear::min_norm;
  return strict;
}

Index Inference::coefficients() const { return basis_->size() - basis_->first(); }

double Inference::df_resid() const { return equations_->df.residual(); }

double Inference::df(const Covariance& covariance) const {
  const auto fits = [&](const std::vector<double>& high, const std::vector<double>& low) {
    return high.size() == low.size() &&
           (high.empty() || static_cast<Index>(high.size()) == row_start(basis_->size()));
  };
  if (!fits(covariance.high, covariance.low) ||
      !fits(covariance.pinned_high, covariance.pinned_low)) {
    throw std::invalid_argument("the covariance belongs to another fit");
  }
  const std::vector<std::int64_t>& counts = covariance.clusters;
  if (covariance.periods > 0 && df_resid() > 0) return static_cast<double>(covariance.periods - 1);
  if (counts.empty() || df_resid() <= 0) return df_resid();
  return static_cast<double>(*std::min_element(counts.begin(), counts.end()) - 1);
}

Summary Inference::summary(Index target, const Covariance& covariance,
                           const Execution& execution) const {
  const Basis& basis = *basis_;
  const Errors errors(*this, target, covariance, execution);
  Summary out;
  if (basis.intercept) out.coef.push_back(solution_->intercept[target]);
  const auto slopes = solution_->coef.begin() + target * solution_->features;
  out.coef.insert(out.coef.end(), slopes, slopes + solution_->features);
  out.std_err = out.t = out.coef;
  out.gaps.resize(out.coef.size());
  const std::vector<DDVector> units = basis.unit_coordinates(collinear_);
  for_products(coefficients(), errors.robust() ? basis.size() : 0, execution, [&](Index j) {
    std::tie(out.std_err[j], out.gaps[j]) = errors.std_err(units[j]);
    out.t[j] /= out.std_err[j];
  });

  out.n = equations_->df.n;
  out.df_resid = df_resid();
  out.df = df(covariance);
  const bool absorbing = !absorbed_.tss.empty();
  out.centered = absorbing || goodness_->centered;
  out.sigma = errors.sigma();
  const double rss = equations_->rss[target];
  const double tss = absorbing ? absorbed_.tss.at(target) : goodness_->tss[target];
  out.r2 = absorbing ? r_squared(rss, tss) : goodness_->r2[target];
  out.within_r2 = absorbing ? goodness_->r2[target] : nan;
  const double df_total = out.n - (out.centered ? 1 : 0);
  out.adj_r2 = out.df_resid > 0 ? r_squared(rss / out.df_resid, tss / df_total) : nan;
  out.log_likelihood = (equations_->frequency ? 0 : basis.sums.log_weights / 2) -
                       out.n / 2 * (std::log(two_pi * rss / out.n) + 1);
  out.aic = 2 * equations_->df.parameters - 2 * out.log_likelihood;
  out.bic = std::log(out.n) * equations_->df.parameters - 2 * out.log_likelihood;
  out.f = errors.overall(std::max(0.0, goodness_->explained[target]));
  return out;
}

std::vector<double> Inference::matrix(Index target, const Covariance& covariance,
                                      const Execution& execution) const {
  const Errors errors(*this, target, covariance, execution);
  const std::vector<DDVector> units = basis_->unit_coordinates(collinear_);
  const Index size = coefficients();
  std::vector<double> square =
      square_of(covariances(errors, units, execution), size, errors.sigma());
  for (Index i = 0; i < size; ++i) {
    if (errors.std_err(units[i]).second == Gap::none) continue;
    for (Index j = 0; j < size; ++j) square[i * size + j] = square[j * size + i] = nan;
  }
  return square;
}

FTest Inference::f_test(const std::vector<double>& restrictions, const std::vector<double>& values,
                        Index target, const Covariance& covariance,
                        const Execution& execution) const {
  const auto finite = [](const std::vector<double>& all) {
    return std::all_of(all.begin(), all.end(), [](double value) { return std::isfinite(value); });
  };
  if (values.empty() || restrictions.size() != values.size() * coefficients() ||
      !finite(restrictions) || !finite(values)) {
    throw std::invalid_argument("a test needs restrictions of " + std::to_string(coefficients()) +
                                " finite numbers each, and one finite value for each");
  }
  std::vector<DDVector> rows;
  std::vector<double> combination(basis_->size());
  for (auto row = restrictions.begin(); row != restrictions.end(); row += coefficients()) {
    std::copy_n(row, coefficients(), combination.begin() + basis_->first());
    rows.push_back(basis_->coordinates(combination, collinear_));
  }
  return Errors(*this, target, covariance, execution).test(rows, values);
}

std::vector<std::vector<Index>> Inference::dependencies() const {
  std::vector<std::vector<Index>> sets(basis_->size());
  const std::vector<DDVector> units = basis_->unit_coordinates(Collinear::min_norm);
  for (Index j = 0; j < coefficients(); ++j) {
    for (const Index k : basis_->obstacles(units[j], Collinear::min_norm)) sets[k].push_back(j);
  }
  sets.erase(std::remove(sets.begin(), sets.end(), std::vector<Index>()), sets.end());
  return sets;
}

std::vector<double> Inference::variance_inflation() const {
  const Basis& basis = *basis_;
  const std::vector<DDVector> units = basis.unit_coordinates(Collinear::min_norm);
  std::vector<double> factors;
  for (Index j = 1; j < basis.size(); ++j) {
    const DDVector& a = units[j - basis.first()];
    const double squares =
        basis.constant.size() > 0 ? basis.centered(j, j).high : raw_squares(basis.sums, j);
    const double inverse =
        basis.obstacles(a, Collinear::min_norm).empty() ? basis.variance(a) : HUGE_VAL;
    factors.push_back(squares > 0 ? squares * inverse : nan);
  }
  return factors;
}

}  // namespace gramian
