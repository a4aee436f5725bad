// A few targets are summed as further columns of X, and their products with each other are then
// dropped. Many are summed a group at a time. All groups share one X'X, which is compensated so
// that each target's sums can have the precision that it needs.
#include "sums/many_targets.hpp"

#include <algorithm>
#include <numeric>

#include "rows/pass.hpp"
#include "sums/far_columns.hpp"

namespace gramian::detail {
namespace {

/// Up to this many targets, or as many as there are features, their products cost less than
/// compensating X'X does.
constexpr Index few_targets = 32;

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
  void find_missing(const Columns& x, const std::optional<View>& weights, Index group) {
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
    std::vector<Index> all(columns_.size());
    std::iota(all.begin(), all.end(), 0);
    for (Index first = 0; first < size(); first += group) {
      mark(choose(&all[first], std::min(group, size() - first)));
    }
    if (dropped > 0) absent_ = std::move(absent);
  }

  [[nodiscard]] Index size() const { return static_cast<Index>(columns_.size()); }

  /// These targets, and then if any row is dropped a column of zeros that is missing there.
  [[nodiscard]] Columns choose(const Index* chosen, Index count) const {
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

State sum_many(const Columns& x, const Columns& y, const AddOptions& options) {
  const Index shared = 1 + x.cols();
  const Index group = std::max(few_targets, shared);
  Targets targets(y);
  if (options.missing == Missing::drop) targets.find_missing(x, options.weights, group);
  std::vector<Index> all(y.cols());
  std::iota(all.begin(), all.end(), 0);
  State total = zero_state(x.cols(), y.cols());
  for (Index first = 0; first < y.cols(); first += group) {
    const Index count = std::min(group, y.cols() - first);
    State part;
    try {
      part = sum_with_far_columns(x, targets.choose(&all[first], count), options, true);
    } catch (const BadValue& bad) {
      if (bad.operand != Operand::y) throw;
      throw BadValue(bad.fault, bad.operand, bad.row, first + bad.column);
    }
    if (first == 0) copy_shared(part, total);
    std::vector<double> shift = part.shift;
    std::copy_n(total.shift.begin(), shared, shift.begin());
    move_shift(part, std::move(shift));
    for (Index k = 0; k < count; ++k) copy_target(part, k, total, first + k);
    if (options.execution.poll) options.execution.poll();
  }
  return total;
}

}  // namespace

State sum_any_targets(const Columns& x, const Columns& y, const AddOptions& options) {
  if (y.cols() <= std::max(few_targets, x.cols())) return sum_with_far_columns(x, y, options);
  const Batch batch(x, &y, options.weights, options.missing);
  if (batch.rows == 0) return {};
  try {
    return sum_many(x, y, options);
  } catch (const BadValue& found) {
    // Another group may have an earlier bad value.
    Block::refuse_bad_values(batch, 0, found.row < 0 ? batch.rows : found.row + 1);
    throw;
  }
}

}  // namespace gramian::detail
