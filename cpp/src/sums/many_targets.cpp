// A few targets are summed as further columns of X, and their products with each other are then
// dropped. Many are summed a group at a time. All groups share one X'X, which is compensated so
// that each target can have the precision that it needs: plain sums, Kahan's or compensated ones.
#include "sums/many_targets.hpp"

#include <algorithm>
#include <cmath>

#include "rows/long_integers.hpp"
#include "rows/pass.hpp"
#include "rows/targets.hpp"
#include "sums/far_columns.hpp"
#include "sums/plain_pass.hpp"
#include "sums/sum_batch.hpp"
#include "sums/target_sums.hpp"
#include "sums/weakness.hpp"

namespace gramian::detail {
namespace {

/// Up to this many targets, their products cost less than compensating X'X does. So do as many as
/// there are features, if plain sums will do.
constexpr Index few_targets = 32;
/// Targets in a group. Fewer would pack X more often; more would leave the cache.
constexpr Index group_targets = 480;
/// Targets that are summed with X'X, and whose needs suggest those of the others.
constexpr Index trial_targets = 3;
/// Below this, a target may be constant or may underflow.
constexpr double least_squares = 1e-200;

double mean_of(const State& sums, Index j) {
  return sums.shift[j] + entry(sums, j, 0).high / sums.high[0];
}

double spread_of(const State& sums, Index j) {
  const DD sum = entry(sums, j, 0);
  return std::sqrt((entry(sums, j, j) - sum / entry(sums, 0, 0) * sum).high / sums.high[0]);
}

class ManyTargets {
 public:
  /// `sums` is zeros, and gets the result.
  ManyTargets(const Columns& x, const Columns& y, const AddOptions& options, State& sums)
      : x_(x), options_(options), targets_(y), shared_(1 + x.cols()), sums_(sums) {
    if (options.missing == Missing::drop) targets_.find_missing(x, options.weights, group_targets);
  }

  void sum(const Batch& all) {
    Chosen tried(trial_targets);
    for (Index k = 0; k < trial_targets; ++k)
      tried[k] = k * (targets_.size() - 1) / (trial_targets - 1);
    State trial = sum_exactly(tried, options_.execution);
    const bool dense = all.sparse.empty() && trial.rows > 0;
    std::vector<double> shift = trial.shift;
    for (Index j = 1; j < shared_ + trial_targets && dense; ++j)
      shift[j] = round_shift(mean_of(trial, j), spread_of(trial, j));
    move_shift(trial, std::move(shift));
    copy_shared(trial, sums_);
    const bool suited = dense && long_columns_in(all, sums_).empty();
    const Chosen rest = suited ? sum_without_x(trial) : numbers(0, targets_.size());
    in_groups(rest, std::max(few_targets, shared_), 8,
              [&](const Chosen& group, const Execution& own) { return sum_with_x(group, own); });
  }

 private:
  /// Starts at the precision that most of the trial's targets need. Returns those that are left.
  Chosen sum_without_x(State& trial) {
    const TargetJudge judge(sums_, options_.whole ? Scope::whole : Scope::part,
                            options_.weights.has_value(), options_.execution);
    needs_ = judge.needs({&trial.high[row_start(shared_)], shared_ + 1}, trial_targets);
    std::sort(needs_.begin(), needs_.end());
    needs_.assign(targets_.size(), Precision{needs_[trial_targets / 2]});
    Chosen rest;
    for (const Precision precision : {Precision::plain, Precision::kahan, Precision::compensated}) {
      Chosen chosen;
      for (Index t = 0; t < targets_.size(); ++t) {
        if (needs_[t] == precision) chosen.push_back(t);
      }
      rest = in_groups(chosen, group_targets, precision == Precision::compensated ? 3 : 1,
                       [&](const Chosen& group, const Execution& own) {
                         return sum_group(group, precision, judge, own);
                       });
    }
    return rest;
  }

  /// Calls sum(group, execution), which takes `cost` times as long as plain sums, for groups of the
  /// chosen targets. Each call returns those that it could not sum well enough, and so does this.
  /// Threads share out the groups if there are enough, and otherwise the rows of each.
  template <class Sum>
  Chosen in_groups(const Chosen& chosen, Index group, double cost, Sum sum) {
    const Execution& execution = options_.execution;
    const auto count = static_cast<Index>(chosen.size());
    Index groups = round_up(count, group) / group;
    groups += x_.rows() < 8192 && count >= 96 ? groups % 2
                                              : 0;  // An odd one out would leave threads idle.
    const double cycles =
        cost * static_cast<double>(x_.rows()) * static_cast<double>(count * (shared_ + 24)) / 16;
    int threads = threads_for(execution, x_.rows() + groups, cycles);
    if (groups < Index{2} * threads && x_.rows() > 16 * (shared_ + group)) threads = 1;
    threads = static_cast<int>(std::clamp<Index>(groups, 1, threads));
    const auto cut = [&](Index k) {  // Into whole tiles.
      return std::min(count, round_up(count * k / groups, 3 * max_lanes));
    };
    std::vector<Chosen> left(groups);
    parallel_for(groups, threads, execution, [&](Index k, int thread) {
      if (cut(k) == cut(k + 1)) return;
      left[k] = sum(
          {chosen.begin() + cut(k), chosen.begin() + cut(k + 1)},
          Execution{threads == 1 ? execution.threads : 1, thread == 0 ? execution.poll : nullptr});
    });
    Chosen rest;
    for (const Chosen& some : left) rest.insert(rest.end(), some.begin(), some.end());
    return rest;
  }

  [[nodiscard]] State sum_exactly(const Chosen& chosen, const Execution& execution) const {
    AddOptions options = options_;
    options.execution = execution;
    try {
      return sum_with_far_columns(x_, targets_.choose(chosen), options, true);
    } catch (const BadValue& bad) {
      if (bad.operand != Operand::y) throw;
      throw BadValue(bad.fault, bad.operand, bad.row, chosen.at(bad.column));
    }
  }

  /// The last resort, which takes any values or names the bad one, but sums X'X again.
  Chosen sum_with_x(const Chosen& chosen, const Execution& execution) {
    State part = sum_exactly(chosen, execution);
    std::vector<double> shift = part.shift;
    std::copy_n(sums_.shift.begin(), shared_, shift.begin());
    move_shift(part, std::move(shift));
    for (std::size_t k = 0; k < chosen.size(); ++k)
      copy_target(part, static_cast<Index>(k), sums_, chosen[k]);
    return {};
  }

  /// The shift of X that all groups share, and one near these targets' means.
  [[nodiscard]] std::vector<double> shift_for(const Chosen& chosen, bool rounded) const {
    const Columns y = targets_.choose(chosen);
    const Batch batch(y, nullptr, options_.weights, options_.missing);
    std::vector<double> own = sample_shift(batch);
    if (rounded) {
      Block block(batch);
      block.read(0, std::min(batch.rows, 2 * max_lanes), own.data(), Block::Scale::kept);
      for (Index j = 1; j < batch.dense_cols(); ++j) {
        double* distances = block.column(j);
        for (Index i = 0; i < block.rows(); ++i)
          distances[i] = std::fmax(std::abs(distances[i]), 0.0);  // Never NaN.
        std::nth_element(distances, distances + block.rows() / 2, distances + block.rows());
        own[j] = round_shift(own[j], 16 * distances[block.rows() / 2]);
      }
    }
    std::vector<double> shift(sums_.shift.begin(), sums_.shift.begin() + shared_);
    shift.insert(shift.end(), own.begin() + 1, own.begin() + 1 + Index(chosen.size()));
    return shift;
  }

  /// Notes what each target needs, and returns those that only the last resort may be able to sum.
  Chosen sum_group(const Chosen& chosen, Precision precision, const TargetJudge& judge,
                   const Execution& execution) {
    const auto count = static_cast<Index>(chosen.size());
    const bool compensated = precision == Precision::compensated;
    const Columns marker = targets_.choose({});
    const std::vector<double> shift = shift_for(chosen, compensated);
    const TargetSums part = sum_targets(Batch(x_, &marker, options_.weights, options_.missing),
                                        targets_, chosen, shift, precision, execution);
    const std::vector<Precision> needs = judge.needs(part.high.cells(), compensated ? 0 : count);
    Chosen awkward;
    for (Index k = 0; k < count; ++k) {
      const Index j = shared_ + chosen[k];
      const Span row = gram_to(sums_, packing_of(sums_).start(j));
      std::copy_n(part.high[k], shared_ + 1, row.high);
      std::copy_n(part.low[k], shared_ + 1, row.low);
      const View& type = targets_.part_of(chosen[k]);
      sums_.shift[j] = shift[shared_ + k];
      sums_.rounding[j] = rounding_of(type);
      const bool long_integers = (type.dtype == Dtype::int64 || type.dtype == Dtype::uint64) &&
                                 raw_squares(sums_, j) >= 0x1p104 * sums_.high[0];
      if (long_integers || too_large(sums_, j) || far_from_shift(sums_, j) ||
          !(entry(sums_, j, j).high > least_squares)) {
        awkward.push_back(chosen[k]);
        needs_[chosen[k]] = Precision::compensated;
      } else if (!compensated) {
        needs_[chosen[k]] = std::max(precision, needs[k]);
      }
    }
    return awkward;
  }

  const Columns& x_;
  const AddOptions& options_;
  Targets targets_;
  Index shared_;  ///< The columns of [1, X].
  State& sums_;
  std::vector<Precision> needs_;
};

/// The sums with the targets as further columns of X, where that is the quicker way.
std::optional<State> sum_together(const Columns& x, const Columns& y, const AddOptions& options) {
  if (y.cols() <= few_targets) return sum_with_far_columns(x, y, options);
  if (y.cols() > x.cols()) return std::nullopt;
  Batch batch(x, &y, options.weights, options.missing);
  if (!batch.sparse.empty()) return sum_with_far_columns(x, y, options);
  batch.whole = options.whole;
  try {
    std::optional<State> sums = sum_if_plain(batch, options.execution);
    if (sums && long_columns_in(batch, *sums).empty()) return sums;
  } catch (const BadValue&) {  // NOLINT(bugprone-empty-catch): `sum_many` names the first.
  }
  return std::nullopt;
}

/// Turns `sums`, which is zeros, into those of the batch.
void sum_many(const Columns& x, const Columns& y, const AddOptions& options, State& sums) {
  const Batch batch(x, &y, options.weights, options.missing);
  try {
    if (batch.rows > 0) ManyTargets(x, y, options, sums).sum(batch);
  } catch (const BadValue& found) {
    // Another group may have an earlier bad value.
    Block::refuse_bad_values(batch, 0, found.row < 0 ? batch.rows : found.row + 1);
    throw;
  }
}

void clear(State& sums, std::int64_t dropped) {
  for (std::vector<double>* values : {&sums.shift, &sums.rounding, &sums.high, &sums.low})
    std::fill(values->begin(), values->end(), 0.0);
  sums.log_weights = sums.weight_norm = 0;
  sums.rows = 0;
  sums.dropped = dropped;
}

}  // namespace

void add_any_targets(State& total, const Columns& x, const Columns& y, const AddOptions& options) {
  const std::int64_t dropped = total.dropped;
  if (std::optional<State> sums = sum_together(x, y, options)) {
    if (total.rows > 0 || sums->rows == 0) return merge_states(total, *sums);
    total = std::move(*sums);
    total.dropped += dropped;
  } else if (total.rows > 0) {
    State sums = zero_state(x.cols(), y.cols());
    sum_many(x, y, options, sums);
    merge_states(total, sums);
  } else {  // In place, since fresh memory of this size is slow.
    try {
      sum_many(x, y, options, total);
    } catch (...) {
      clear(total, dropped);
      throw;
    }
    if (total.rows == 0) clear(total, total.dropped);
  }
}

}  // namespace gramian::detail
