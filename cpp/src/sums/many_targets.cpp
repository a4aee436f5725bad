// A few targets are summed as further columns of X, and their products with each other are then
// dropped. Many are summed a group at a time. All groups share one X'X, which is compensated so
// that each target can have the precision that it needs: plain sums, those and the squares of its
// residual, or compensated sums.
#include "sums/many_targets.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <functional>

#include "rows/long_integers.hpp"
#include "rows/pass.hpp"
#include "rows/targets.hpp"
#include "sums/exact_pass.hpp"
#include "sums/far_columns.hpp"
#include "sums/plain_pass.hpp"
#include "sums/sum_batch.hpp"
#include "sums/weakness.hpp"

namespace gramian::detail {
namespace {

/// Up to this many targets, or as many as there are features, their products cost less than
/// compensating X'X does.
constexpr Index few_targets = 32;
/// Targets in a plain group. Fewer would pack X more often; more would leave the cache.
constexpr Index plain_group = 240;
/// Segments have from this many rows to twice as many, and are summed in double. More would add to
/// the rounding.
constexpr Index segment_rows = 32 * block_rows;
/// Targets in a compensated group. More would waste work on their products with each other.
constexpr Index least_compensated_group = 16;
constexpr Index most_compensated_group = 48;
/// Below this, a target may be constant or may underflow.
constexpr double least_squares = 1e-200;

double squares_of(const double* column, Index rows) {
  return Eigen::Map<const Eigen::VectorXd>(column, rows).squaredNorm();
}

class ManyTargets {
 public:
  ManyTargets(const Columns& x, const Columns& y, const AddOptions& options)
      : x_(x),
        options_(options),
        targets_(y),
        shared_(1 + x.cols()),
        sums_(zero_state(x.cols(), y.cols())) {
    if (options.missing == Missing::drop) targets_.find_missing(x, options.weights, plain_group);
  }

  State sum(const Batch& all) {
    State first = sum_with_far_columns(x_, targets_.choose({0}), options_, true);
    const bool dense = all.sparse.empty() && first.rows > 0;
    std::vector<double> means = first.shift;
    for (Index j = 1; j < shared_ && dense; ++j)
      means[j] += entry(first, j, 0).high / first.high[0];
    move_shift(first, std::move(means));
    copy_shared(first, sums_);
    copy_target(first, 0, sums_, 0);
    Chosen rest = numbers(1, targets_.size());
    if (dense && long_columns_in(all, sums_).empty()) {
      const TargetJudge judge(sums_, options_.whole ? Scope::whole : Scope::part,
                              options_.execution);
      if (!judge.hopeless()) {
        gram_ = std::make_unique<SquareGram>(gram_from(sums_), shared_);
        rest = in_groups(numbers(0, targets_.size()), plain_group, 1,
                         [&](const Chosen& group, const Execution& own) {
                           return sum_plainly(judge, group, own);
                         });
      }
      const Index narrow = std::clamp(shared_ / 4, least_compensated_group, most_compensated_group);
      rest = in_groups(rest, narrow, 4, [&](const Chosen& group, const Execution& own) {
        return compensate(group, own);
      });
    }
    in_groups(rest, std::max(few_targets, shared_), 8,
              [&](const Chosen& group, const Execution& own) { return sum_with_x(group, own); });
    return std::move(sums_);
  }

 private:
  /// Calls sum(group, execution), which takes `cost` times as long as plain sums, for groups of the
  /// chosen targets. Each call returns those that it could not sum well enough, and so does this.
  /// Threads share out the groups if there are enough, and otherwise the rows of each.
  template <class Sum>
  Chosen in_groups(const Chosen& chosen, Index group, double cost, Sum sum) {
    const Execution& execution = options_.execution;
    const auto count = static_cast<Index>(chosen.size());
    const Index groups = round_up(count, group) / group;
    const double cycles =
        cost * static_cast<double>(x_.rows()) * static_cast<double>(count * (shared_ + 24)) / 16;
    int threads = threads_for(execution, x_.rows() + groups, cycles);
    if (groups < Index{2} * threads && x_.rows() > 16 * (shared_ + group)) threads = 1;
    threads = static_cast<int>(std::clamp<Index>(groups, 1, threads));
    std::vector<Chosen> left(groups);
    parallel_for(groups, threads, execution, [&](Index k, int thread) {
      left[k] = sum(
          {chosen.begin() + count * k / groups, chosen.begin() + count * (k + 1) / groups},
          Execution{threads == 1 ? execution.threads : 1, thread == 0 ? execution.poll : nullptr});
    });
    Chosen rest;
    for (const Chosen& some : left) rest.insert(rest.end(), some.begin(), some.end());
    return rest;
  }

  /// The last resort, which takes any values or names the bad one, but sums X'X again.
  Chosen sum_with_x(const Chosen& chosen, const Execution& execution) {
    AddOptions options = options_;
    options.execution = execution;
    State part;
    try {
      part = sum_with_far_columns(x_, targets_.choose(chosen), options, true);
    } catch (const BadValue& bad) {
      if (bad.operand != Operand::y) throw;
      throw BadValue(bad.fault, bad.operand, bad.row, chosen.at(bad.column));
    }
    std::vector<double> shift = part.shift;
    std::copy_n(sums_.shift.begin(), shared_, shift.begin());
    move_shift(part, std::move(shift));
    for (std::size_t k = 0; k < chosen.size(); ++k)
      copy_target(part, static_cast<Index>(k), sums_, chosen[k]);
    return {};
  }

  /// The shift of X that all groups share, and one near these targets' means.
  [[nodiscard]] std::vector<double> shift_for(const Batch& batch) const {
    std::vector<double> shift = sample_shift(batch);
    std::copy_n(sums_.shift.begin(), shared_, shift.begin());
    return shift;
  }

  /// Takes the targets' rows of `part`, and tells which of them only the last resort can sum.
  std::vector<bool> take(const Chosen& chosen, const Batch& batch, State& part) {
    describe_columns(batch, part);
    std::vector<bool> awkward(batch.targets);
    for (Index k = 0; k < static_cast<Index>(chosen.size()); ++k) {
      copy_target(part, k, sums_, chosen[k]);
      const Index j = shared_ + k;
      awkward[k] = too_large(part, j) || far_from_shift(part, j) ||
                   !(entry(part, j, j).high > least_squares);
    }
    for (const LongColumn& column : long_columns_in(batch, part)) {
      if (column.column >= shared_) awkward[column.column - shared_] = true;
    }
    return awkward;
  }

  Chosen compensate(const Chosen& chosen, const Execution& execution) {
    const Columns y = targets_.choose(chosen);
    const Batch batch(x_, &y, options_.weights, options_.missing);
    State part = zero_state(batch.dense_cols());
    part.shift = shift_for(batch);
    compensate_targets(batch, part, execution);
    set_targets(part, batch.targets);
    const std::vector<bool> awkward = take(chosen, batch, part);
    Chosen rest;
    for (std::size_t k = 0; k < chosen.size(); ++k) {
      if (awkward[k]) rest.push_back(chosen[k]);
    }
    return rest;
  }

  /// The targets must be consecutive.
  Chosen sum_plainly(const TargetJudge& judge, const Chosen& chosen, const Execution& execution) {
    using Need = TargetJudge::Need;
    const Columns y = targets_.choose(chosen);
    const Batch batch(x_, &y, options_.weights, options_.missing);
    State part = sum_products(batch, execution);
    const std::vector<bool> awkward = take(chosen, batch, part);
    const Matrix coefs(static_cast<Index>(chosen.size()), shared_);
    const std::vector<Need> needs = judge.judge(sums_, chosen[0], coefs);
    Chosen weak;
    Chosen rest;
    for (Index k = 0; k < coefs.rows(); ++k) {
      if (awkward[k] || needs[k] == Need::compensation) {
        rest.push_back(chosen[k]);
      } else if (needs[k] == Need::residual) {
        std::transform(coefs[k], coefs[k] + shared_, coefs[static_cast<Index>(weak.size())],
                       std::negate<>());
        weak.push_back(chosen[k]);
      }
    }
    if (!weak.empty()) mend_squares(weak, coefs, execution);
    return rest;
  }

  /// Adds up what sum(block, first, last, part) adds to a `part` of `count` numbers.
  template <class Sum>
  DDVector sum_rows(const Batch& batch, Index count, const Execution& execution, Sum sum) const {
    const auto cycles = static_cast<double>(batch.targets * (shared_ + 24)) / 16;
    return sum_segments(
        Segments::of_length(batch.rows, cycles, segment_rows), execution,
        [&] { return Block(batch); },
        [&](Block& block, Index first, Index last) {
          DDVector part(count);
          sum(block, first, last, part);
          return part;
        },
        [&](DDVector& total, const DDVector& part) {
          kernels().add(total.to(), part.from(), count);
        });
  }

  /// The targets' plain sums. X'X is left out.
  [[nodiscard]] State sum_products(const Batch& batch, const Execution& execution) const {
    const Kernels& kernel = kernels();
    State part = zero_state(batch.features, batch.targets);
    part.high[0] = sums_.high[0];
    part.shift = shift_for(batch);
    const Index size = batch.dense_cols();
    const Index width = shared_ + 1;
    const DDVector rows =
        sum_rows(batch, batch.targets * width, execution,
                 [&](Block& block, Index from, Index to, DDVector& total) {
                   const Matrix products(round_up(size, max_lanes), shared_);
                   std::vector<double> squares(batch.targets);
                   for_blocks(from, to, [&](Index first, Index count) {
                     block.read(first, count, part.shift.data(), Block::Scale::roots);
                     for (Index t = 0; t < batch.targets; ++t)
                       squares[t] += squares_of(block.column(shared_ + t), count);
                     kernel.to_panels(block.column(0), count, size);
                     kernel.panel_tiles(block.column(0), count,
                                        {shared_ / max_lanes * max_lanes, size, 0, shared_},
                                        products[0], products.cells().stride, block.ahead());
                   });
                   for (Index t = 0; t < batch.targets; ++t) {
                     std::copy_n(products[shared_ + t], shared_, &total.high[t * width]);
                     total.high[t * width + shared_] = squares[t];
                   }
                 });
    std::copy(rows.high.begin(), rows.high.end(), part.high.begin() + row_start(shared_));
    std::copy(rows.low.begin(), rows.low.end(), part.low.begin() + row_start(shared_));
    return part;
  }

  /// Sums the squares of each residual z = y + X c, where c is a row of `coefs`, and sets
  /// y'y = z'z - 2 c'X'y - c'X'X c. The rounding of X'y then cancels from the RSS.
  void mend_squares(const Chosen& weak, const Matrix& coefs, const Execution& execution) {
    const Kernels& kernel = kernels();
    const auto count = static_cast<Index>(weak.size());
    const Columns y = targets_.choose(weak);
    const Batch batch(x_, &y, options_.weights, options_.missing);
    std::vector<double> shift(batch.dense_cols());
    std::copy_n(sums_.shift.begin(), shared_, shift.begin());
    for (Index k = 0; k < count; ++k) shift[shared_ + k] = sums_.shift[shared_ + weak[k]];
    const DDVector squares =
        sum_rows(batch, count, execution, [&](Block& block, Index from, Index to, DDVector& total) {
          for_blocks(from, to, [&](Index first, Index rows) {
            block.read(first, rows, shift.data(), Block::Scale::roots);
            kernel.product({coefs.cells(),
                            {block.column(0), column_stride},
                            {block.column(shared_), column_stride},
                            count,
                            shared_,
                            rows});
            for (Index k = 0; k < count; ++k)
              total.set(k, total[k] + squares_of(block.column(shared_ + k), rows));
          });
        });
    const Matrix fitted(count, shared_);
    const Matrix fitted_low(count, shared_);
    gram_->multiply(coefs, fitted, fitted_low);
    const std::vector<double> no_low(shared_);
    for (Index k = 0; k < count; ++k) {
      const Index place = shared_ + weak[k];
      const ConstSpan coef{coefs[k], no_low.data()};
      const DD shared = kernel.dot(coef, gram_from(sums_, packing_of(sums_).start(place)), shared_);
      set_entry(sums_, place, place,
                squares[k] - shared * 2.0 - kernel.dot(coef, {fitted[k], fitted_low[k]}, shared_));
    }
  }

  const Columns& x_;
  const AddOptions& options_;
  Targets targets_;
  Index shared_;  ///< The columns of [1, X].
  State sums_;
  std::unique_ptr<SquareGram> gram_;
};

}  // namespace

State sum_any_targets(const Columns& x, const Columns& y, const AddOptions& options) {
  if (y.cols() <= std::max(few_targets, x.cols())) return sum_with_far_columns(x, y, options);
  const Batch batch(x, &y, options.weights, options.missing);
  if (batch.rows == 0) return {};
  try {
    return ManyTargets(x, y, options).sum(batch);
  } catch (const BadValue& found) {
    // Another group may have an earlier bad value.
    Block::refuse_bad_values(batch, 0, found.row < 0 ? batch.rows : found.row + 1);
    throw;
  }
}

}  // namespace gramian::detail
