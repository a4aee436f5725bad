#include "solve/rank.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/kernels.hpp"
#include "linalg/rank_rule.hpp"

namespace gramian::detail {
namespace {

/// Rounding errors are largest in the largest rows. Where the noise is too, as with amounts of
/// money, chance explains more than the F test allows: up to this many residual variances.
constexpr double uneven_noise = 300;
/// A column whose spread is below this share of its length has rows of like size, as years do.
constexpr double even_spread = 0.1;

struct Doubtful {
  Index column;
  ResidualKind kind;
  bool needed = false;  ///< Whether it would be kept if it were the only one.
  double gain = 0;      ///< The share of the RSS that it would remove, summed over the targets.
};

std::shared_ptr<const Ldlt> factor_without(const System& system, const std::vector<Index>& aliased,
                                           std::vector<double> resolution,
                                           const Execution& execution) {
  for (const Index j : aliased) resolution[j] = HUGE_VAL;
  return std::make_shared<const Ldlt>(system.gram.from(), system.features, 0, resolution,
                                      execution);
}

double df_resid(const System& system, Index rank) {
  return static_cast<double>(system.rows - rank - (system.intercept ? 1 : 0));
}

bool is_doubtful(const System& system, const Ldlt& factor, Index j) {
  const double length = factor.residual_length(j);
  return system.coarse() && length > system.fine_resolution[j] &&
         length > factor.tolerance(j, system.fine_resolution);
}

/// The doubtful columns, with those first that seem to carry the most signal. With r a column's
/// residual on the kept ones, it would lower the RSS by (r'y)^2 / r'r.
std::vector<Doubtful> find_doubtful(const System& system, const Ldlt& factor,
                                    const Execution& execution) {
  const Index size = system.features;
  std::vector<Doubtful> doubtful;
  for (const Index j : factor.aliased()) {
    if (!is_doubtful(system, factor, j)) continue;
    doubtful.push_back({j, residual_kind(system, j, factor.residual_length(j))});
  }
  if (doubtful.empty()) return doubtful;

  const auto regress = [&](Index j) {
    DDVector coef = system.products(j);
    factor.solve(coef);
    return coef;
  };
  const auto with_residual = [&](const DDVector& products, Index j, const DDVector& coef, Index i) {
    return (system(i, j) - kernels().dot(products.from(), coef.from(), size)).high;
  };
  std::vector<DDVector> coefs(system.targets);
  std::vector<double> rss(system.targets);
  for (Index t = 0; t < system.targets; ++t) {
    coefs[t] = regress(size + t);
    rss[t] = system.rss(t, coefs[t]);
  }
  const Index rank = size - static_cast<Index>(factor.aliased().size()) + 1;
  for (auto& [j, kind, needed, gain] : doubtful) {
    const DDVector products = system.products(j);
    const DDVector coef = regress(j);
    const double squares = with_residual(products, j, coef, j);
    const double bound = rank_tolerance(system.fine_resolution[j], coef.high.data(), size,
                                        [&](Index i) { return system.fine_resolution[i]; });
    const bool spanned = !(squares > bound * bound);
    needed = spanned;  // See `testable` below.
    for (Index t = 0; t < system.targets && !spanned; ++t) {
      const double shared = with_residual(products, size + t, coefs[t], j);
      const double removed = std::min(rss[t], shared / squares * shared);
      if (rss[t] > 0) gain += removed / rss[t];
      if (!chance_explains(system, t, {removed, 1, rss[t] - removed, rank, kind})) needed = true;
    }
    if (execution.poll) execution.poll();
  }
  std::stable_sort(doubtful.begin(), doubtful.end(), [](const Doubtful& a, const Doubtful& b) {
    return std::pair(a.kind != ResidualKind::large, b.gain) <
           std::pair(b.kind != ResidualKind::large, a.gain);
  });
  return doubtful;
}

bool is_likely_rounding(const System& system, const Ldlt& factor, Index j) {
  const DDVector terms = factor.residual(j);
  double squares = 0;
  Index spare = system.rows - Index{system.intercept};
  for (Index i = 0; i <= j; ++i) {
    squares += std::pow(terms.high[i] * system.resolution[i], 2);
    spare -= Index{factor.keeps(i)};
  }
  const double spread = std::sqrt(std::abs(system.centered_squares(j).high));
  return factor.residual_length(j) <= likely_rounding(squares, spare, system.rows, spread);
}

/// How many of the doubtful columns to keep: none, if chance explains what they add together.
/// Otherwise their type has hidden real signal, and the last few may go only if they add no more
/// than one column of noise might.
///
/// With the doubtful columns after the kept ones, and z = inv(L) X'y, column k lowers the RSS by
/// z_k^2 / D_k.
Index count_needed(const System& system, const Ldlt& factor, const std::vector<Doubtful>& doubtful,
                   const Execution& execution) {
  if (doubtful.size() == 1) return doubtful[0].needed ? 1 : 0;
  std::vector<Index> order = factor.kept();
  const auto kept = static_cast<Index>(order.size());
  for (const Doubtful& entry : doubtful) order.push_back(entry.column);
  const System sorted(system, order, 0);
  const Index size = sorted.features;
  const Ldlt full(sorted.gram.from(), size, 0, sorted.fine_resolution, execution);
  const Index rank = size - static_cast<Index>(full.aliased().size());

  if (df_resid(system, rank) <= 0 && kept < rank &&
      std::all_of(
          doubtful.begin(), doubtful.end(),
          [&](const Doubtful& entry) {
            return is_likely_rounding(system, factor, entry.column);
          })) {
    return 0;
  }

  std::vector<bool> enough(doubtful.size() + 1, true);
  DDVector z(size);
  for (Index t = 0; t < system.targets; ++t) {
    const Index y = system.features + t;
    for (Index k = 0; k < size; ++k) z.set(k, system(y, order[k]));
    full.substitute_forward(z);
    const auto gain = [&](Index k) { return z[k] * full.inverse_pivot(k) * z[k]; };
    DD rss = system(y, y);
    for (Index k = 0; k < size; ++k) rss = rss - gain(k);
    Loss loss{0, 0, std::max(0.0, rss.high), rank};
    for (Index k = size - 1; k >= kept; --k) {
      if (full.keeps(k)) {
        loss.squares += gain(k).high;
        loss.columns += 1;
        loss.kind = std::min(loss.kind, doubtful[k - kept].kind);
      }
      const bool all = k == kept;
      Loss judged = loss;
      if (!all) judged.columns = 1;
      // Columns that others span exactly are left to float64's rule, which finds true null vectors.
      const bool testable = loss.columns > 0 && (all || df_resid(system, rank) > 0);
      if (!testable || !chance_explains(system, t, judged)) enough[k - kept] = false;
    }
  }
  return std::find(enough.begin(), enough.end(), true) - enough.begin();
}

}  // namespace

ResidualKind residual_kind(const System& system, Index j, double residual_length) {
  const double spread = std::sqrt(std::abs(system.centered_squares(j).high));
  const double share = last_bits_share(system.coarsest);
  if (residual_length > std::min(2 * system.resolution[j], share * spread))
    return ResidualKind::large;
  const double squares = system(j, j).high + system.weight.high * std::pow(system.mean.high[j], 2);
  const bool even = !system.weighted && spread < even_spread * std::sqrt(squares);
  return even ? ResidualKind::last_bits : ResidualKind::uneven_last_bits;
}

bool chance_explains(const System& system, Index target, const Loss& loss) {
  if (loss.squares <= system.negligible_squares(target)) return true;
  const double df = df_resid(system, loss.rank);
  const bool last_bits = loss.kind != ResidualKind::large;
  if (df <= 0) return last_bits;
  if (loss.kind == ResidualKind::uneven_last_bits &&
      loss.squares * std::max(1.0, df / uneven_noise) <= loss.rss) {
    return true;
  }
  // The F test. For d columns of noise, the share x = loss / (loss + rss) has a beta distribution
  // of mean q = d / (d + df), and Chernoff's bound on its upper tail is
  //     -2 log P >= d log(q / x) + df log((1 - q) / (1 - x)).
  const auto d = static_cast<double>(loss.columns);
  if (loss.squares * df <= loss.rss * d) return true;
  const double variance = (loss.squares + loss.rss) / (d + df);
  const double surprise =
      d * std::log(variance * d / loss.squares) + df * std::log(variance * df / loss.rss);
  const double rate = last_bits ? false_alarms_in_last_bits : false_alarms;
  return surprise <= -2 * std::log(rate / static_cast<double>(system.targets));
}

std::shared_ptr<const Ldlt> factor_with_rank(const System& system, double ridge,
                                             const Execution& execution) {
  auto factor = std::make_shared<const Ldlt>(system.gram.from(), system.features, ridge,
                                             system.resolution_under(ridge), execution);
  if (ridge > 0) return factor;
  const std::vector<Doubtful> doubtful = find_doubtful(system, *factor, execution);
  const Index needed = doubtful.empty() ? 0 : count_needed(system, *factor, doubtful, execution);
  if (needed == 0) return factor;
  std::vector<Index> aliased = factor->aliased();
  for (Index k = 0; k < needed; ++k) {
    aliased.erase(std::find(aliased.begin(), aliased.end(), doubtful[k].column));
  }
  return factor_without(system, aliased, system.fine_resolution, execution);
}

std::shared_ptr<const Ldlt> factor_of(const System& system, const Solution& fit,
                                      const Execution& execution) {
  if (fit.factor) return fit.factor;
  return factor_without(system, fit.aliased, std::vector<double>(system.features), execution);
}

double alias_tolerance(const System& system, const Ldlt& factor, Index j) {
  return factor.tolerance(
      j, is_doubtful(system, factor, j) ? system.resolution : system.fine_resolution);
}

bool is_constant(const System& system, const Ldlt& factor, Index j) {
  const auto& resolution =
      is_doubtful(system, factor, j) ? system.resolution : system.fine_resolution;
  return system(j, j).high <= resolution[j] * resolution[j];
}

bool spans_constant(const System& system, const Ldlt& factor) {
  if (system.intercept) return true;
  DDVector coef = system.totals;
  factor.solve(coef);
  const DD squares =
      system.weight - kernels().dot(coef.from(), system.totals.from(), factor.size());
  return spans_constant(system, coef, squares.high);
}

/// The rank rule, for a column of ones after the features.
bool spans_constant(const System& system, const DDVector& coef, double squares) {
  const double bound = rank_tolerance(0, coef.high.data(), coef.size(),
                                      [&](Index i) { return system.resolution[i]; });
  const double share = constant_margin(system.coarsest);
  return squares <= std::min(bound * bound, share * share * system.weight.high);
}

}  // namespace gramian::detail
