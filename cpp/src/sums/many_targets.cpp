// A few targets are summed as further columns of X, and their products with each other are then
// dropped. Many are summed a group at a time. All groups share one X'X, which is compensated so
// that each target can have the precision that it needs: plain sums, those and the squares of its
// residual, or compensated sums.
#include "sums/many_targets.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <functional>
#include <numeric>

#include "rows/long_integers.hpp"
#include "rows/pass.hpp"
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
/// Below this, only compensated sums tell a column of zeros from one that underflows.
constexpr double least_plain_squares = 1e-200;

using Chosen = std::vector<Index>;

Chosen numbers(Index first, Index last) {
  Chosen chosen(last - first);
  std::iota(chosen.begin(), chosen.end(), first);
  return chosen;
}

double squares_of(const double* column, Index rows) {
  return Eigen::Map<const Eigen::VectorXd>(column, rows).squaredNorm();
}

/// Any choice of the targets, each with the same rows missing.
class Targets {
 public:
  explicit Targets(const Columns& y) : rows_(y.rows()) {
    for (const Part& part : y.parts()) {
      const View& all = std::get<View>(part);
      for (Index j = 0; j < all.cols; ++j) columns_.emplace_back(&all, j);
    }
  }

  /// Finds the rows that any column's missing value drops.
  void find_missing(const Columns& x, const std::optional<View>& weights) {
    std::vector<std::uint8_t> absent(rows_);
    std::int64_t dropped = 0;
    const auto mark = [&](const Columns& some) {
      const Batch batch(some, nullptr, weights, Missing::drop);
      Block block(batch);
      for_blocks(0, rows_, [&](Index first, Index rows) {
        block.read(first, rows, nullptr, Block::Scale::kept);
        for (Index i = 0; i < rows; ++i) absent[first + i] |= block.column(0)[i] == 0 ? 1 : 0;
      });
      State counts;
      block.count_into(counts);
      dropped += counts.dropped;
    };
    mark(x);
    for (Index first = 0; first < size(); first += plain_group) {
      mark(choose(numbers(first, std::min(size(), first + plain_group))));
    }
    if (dropped > 0) absent_ = std::move(absent);
  }

  [[nodiscard]] Index size() const { return static_cast<Index>(columns_.size()); }

  /// These targets, and then if any row is dropped a column of zeros that is missing there.
  [[nodiscard]] Columns choose(const Chosen& chosen) const {
    const auto count = static_cast<Index>(chosen.size());
    Columns some(rows_);
    for (Index k = 0, run = 0; k < count; k += run) {
      const auto [part, j] = columns_[chosen[k]];
      for (run = 1; k + run < count && columns_[chosen[k + run]] == std::pair(part, j + run);)
        ++run;
      View columns = *part;
      columns.data = static_cast<const char*>(part->data) + j * part->col_stride;
      columns.cols = run;
      if (part->mask.data != nullptr) columns.mask.data += j * part->mask.col_stride;
      some.append(columns);
    }
    if (absent_.empty()) return some;
    static constexpr double zero = 0;
    View marker = view(&zero, rows_, 1, 0, 0);
    marker.mask = {absent_.data(), 1, 0};
    return some.append(marker);
  }

 private:
  Index rows_;
  std::vector<std::pair<const View*, Index>> columns_;
  std::vector<std::uint8_t> absent_;
};

class ManyTargets {
 public:
  ManyTargets(const Columns& x, const Columns& y, const AddOptions& options)
      : x_(x),
        options_(options),
        targets_(y),
        shared_(1 + x.cols()),
        sums_(zero_state(x.cols(), y.cols())) {
    if (options.missing == Missing::drop) targets_.find_missing(x, options.weights);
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
    if (dense) {
      const TargetJudge judge(sums_, options_.whole ? Scope::whole : Scope::part,
                              options_.execution);
      if (!judge.hopeless() && long_columns_in(all, sums_).empty()) rest = sum_plainly(judge);
    }
    const Index group = std::max(few_targets, shared_);
    const auto count = static_cast<Index>(rest.size());
    for_groups(count, group, 8, [&](Index from, Index to, const Execution& execution) {
      compensate({rest.begin() + from, rest.begin() + to}, execution);
    });
    return std::move(sums_);
  }

 private:
  /// Calls work(first, last, execution) for groups of `count` targets. Threads share out the groups
  /// if there are enough, and otherwise the rows of each.
  template <class Work>
  void for_groups(Index count, Index group, double cost, Work work) const {
    const Execution& execution = options_.execution;
    const Index groups = round_up(count, group) / group;
    const double cycles =
        cost * static_cast<double>(x_.rows()) * static_cast<double>(count * (shared_ + 24)) / 16;
    int threads = threads_for(execution, x_.rows() + groups, cycles);
    if (groups < 2 * threads && x_.rows() > 16 * (shared_ + group)) threads = 1;
    threads = static_cast<int>(std::clamp<Index>(groups, 1, threads));
    parallel_for(groups, threads, execution, [&](Index k, int thread) {
      work(count * k / groups, count * (k + 1) / groups,
           Execution{threads == 1 ? execution.threads : 1, thread == 0 ? execution.poll : nullptr});
    });
  }

  void compensate(const Chosen& chosen, const Execution& execution) {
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
    for (Index k = 0; k < static_cast<Index>(chosen.size()); ++k)
      copy_target(part, k, sums_, chosen[k]);
  }

  /// Returns the targets that need compensation, which include those with bad values.
  Chosen sum_plainly(const TargetJudge& judge) {
    gram_.emplace(gram_from(sums_), shared_);
    std::vector<TargetJudge::Need> needs(targets_.size());
    for_groups(targets_.size(), plain_group, 1,
               [&](Index first, Index last, const Execution& execution) {
                 const Columns y = targets_.choose(numbers(first, last));
                 const Batch batch(x_, &y, options_.weights, options_.missing);
                 State part = sum_products(batch, execution);
                 for (Index t = first; t < last; ++t) copy_target(part, t - first, sums_, t);
                 const Matrix coefs(last - first, shared_);
                 const std::vector<TargetJudge::Need> found = judge.judge(sums_, first, coefs);
                 std::copy(found.begin(), found.end(), needs.begin() + first);
                 for (const LongColumn& column : long_columns_in(batch, part)) {
                   if (column.column >= shared_)
                     needs[first + column.column - shared_] = TargetJudge::Need::compensation;
                 }
                 Chosen weak;
                 for (Index t = first; t < last; ++t) {
                   if (too_large(sums_, shared_ + t) ||
                       !(entry(sums_, shared_ + t, shared_ + t).high > least_plain_squares)) {
                     needs[t] = TargetJudge::Need::compensation;
                   }
                   if (needs[t] != TargetJudge::Need::residual) continue;
                   std::transform(coefs[t - first], coefs[t - first] + shared_,
                                  coefs[static_cast<Index>(weak.size())], std::negate<>());
                   weak.push_back(t);
                 }
                 if (!weak.empty()) mend_squares(weak, coefs, execution);
               });
    Chosen rest;
    for (Index t = 0; t < targets_.size(); ++t) {
      if (needs[t] == TargetJudge::Need::compensation) rest.push_back(t);
    }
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

  /// The targets' plain sums, about the shift of X that all groups share. X'X is left out.
  [[nodiscard]] State sum_products(const Batch& batch, const Execution& execution) const {
    const Kernels& kernel = kernels();
    State part = zero_state(batch.features, batch.targets);
    describe_columns(batch, part);
    part.high[0] = sums_.high[0];
    part.shift = sample_shift(batch);
    std::copy_n(sums_.shift.begin(), shared_, part.shift.begin());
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
  std::optional<SquareGram> gram_;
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
