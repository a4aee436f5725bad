#include "solve/system.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "linalg/ldlt.hpp"
#include "rows/batch.hpp"

namespace gramian::detail {
namespace {

/// Results below this share of what they were computed from are noise, and are reported as 0.
constexpr double lost_share = 0x1p-96;

/// The least share of the weight that `weight_norm` is precise enough to tell from none.
constexpr double least_weight_share = 0x1p-46;

/// Column j's length, as far as its rounding can disturb the fit. An intercept takes up the
/// rounding of a row that outweighs all others, so only their weight multiplies the squared mean.
/// Where it is small, that weight is about half of W - sum w^2 / W, and each of their errors is
/// joined by the heavy row's.
double rounded_length(const State& state, Index j, bool intercept) {
  const double weight = state.high[0];
  const double share = 2 * (1 - std::pow(state.weight_norm / weight, 2));
  if (!intercept || share >= 1 || state.rows < 2) return std::sqrt(raw_squares(state, j));
  const DD offset = entry(state, j, 0) / entry(state, 0, 0);
  const double centered = std::abs((entry(state, j, j) - offset * entry(state, j, 0)).high);
  const double mean = state.shift[j] + offset.high;
  return std::sqrt(centered + std::max(share, least_weight_share) * weight * mean * mean);
}

void refuse_underflow(const State& state) {
  if (state.high[0] < smallest_weight) throw bad_value_at(Fault::too_small, -1, 0, state.features);
  for (Index j = 1; j < size_of(state); ++j) {
    if (raw_squares(state, j) >= smallest_squares) continue;
    bool zeros = state.shift[j] == 0 && entry(state, j, j).high == 0;
    const Index others = j > state.features ? 1 + state.features : size_of(state);
    for (Index i = 0; i < others && zeros; ++i) zeros = entry(state, i, j).high == 0;
    if (!zeros) throw bad_value_at(Fault::too_small, -1, j, state.features);
  }
}

}  // namespace

System::System(const State& state, bool fit_intercept, const std::vector<double>& lengths,
               Index held)
    : features(state.features),
      targets(held),
      intercept(fit_intercept),
      weighted(state.high[0] != static_cast<double>(state.rows) || state.log_weights != 0),
      rows(state.rows),
      weight(entry(state, 0, 0)),
      gram(Packing{features}.start(features + targets)),
      mean(features + targets),
      totals(intercept ? 0 : features),
      about_means(intercept ? 0 : features + targets),
      noise(features + targets),
      resolution(features + targets),
      fine_resolution(features + targets),
      sums_(features + 1),
      shift_(features + 1) {
  if (state.rows == 0) throw std::invalid_argument("there are no rows to fit");
  refuse_underflow(state);
  for (Index i = 0; i < features + targets; ++i)
    take_column(state, i + 1, i, lengths.empty() ? NAN : lengths[i]);
}

void System::take_targets(const State& state, const Index* chosen, Index count) {
  targets = count;
  for (Index t = 0; t < count; ++t) take_column(state, 1 + features + chosen[t], features + t, NAN);
}

void System::take_column(const State& state, Index place, Index i, double length) {
  const Kernels& kernel = kernels();
  const double drift = std::sqrt(std::max(1.0, static_cast<double>(state.rows) / steady_rows));
  const DD sum = entry(state, place, 0);
  // The row's last entry is its square. For that, a target stands right after the features.
  const Index last = std::min(i, features);
  sums_.set(last, sum);
  shift_.high[last] = state.shift[place];
  const Span row = gram.to(Packing{features}.start(i));
  const ConstSpan given = gram_from(state, packing_of(state).start(place) + 1);
  std::copy_n(given.high, last + 1, row.high);
  std::copy_n(given.low, last + 1, row.low);
  const double raw = intercept ? 0 : raw_squares(state, place);
  noise[i] = arithmetic_noise * std::sqrt(std::max(std::abs(row.high[last]), raw));
  if (std::isnan(length)) length = rounded_length(state, place, intercept);
  const double share = relative_resolution(state.rounding[place]);
  resolution[i] = noise[i] * drift + length * share;
  fine_resolution[i] = noise[i] * drift + length * relative_resolution(0);
  if (i < features) coarsest = std::max(coarsest, share);
  const DD offset = sum / weight;
  if (intercept) {
    mean.set(i, offset + shift_.high[last]);
    kernel.add_scaled(row, -offset, sums_.from(), last + 1);
  } else {
    about_means.set(i, (*this)(i, i) - offset * sum);
    const DD total = sum + weight * shift_.high[last];
    if (i < features) totals.set(i, total);
    kernel.add_scaled(row, shift_[last], sums_.from(), last + 1);
    kernel.add_scaled(row, total, shift_.from(), last + 1);
  }
}

System::System(const System& whole, const std::vector<Index>& columns,
               const std::vector<Index>& chosen)
    : features(static_cast<Index>(columns.size())),
      targets(static_cast<Index>(chosen.size())),
      intercept(whole.intercept),
      weighted(whole.weighted),
      rows(whole.rows),
      weight(whole.weight),
      gram(Packing{features}.start(features + targets)),
      mean(features + targets),
      about_means(intercept ? 0 : features + targets),
      coarsest(whole.coarsest) {
  std::vector<Index> source = columns;
  for (const Index target : chosen) source.push_back(whole.features + target);
  for (Index i = 0, k = 0; i < features + targets; ++i) {
    for (Index j = 0; j < std::min(i, features); ++j) gram.set(k++, whole(source[i], source[j]));
    gram.set(k++, whole(source[i], source[i]));
    mean.set(i, whole.mean[source[i]]);
    if (!intercept) about_means.set(i, whole.about_means[source[i]]);
    fine_resolution.push_back(whole.fine_resolution[source[i]]);
    noise.push_back(whole.noise[source[i]]);
    resolution.push_back(whole.resolution[source[i]]);
  }
}

System System::of_targets(const std::vector<Index>& chosen) const {
  std::vector<Index> all(features);
  std::iota(all.begin(), all.end(), 0);
  return {*this, all, chosen};
}

DDVector System::products(Index j) const {
  DDVector side(features);
  for (Index i = 0; i < features; ++i) side.set(i, (*this)(i, j));
  return side;
}

DD System::residual_squares(Index target, const DDVector& coef) const {
  const Kernels& kernel = kernels();
  const Index y = features + target;
  const DD fitted = kernel.dot(multiply(gram.from(), coef).from(), coef.from(), features);
  const DD shared = kernel.dot(target_row(target), coef.from(), features);
  return ((*this)(y, y) - shared) + (fitted - shared);
}

double System::rss_noise(Index target, const double* coef) const {
  double squares = std::pow(noise[features + target], 2);
  for (Index j = 0; j < features; ++j) squares += std::pow(coef[j] * noise[j], 2);
  return squares / 16;
}

double System::rss(Index target, const DDVector& coef) const {
  const double squares = residual_squares(target, coef).high;
  return squares > rss_noise(target, coef) ? squares : 0;
}

DD System::tss(Index target, bool centered) const {
  const Index y = features + target;
  const DD squares = centered ? centered_squares(y) : (*this)(y, y);
  return squares.high > noise[y] * noise[y] / 16 ? squares : DD{0, 0};
}

double System::negligible_squares(Index target) const {
  return negligible_share(coarsest) * tss(target, true).high +
         std::pow(noise[features + target], 2);
}

Solution System::blank_solution(Index count) const {
  Solution fit;
  fit.features = fit.rank = features;
  fit.targets = count;
  fit.center.assign(mean.high.begin(), mean.high.begin() + features);
  fit.coef = zeros(features * count);
  for (std::vector<double>* each : {&fit.intercept, &fit.rss, &fit.tss, &fit.level})
    each->resize(count);
  return fit;
}

void System::write_target(Index target, Span coef, double rss, Solution& fit, Index place) const {
  const Index y = features + target;
  fit.tss[place] = tss(target, false).high;
  const bool constant = fit.tss[place] == 0;
  fit.rss[place] = constant ? 0 : rss;
  const double least = constant ? HUGE_VAL : lost_share * noise[y];
  double size = std::abs(mean.high[y]);
  double off_center = 0;
  for (Index j = 0; j < features; ++j) {
    if (std::abs(coef.high[j]) * noise[j] < least) coef.high[j] = coef.low[j] = 0;
    off_center += coef.high[j] * mean.low[j];
    size += std::abs(coef.high[j] * mean.high[j]);
  }
  std::copy_n(coef.high, features, fit.coef.begin() + place * features);
  const double at_zero =
      (mean[y] - kernels().dot({coef.high, coef.low}, mean.from(), features)).high;
  fit.intercept[place] = std::abs(at_zero) > lost_share * size ? at_zero : 0;
  fit.level[place] = (mean[y] + -off_center).high;
}

Solution System::solution(std::vector<DDVector> coefs, const std::vector<double>& known_rss) const {
  Solution fit = blank_solution(targets);
  for (Index t = 0; t < targets; ++t)
    write_target(t, coefs[t].to(), known_rss.empty() ? rss(t, coefs[t]) : known_rss[t], fit, t);
  return fit;
}

void require_solution_of(const System& system, const Solution& fit) {
  const auto count = [](const auto& values) { return static_cast<Index>(values.size()); };
  const auto is_feature = [&](Index j) { return j >= 0 && j < system.features; };
  if (fit.features != system.features || count(fit.coef) != system.features * system.targets ||
      count(fit.rss) != system.targets || count(fit.intercept) != system.targets ||
      !std::all_of(fit.aliased.begin(), fit.aliased.end(), is_feature) ||
      (fit.factor && fit.factor->size() != system.features)) {
    throw std::invalid_argument("the solution belongs to other sums");
  }
}

}  // namespace gramian::detail
