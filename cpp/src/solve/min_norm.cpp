// With the aliased columns equal to the kept ones times C, moving t onto them takes C t off the
// kept coefficients b. The norm is least at t = inv(I + C'C) C'b = C' inv(I + C C') b.
//
// That equality holds only to within rounding, which a large t magnifies. So the RSS is checked,
// and the columns that would change it stay at 0.
#include "solve/min_norm.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "kernels/kernels.hpp"
#include "solve/rank.hpp"

namespace gramian::detail {
namespace {

/// After a failed check, the columns within this factor of the most harmful one stay at 0. More
/// would save rounds, and hold more columns than need be.
constexpr double harm_range = 1e3;
/// Fitted values that agree to 11 digits are the same. Without an intercept, those digits count
/// from 0 and not from y's mean.
constexpr double same_squares = 1e-22;

/// A larger entry of C, as between columns of unlike scales, would cost I + C'C too many digits.
constexpr double largest_dependence = 0x1p20;

using Vectors = std::vector<DDVector>;

DDVector gather(const DDVector& all, const std::vector<Index>& which) {
  DDVector some(static_cast<Index>(which.size()));
  for (Index i = 0; i < some.size(); ++i) some.set(i, all[which[i]]);
  return some;
}

/// Column j's coefficients on all columns. With `prune`, those that only explain rounding become 0:
/// in raw units they can be large, and would move weight between columns unrelated to j.
DDVector dependence(const System& system, const Ldlt& factor, Index j, bool prune) {
  const DDVector null = factor.residual(j);
  const double rounding = prune ? alias_tolerance(system, factor, j) : 0;
  DDVector coef(system.features);
  for (Index i = 0; i < j; ++i) {
    if (null.high[i] == 0) continue;
    if (std::abs(null.high[i]) * std::sqrt(system(i, i).high) > rounding) coef.set(i, -null[i]);
  }
  return coef;
}

DDVector times(const Vectors& rows, const DDVector& x) {
  DDVector product(static_cast<Index>(rows.size()));
  for (Index i = 0; i < product.size(); ++i) {
    product.set(i, kernels().dot(rows[i].from(), x.from(), x.size()));
  }
  return product;
}

Ldlt identity_plus_gram(const Vectors& rows, const Execution& execution) {
  const auto size = static_cast<Index>(rows.size());
  DDVector gram(row_start(size));
  for (Index i = 0; i < size; ++i) {
    for (Index j = 0; j <= i; ++j) {
      gram.set(packed(i, j), kernels().dot(rows[i].from(), rows[j].from(), rows[i].size()));
    }
    if (execution.poll) execution.poll();
  }
  return {gram.from(), size, 1, std::vector<double>(size), execution};
}

/// The aliased columns that may take a share of the fit.
struct Sharing {
  std::vector<Index> kept;
  std::vector<Index> aliased;
  Vectors by_aliased;  ///< C'.

  /// Exchanges an aliased column with a kept one on which it has a large coefficient, and moves the
  /// fit in `coefs` along. False if there is none.
  bool exchange(Vectors& coefs) {
    double largest = largest_dependence;
    std::size_t a = 0;
    Index i = -1;
    for (std::size_t b = 0; b < aliased.size(); ++b) {
      for (Index k = 0; k < by_aliased[b].size(); ++k) {
        if (std::abs(by_aliased[b].high[k]) > largest)
          std::tie(largest, a, i) = std::tuple(std::abs(by_aliased[b].high[k]), b, k);
      }
    }
    if (i < 0) return false;
    const DDVector pivot = std::exchange(by_aliased[a], DDVector(by_aliased[a].size()));
    by_aliased[a].high[i] = 1;
    const auto eliminate = [&](DDVector& c) {
      const DD share = c[i] / pivot[i];
      kernels().add_scaled(c.to(), -share, pivot.from(), c.size());
      c.set(i, share);
    };
    for (DDVector& c : by_aliased) eliminate(c);
    for (DDVector& coef : coefs) {
      DDVector c = gather(coef, kept);
      eliminate(c);
      for (Index k = 0; k < c.size(); ++k) coef.set(k == i ? aliased[a] : kept[k], c[k]);
    }
    std::swap(kept[i], aliased[a]);
    return true;
  }

  /// Each target's coefficients of least norm.
  [[nodiscard]] Vectors share(Vectors coefs, const Execution& execution) const {
    Sharing balanced = *this;
    while (balanced.exchange(coefs)) {
      if (execution.poll) execution.poll();
    }
    return balanced.share_directly(std::move(coefs), execution);
  }

  [[nodiscard]] Vectors share_directly(Vectors coefs, const Execution& execution) const {
    const auto count = static_cast<Index>(aliased.size());
    Vectors by_kept(kept.size(), DDVector(count));
    for (Index a = 0; a < count; ++a) {
      for (Index i = 0; i < by_aliased[a].size(); ++i) by_kept[i].set(a, by_aliased[a][i]);
    }
    const bool few_aliased = aliased.size() <= kept.size();
    const Ldlt inner = identity_plus_gram(few_aliased ? by_aliased : by_kept, execution);
    for (DDVector& coef : coefs) {
      DDVector moved = few_aliased ? times(by_aliased, gather(coef, kept)) : gather(coef, kept);
      inner.solve(moved);
      if (!few_aliased) moved = times(by_aliased, moved);
      const DDVector taken = times(by_kept, moved);
      for (Index a = 0; a < count; ++a) coef.set(aliased[a], moved[a]);
      for (Index i = 0; i < taken.size(); ++i) coef.set(kept[i], coef[kept[i]] - taken[i]);
    }
    return coefs;
  }

  /// Takes out the columns whose shares in `coef` move the fitted values most: by |t_a| times the
  /// length of x_a - X c_a.
  void hold_harmful(const System& system, const DDVector& coef) {
    const System part(system, kept, 0);
    std::vector<double> harm;
    for (std::size_t a = 0; a < aliased.size(); ++a) {
      const Index j = aliased[a];
      const DDVector& c = by_aliased[a];
      const auto dot = [&](const DDVector& v) {
        return kernels().dot(v.from(), c.from(), c.size());
      };
      const DD squares = system(j, j) - dot(gather(system.products(j), kept)) * 2.0 +
                         dot(multiply(part.gram.from(), c));
      harm.push_back(std::abs(coef.high[j]) * std::sqrt(std::abs(squares.high)));
    }
    const double bound = *std::max_element(harm.begin(), harm.end()) / harm_range;
    for (auto a = static_cast<Index>(harm.size()) - 1; a >= 0; --a) {
      if (harm[a] < bound) continue;
      aliased.erase(aliased.begin() + a);
      by_aliased.erase(by_aliased.begin() + a);
    }
  }
};

}  // namespace

void minimise_norm(const System& system, const Ldlt& factor, std::vector<DDVector>& coefs,
                   const Execution& execution) {
  const auto among_all = [&](bool prune) {
    Sharing all{factor.kept(), factor.aliased(), {}};
    for (const Index j : all.aliased) {
      all.by_aliased.push_back(gather(dependence(system, factor, j, prune), all.kept));
      if (execution.poll) execution.poll();
    }
    return all;
  };
  const double share = rss_slack(system.coarsest);
  // Where the kept columns span all rows, each dependence is exact.
  const bool exact =
      static_cast<Index>(factor.kept().size()) + Index{system.intercept} == system.rows;
  const auto same_fit = [&](Index t, const DDVector& least) {
    const double rss = system.rss(t, coefs[t]);
    const double allowed = share * std::sqrt(rss) * std::sqrt(system.tss(t, true).high) +
                           system.negligible_squares(t) + system.rss_noise(t, coefs[t]) +
                           same_squares * system.tss(t, system.intercept).high;
    // Least norm in raw units can make terms so large that the sums no longer tell the RSS.
    const double unknown = exact ? 0 : system.rss_noise(t, least);
    return std::abs(system.rss(t, least) - rss) + unknown <= allowed;
  };
  const auto first_changed = [&](const Vectors& least) {
    Index t = 0;
    while (t < system.targets && same_fit(t, least[t])) ++t;
    return t;
  };
  Sharing sharing = among_all(true);
  for (bool first = true; !sharing.aliased.empty(); first = false) {
    Vectors least = sharing.share(coefs, execution);
    const Index t = first_changed(least);
    if (t == system.targets) return coefs.swap(least);
    if (first) {
      // Under large offsets, a real part of a dependence can be as small as the rounding.
      Vectors unpruned = among_all(false).share(coefs, execution);
      if (first_changed(unpruned) == system.targets) return coefs.swap(unpruned);
    }
    sharing.hold_harmful(system, least[t]);
  }
}

}  // namespace gramian::detail
