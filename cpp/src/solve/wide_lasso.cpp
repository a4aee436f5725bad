// A lasso uses at most as many features as there are rows. A search in double guesses which. Only
// those are summed, and solved exactly. The answer is that of the whole problem if every other
// feature's gradient, X'r, is below the threshold beyond doubt; any that is not joins the sums.
#include "solve/wide_lasso.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "gramian/compressed.hpp"
#include "solve/condition.hpp"
#include "solve/dual_net.hpp"
#include "solve/lasso.hpp"
#include "solve/penalty.hpp"
#include "solve/wide_solver.hpp"
#include "solve/working_set.hpp"
#include "sums/far_columns.hpp"
#include "sums/sum_batch.hpp"

namespace gramian::detail {
namespace {

/// The search lowers the threshold in stages, by this factor, with a few sweeps of descent in each.
constexpr double stage_factor = 0.45;
constexpr Index sweeps_per_stage = 12;
/// At the true threshold, a round has one more sweep for every so many members.
constexpr Index members_per_sweep = 12;
/// The homotopy takes over once such a round misses no feature, or this many have missed few.
constexpr Index most_descents = 6;
/// After this many rounds in all, the exact solver is left to finish.
constexpr Index most_rounds = 200;
/// Beside those in use, the working set has this many features, and a share of their number.
constexpr std::size_t least_spares = 64;
constexpr double spares_per_used = 0.35;
/// A ridge may keep more features than there are rows. The search no longer pays once it has so
/// many for each row, and one in so many of all.
constexpr Index crowded = 3;
/// As shares of a feature's squares: a ridge under which Newton's method on the rows takes many
/// steps, and one over which most features that start over the threshold stay in use.
constexpr double weak_ridge = 0.02;
constexpr double strong_ridge = 0.5;
/// Fewer sparse features than this are summed and factored sooner than the rows are solved.
constexpr double least_sparse_used = 400;
/// Twice the `near_share` within which penalty.cpp looks for ties.
constexpr double doubted_share = 2e-10;
/// A bound on the rounding of a gradient, as a share of the sizes of its terms.
constexpr double rounding_share = 1e-11;

/// Some features of x in rising order, and one target, as a fit of all would sum them.
State sum_features(const WideRows& data, const std::vector<Index>& features, Index target,
                   const Execution& execution) {
  std::vector<double> rounding{0};
  const auto take = [&](const Columns& all, const std::vector<Index>& wanted) {
    Columns some(all.rows());
    auto next = wanted.begin();
    Index first = 0;
    for (const Part& part : all.parts()) {
      const Index cols = std::visit([](const auto& kind) { return kind.cols; }, part);
      std::vector<Index> offsets{0};
      std::vector<Index> rows;
      std::vector<double> values;
      for (ColumnValues column; next != wanted.end() && *next < first + cols; ++next) {
        rounding.push_back(rounding_of(part));
        if (const View* dense = std::get_if<View>(&part)) {
          some.append(some_columns(*dense, *next - first, 1));
          continue;
        }
        data.columns.read_feature(*next, 0, column);
        for (std::size_t e = 0; e < column.rows.size(); ++e) {
          if (column.values.high[e] == 0) continue;
          rows.push_back(data.present.numbers[column.rows[e]]);
          values.push_back(column.values.high[e]);
        }
        offsets.push_back(static_cast<Index>(rows.size()));
      }
      if (offsets.size() > 1) {
        some.append(sparse_columns(view(std::move(offsets)), view(std::move(rows)),
                                   view(std::move(values)), all.rows()));
      }
      first += cols;
    }
    return some;
  };
  const Columns x = take(data.x, features);
  const Columns y = take(data.y, {target});
  const std::vector<double>& weights = data.present.weights;
  AddOptions options{std::nullopt, Missing::raise, execution};
  if (std::count(weights.begin(), weights.end(), 1.0) < data.x.rows()) {
    options.weights = weights_of_all_rows(data, weights);
  }
  Accumulator{x.cols()};  // NOLINT(*-unused-raii): it throws if the sums are too large.
  State sums = sum_with_far_columns(x, y, options, true);
  std::copy(rounding.begin() + 1, rounding.end(), sums.rounding.begin() + 1);
  return sums;
}

class WideLasso {
 public:
  WideLasso(const WideRows& data, Index target, const SolveOptions& options)
      : data_(data),
        options_(options),
        target_(target),
        threshold_(options.l1 * data.weight.high),
        lengths_(data.features()),
        set_(data, target, options) {
    for (Index j = 0; j < data.features(); ++j) lengths_[j] = std::sqrt(data.squares[j]);
  }

  /// The solution over the features that end up in `summed`.
  Solution run() {
    const bool guessed = search();
    if (by_rows_) {
      summed.resize(data_.features());
      std::iota(summed.begin(), summed.end(), 0);
      return std::move(*by_rows_);
    }
    for (Index j = 0; j < data_.features(); ++j) {
      if (set_.coef[j] != 0 || !guessed) summed.push_back(j);
    }
    if (summed.empty() && data_.features() > 0) summed.push_back(0);
    add_doubtful();
    while (true) {
      std::sort(summed.begin(), summed.end());
      const System system(sum_features(data_, summed, target_, options_.execution),
                          options_.fit_intercept);
      DDVector guess(system.features);
      for (Index k = 0; k < system.features; ++k) guess.high[k] = set_.coef[summed[k]];
      Coefficients found = solve_lasso(system, options_, guessed ? &guess : nullptr);
      Solution fit = system.solution(std::move(found.of_targets), found.rss);
      fit.aliased = std::move(found.aliased);
      set_condition(fit, found.squared_condition);
      if (system.features == data_.features()) return fit;
      bool new_member = false;
      std::vector<Index> used;
      for (Index k = 0; k < system.features; ++k) {
        new_member = new_member || (fit.coef[k] != 0 && guess.high[k] == 0);
        set_.coef[summed[k]] = fit.coef[k];
        if (fit.coef[k] != 0) used.push_back(summed[k]);
      }
      if (new_member) set_.choose(used);
      set_.find_gradient();
      if (!add_doubtful()) return fit;
    }
  }

  std::vector<Index> summed;

 private:
  [[nodiscard]] double pull(Index j) const {
    return options_.positive ? set_.gradient[j] : std::abs(set_.gradient[j]);
  }

  /// The features in use, largest first, and then those that are nearest to being used.
  [[nodiscard]] std::vector<Index> likely(double threshold, std::size_t missed) const {
    std::vector<std::pair<double, Index>> used;
    std::vector<std::pair<double, Index>> others;
    for (Index j = 0; j < data_.features(); ++j) {
      if (set_.coef[j] != 0) {
        used.emplace_back(-std::abs(set_.coef[j]) * lengths_[j], j);
      } else if (lengths_[j] > 0) {
        others.emplace_back((threshold - pull(j)) / lengths_[j], j);
      }
    }
    // With a ridge, newcomers seldom push others out, and nothing bounds their number.
    const auto usual = static_cast<std::size_t>(spares_per_used * static_cast<double>(used.size()));
    const std::size_t needed = options_.alpha > 0 ? std::min(missed, 2 * used.size()) : 0;
    const std::size_t spares = std::min(others.size(), least_spares + std::max(usual, needed));
    const auto last = others.begin() + static_cast<Index>(spares);
    std::sort(used.begin(), used.end());
    std::nth_element(others.begin(), last, others.end());
    std::sort(others.begin(), last);
    used.insert(used.end(), others.begin(), last);
    std::vector<Index> features(used.size());
    for (std::size_t k = 0; k < used.size(); ++k) features[k] = used[k].second;
    return features;
  }

  /// The features outside the working set whose gradients are over the threshold.
  [[nodiscard]] Index violations(double threshold) const {
    const auto over = [&](Index j) { return pull(j) > threshold + doubt(j, 0) ? 1 : 0; };
    Index count = 0;
    for (Index j = 0; j < data_.features(); ++j) count += over(j);
    for (const Index j : set_.members()) count -= over(j);
    return count;
  }

  /// Whether an elastic net had better be finished in terms of the rows. `wanted` is the size of
  /// the next working set, or 0 once descent has done what it can.
  [[nodiscard]] bool suits_rows(Index wanted) const {
    double used = 0;
    double over = 0;
    double squares = 0;
    for (Index j = 0; j < data_.features(); ++j) {
      if (set_.coef[j] == 0 && pull(j) <= threshold_) continue;
      used += set_.coef[j] != 0 ? 1 : 0;
      over += 1;
      squares += data_.squares[j];
    }
    const auto rows = static_cast<double>(data_.rows());
    if (used > rows && wanted > 2 * data_.rows()) return true;
    // Over sparse features, descent is the cheaper way to the signs.
    if (!data_.columns.by_rows.values.empty()) return wanted == 0 && used > least_sparse_used;
    const double strength = options_.alpha * over / squares;
    return (used > 0.7 * rows && strength > weak_ridge) ||
           (over > 1.5 * rows && strength > strong_ridge);
  }

  /// Tries that, once, if it suits. Gives whether it has the answer.
  bool solve_by_rows(Index wanted) {
    if (options_.alpha == 0 || tried_rows_ || !suits_rows(wanted)) return false;
    tried_rows_ = true;
    by_rows_ = solve_dual_net(data_, target_, set_, options_);
    return by_rows_.has_value();
  }

  /// Gives false if so many features will be used that all had better be summed.
  bool search() {
    double level = 0;
    for (Index j = 0; j < data_.features(); ++j) level = std::max(level, pull(j));
    if (level <= threshold_) return true;
    Index missed = 0;
    for (Index round = 0, descents = 0; round < most_rounds; ++round) {
      const auto size = static_cast<Index>(set_.members().size());
      if (2 * missed <= size) level = std::max(threshold_, level * stage_factor);
      std::vector<Index> members = likely(level, missed);
      const auto wanted = static_cast<Index>(members.size());
      if (solve_by_rows(descents < most_descents ? wanted : 0)) return true;
      if (wanted > crowded * data_.rows() + Index{least_spares} &&
          crowded * wanted > data_.features() && data_.features() < max_features) {
        return false;
      }
      // The homotopy can go on with the members that descent has found to be enough.
      if (missed > 0 || descents < most_descents) set_.choose(std::move(members));
      bool settled = false;
      if (level > threshold_) {
        set_.descend(level, sweeps_per_stage);
      } else if (descents < most_descents) {
        settled = set_.descend(level, sweeps_per_stage + size / members_per_sweep);
      } else {
        set_.settle(level);
        settled = true;
      }
      set_.find_gradient();
      missed = violations(level);
      if (level > threshold_) continue;
      if (settled && missed == 0) {
        if (!data_.columns.by_rows.values.empty()) solve_by_rows(0);
        break;
      }
      if (missed == 0) descents = most_descents;
      if (10 * missed <= size) ++descents;
    }
    return true;
  }

  /// How far feature j's gradient may be off, or from the threshold if it is tied. `terms` is the
  /// summed length of what the residual was made of.
  [[nodiscard]] double doubt(Index j, double terms) const {
    const double unresolved = 2 * data_.resolution(j) * data_.raw_length(j);
    return (doubted_share * lengths_[j] + unresolved) * y_length_ +
           rounding_share * lengths_[j] * terms;
  }

  /// Gives whether any feature had to join those that are summed.
  bool add_doubtful() {
    std::vector<bool> taken(data_.features());
    double terms = y_length_;
    for (const Index j : summed) {
      taken[j] = true;
      terms += std::abs(set_.coef[j]) * lengths_[j];
    }
    const std::size_t before = summed.size();
    for (Index j = 0; j < data_.features(); ++j) {
      if (!taken[j] && !(pull(j) + doubt(j, terms) < threshold_)) summed.push_back(j);
    }
    return summed.size() > before;
  }

  const WideRows& data_;
  const SolveOptions& options_;
  Index target_;
  double threshold_;
  double y_length_ = std::sqrt(data_.tss[target_]);
  std::vector<double> lengths_;
  WorkingSet set_;
  bool tried_rows_ = false;
  std::optional<Solution> by_rows_;  ///< The answer, if the search has handed over to dual_net.hpp.
};

}  // namespace

Solution solve_wide_lasso(const WideRows& data, const SolveOptions& options) {
  require_penalty("l1", options.l1);
  const Index features = data.features();
  if (!options.alphas.empty()) require_one_each(options.alphas, data.targets());
  Solution fit;
  fit.features = features;
  fit.targets = data.targets();
  fit.coef.resize(features * fit.targets);
  fit.center = data.center;
  fit.digits = HUGE_VAL;
  std::vector<bool> centered(features);
  for (Index t = 0; t < fit.targets; ++t) {
    SolveOptions own = options;
    if (!own.alphas.empty()) own.alpha = own.alphas[t];
    own.alphas = {};
    require_penalty("alpha", own.alpha);
    WideLasso lasso(data, t, own);
    const Solution part = lasso.run();
    double moved = 0;  // An earlier target's mean of a feature may differ in its last bit.
    for (Index k = 0; k < part.features; ++k) {
      const Index j = lasso.summed[k];
      if (!centered[j]) fit.center[j] = part.center[k];
      centered[j] = true;
      fit.coef[t * features + j] = part.coef[k];
      moved += part.coef[k] * (fit.center[j] - part.center[k]);
    }
    fit.level.push_back(part.level[0] + moved);
    fit.intercept.push_back(part.intercept[0]);
    fit.rss.push_back(part.rss[0]);
    fit.tss.push_back(part.tss[0]);
    for (const Index k : part.aliased) fit.aliased.push_back(lasso.summed[k]);
    fit.condition = std::max(fit.condition, part.condition);
    fit.digits = std::min(fit.digits, part.digits);
  }
  std::sort(fit.aliased.begin(), fit.aliased.end());
  fit.aliased.erase(std::unique(fit.aliased.begin(), fit.aliased.end()), fit.aliased.end());
  fit.rank = features - static_cast<Index>(fit.aliased.size());
  return fit;
}

}  // namespace gramian::detail
