#include "many/fitter.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>

#include "inference/basis.hpp"
#include "rows/pass.hpp"
#include "solve/equation.hpp"
#include "solve/goodness.hpp"
#include "solve/min_norm.hpp"
#include "solve/rank.hpp"
#include "sums/sum_batch.hpp"

namespace gramian {

Fits::Fits(Index count, Index features, Index targets) {
  for (auto* values : {&coef, &std_err}) values->resize(count * targets * features);
  for (auto* values : {&intercept, &intercept_std_err, &sigma, &r2})
    values->resize(count * targets);
  df_resid.resize(count);
  rows.resize(count);
  dropped.resize(count);
  rank.resize(count);
  status.resize(count);
  aliased.resize(count * features);
}

FitOutput Fits::output() {
  return {coef.data(),    std_err.data(), intercept.data(), intercept_std_err.data(),
          sigma.data(),   r2.data(),      df_resid.data(),  rows.data(),
          dropped.data(), rank.data(),    status.data(),    aliased.data()};
}

namespace detail {
namespace {

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
/// Below this bound on the squared condition, a fit is sure to have `least_digits`.
constexpr double harmless_condition = 1e22;
/// Lanes look for dependences whose terms are up to this many times as long as the column that they
/// explain, and leave others to the general solver. More would test more columns in vain.
constexpr double largest_dependence = 4096;

}  // namespace

Fitter::Fitter(Index features, Index targets, const FitOptions& options, const FitOutput& out)
    : features_(features), targets_(targets), options_(options), out_(out) {}

void Fitter::fit(Index i, const Accumulator& sums, const Execution& execution) const {
  if (sums.rows() == 0) return skip(i, 0, sums.dropped(), Status::too_few_rows);
  std::vector<double> estimates(EstimateLayout{features_}.target(targets_));
  const Status status = estimate(sums, nullptr, {estimates.data(), 1}, execution);
  if (status == Status::out_of_range) return skip(i, sums.rows(), sums.dropped(), status);
  std::array counts{static_cast<double>(sums.rows()), static_cast<double>(sums.dropped()),
                    sums.weight()};
  write(i, {estimates.data(), 1}, {counts.data(), 1}, status);
}

void Fitter::skip(Index i, std::int64_t rows, std::int64_t dropped, Status why) const {
  for (double* values : {out_.coef, out_.std_err}) {
    std::fill_n(values + i * targets_ * features_, targets_ * features_, nan);
  }
  for (double* values : {out_.intercept, out_.intercept_std_err, out_.sigma, out_.r2}) {
    std::fill_n(values + i * targets_, targets_, nan);
  }
  out_.df_resid[i] = nan;
  out_.rows[i] = rows;
  out_.dropped[i] = dropped;
  out_.rank[i] = 0;
  out_.status[i] = why;
  if (out_.aliased != nullptr) std::fill_n(out_.aliased + i * features_, features_, 0);
}

Status Fitter::estimate(const Accumulator& sums, const Lane* next, Lane estimates,
                        const Execution& execution) const {
  SolveOptions solving;
  solving.fit_intercept = options_.fit_intercept;
  solving.collinear = options_.collinear;
  solving.execution = execution;
  std::optional<System> system;
  try {
    system.emplace(sums.state(), options_.fit_intercept);
  } catch (const BadValue&) {
    return Status::out_of_range;
  }
  const Solution fit = solve_system(*system, solving);
  const auto factor = factor_of(*system, fit, execution);
  const bool centered = spans_constant(*system, *factor);
  const auto rank = static_cast<double>(fit.rank);
  estimates[EstimateLayout::rank] = rank;
  for (Index t = 0; t < targets_; ++t) {
    const Lane own{&estimates[EstimateLayout{features_}.target(t)], estimates.stride};
    own[EstimateLayout::rss] = fit.rss[t];
    own[EstimateLayout::tss] = system->tss(t, centered).high;
    own[EstimateLayout::intercept] = fit.intercept[t];
    DD prediction{fit.level[t], 0};
    for (Index j = 0; j < features_; ++j) {
      const double coef = own[EstimateLayout::coef + j] = fit.coef[t * features_ + j];
      if (next != nullptr)
        prediction = prediction + exact_sum((*next)[1 + j], -fit.center[j]) * coef;
    }
    own[EstimateLayout::prediction] = prediction.high;
  }
  for (Index j = 0; j < features_; ++j) estimates[EstimateLayout::error(j)] = nan;
  if (df_resid(static_cast<double>(sums.rows()), sums.weight(), rank) > 0) {
    const Collinear rule = options_.identified_only ? Collinear::min_norm : options_.collinear;
    const Basis basis(sums.state(), *system, *factor, execution);
    Index at = EstimateLayout::intercept_error + basis.first();
    for (const DDVector& unit : basis.unit_coordinates(rule)) {
      estimates[at++] = basis.obstacles(unit, rule).empty() ? std::sqrt(basis.variance(unit)) : nan;
    }
  }
  // As in the lanes, an error of 0 marks an aliased column.
  for (const Index j : fit.aliased) estimates[EstimateLayout::error(j)] = 0;
  return fit.digits < least_digits ? Status::inaccurate : Status::ok;
}

double Fitter::df_resid(double rows, double weight, double rank) const {
  const double n = options_.weight_kind == WeightKind::frequency ? weight : rows;
  return std::max(0.0, n - rank - (options_.fit_intercept ? 1 : 0));
}

template <bool Single>
GRAMIAN_INLINE void Fitter::write(Index i, Lane estimates, Lane counts, Status status,
                                  double scale) const {
  const Index features = Single ? 1 : features_;
  const Index targets = Single ? 1 : targets_;
  const double rows = counts[moment::rows];
  const double rank = estimates[EstimateLayout::rank];
  const double df = df_resid(rows, counts[moment::weight] * scale, rank);
  out_.df_resid[i] = df;
  out_.rows[i] = static_cast<std::int64_t>(rows);
  out_.dropped[i] = static_cast<std::int64_t>(counts[moment::dropped]);
  out_.rank[i] = static_cast<std::int32_t>(rank);
  out_.status[i] = status == Status::ok && out_.rank[i] < features ? Status::collinear : status;
  for (Index j = 0; j < features && out_.aliased != nullptr; ++j) {
    out_.aliased[i * features + j] = estimates[EstimateLayout::error(j)] == 0 ? 1 : 0;
  }
  for (Index t = 0; t < targets; ++t) {
    const Lane own{&estimates[EstimateLayout{features}.target(t)], estimates.stride};
    const Index at = i * targets + t;
    const double rss = own[EstimateLayout::rss];
    const double tss = own[EstimateLayout::tss];
    const double sigma = df > 0 ? std::sqrt(rss / df) : nan;
    out_.sigma[at] = scale == 1 ? sigma : sigma * std::sqrt(scale);
    out_.r2[at] = r_squared({rss, 0}, {tss, 0});
    out_.intercept[at] = own[EstimateLayout::intercept];
    const auto scaled = [&](Index k) { return estimates[k] > 0 ? sigma * estimates[k] : nan; };
    out_.intercept_std_err[at] =
        options_.fit_intercept ? scaled(EstimateLayout::intercept_error) : nan;
    for (Index j = 0; j < features; ++j) {
      out_.coef[at * features + j] = own[EstimateLayout::coef + j];
      out_.std_err[at * features + j] = scaled(EstimateLayout::error(j));
    }
  }
}

State described(const Batch& batch) {
  State sums = zero_state(batch.features, batch.targets);
  describe_columns(batch, sums);
  return sums;
}

LaneFitter::LaneFitter(State columns, const FitOptions& options, const FitOutput& out, Index depth)
    : Fitter(columns.features, columns.targets, options, out),
      work_(lane_work(shape_of(columns))),
      estimates_(EstimateLayout{features_}.target(targets_), depth),
      sums_(std::move(columns)),
      steps_(depth) {
  double finest = 0x1p-10;
  double coarsest = 0;
  for (Index j = 1; j <= features_; ++j) {
    resolution_.push_back(relative_resolution(sums_.rounding[j]));
    finest = std::min(finest, resolution_.back());
    coarsest = std::max(coarsest, resolution_.back());
  }
  problem_.features = features_;
  problem_.targets = targets_;
  problem_.intercept = options.fit_intercept;
  problem_.least_norm = options.collinear == Collinear::min_norm;
  problem_.identified_only = problem_.least_norm || options.identified_only;
  problem_.fine_resolution = relative_resolution(0);
  problem_.noise = arithmetic_noise;
  problem_.steady_rows = steady_rows;
  problem_.small_pivot = std::pow(largest_dependence * (arithmetic_noise + coarsest), 2);
  problem_.last_bits = last_bits_share(coarsest);
  problem_.most_surprise = -2 * std::log(false_alarms_in_last_bits / static_cast<double>(targets_));
  problem_.rss_slack = rss_slack(coarsest);
  problem_.negligible = negligible_share(coarsest);
  // The terms of a constant are together as long as it is, so its tolerance is at least the finest
  // resolution's share of that length.
  problem_.spans_below = std::pow(arithmetic_noise + finest, 2);
  problem_.spans_not_above = std::pow(constant_margin(coarsest), 2);
  problem_.least_squares = smallest_squares;
  problem_.most_squares = largest_squares;
  problem_.least_weight = smallest_weight;
  problem_.most_condition = harmless_condition;
}

void LaneFitter::solve(double* moments, double* next, Index step) {
  steps_[step] = {moments, next};
  problem_.resolution = resolution_.data();
  kernel_.solve_lanes(problem_, moments, next, work_[0], estimates_[step]);
}

bool LaneFitter::write_lane(Index i, Index lane, double scale, Index step) {
  const Lane moments{steps_[step].moments + lane, kernel_.lanes};
  const Lane estimates = estimates_.lane(lane, step);
  const double rows = moments[moment::rows];
  Status status = rows > 0 ? Status::ok : Status::too_few_rows;
  if (rows > 0 && estimates[EstimateLayout::rank] < 0) {
    double* all = steps_[step].next;
    const Lane next{all != nullptr ? all + lane : nullptr, kernel_.lanes};
    status = load_sums(moments, sums_)
                 ? estimate(Accumulator(sums_), all != nullptr ? &next : nullptr, estimates, {1})
                 : Status::out_of_range;
  }
  if (status == Status::too_few_rows || status == Status::out_of_range) {
    skip(i, static_cast<std::int64_t>(rows), static_cast<std::int64_t>(moments[moment::dropped]),
         status);
    return false;
  }
  write(i, estimates, moments, status, scale);
  return true;
}

Index LaneFitter::write_steps(Index i, Index lane, Index step, Index count, double* next) const {
  const auto write_all = [&](auto single) {
    const Index targets = single ? 1 : targets_;
    for (Index k = 0; k < count; ++k) {
      const Lane moments{steps_[step + k].moments + lane, kernel_.lanes};
      const Lane estimates = estimates_.lane(lane, step + k);
      if (!(moments[moment::rows] > 0 && estimates[EstimateLayout::rank] >= 0)) return k;
      write<single>(i + k, estimates, moments, Status::ok);
      for (Index t = 0; t < targets; ++t) *next++ = prediction(lane, t, step + k);
    }
    return count;
  };
  return features_ == 1 && targets_ == 1 ? write_all(std::true_type{})
                                         : write_all(std::false_type{});
}

/// With sums s and products G about a shift c, and weight w, the means are c + s / w and the
/// products about them G - s s' / w.
void write_moments(const State& sums, Lane moments) {
  const auto set = [&](Index offset, DD value) {
    moments[offset] = value.high;
    moments[offset + 1] = value.low;
  };
  const Index size = sums.features + sums.targets;
  moments[moment::rows] = static_cast<double>(sums.rows);
  moments[moment::dropped] = static_cast<double>(sums.dropped);
  set(moment::weight, entry(sums, 0, 0));
  for (Index i = 0; i < size && sums.rows > 0; ++i) {
    const DD offset = entry(sums, 1 + i, 0) / entry(sums, 0, 0);
    set(moment::mean(i), offset + DD{sums.shift[1 + i], 0});
    for (Index k = 0; k <= std::min(i, sums.features); ++k) {
      const Index j = k < sums.features ? k : i;
      set(moment::gram(shape_of(sums), i, j),
          entry(sums, 1 + i, 1 + j) - offset * entry(sums, 1 + j, 0));
    }
  }
}

/// The shift is each mean's high part, so its low part is what remains of the column's mean.
bool load_sums(Lane moments, State& sums) {
  const auto at = [&](Index offset) { return DD{moments[offset], moments[offset + 1]}; };
  const Index size = sums.features + sums.targets;
  sums.dropped = static_cast<std::int64_t>(moments[moment::dropped]);
  sums.rows = static_cast<std::int64_t>(moments[moment::rows]);
  set_entry(sums, 0, 0, at(moment::weight));
  for (Index i = 0; i < size; ++i) {
    sums.shift[1 + i] = at(moment::mean(i)).high;
    const DD sum = at(moment::weight) * at(moment::mean(i)).low;
    set_entry(sums, 1 + i, 0, sum);
    for (Index k = 0; k <= std::min(i, sums.features); ++k) {
      const Index j = k < sums.features ? k : i;
      set_entry(sums, 1 + i, 1 + j,
                at(moment::gram(shape_of(sums), i, j)) + sum * at(moment::mean(j)).low);
    }
  }
  for (Index j = 0; j <= size; ++j) {
    if (too_large(sums, j)) return false;
  }
  return true;
}

}  // namespace detail
}  // namespace gramian
