// The one value that every fit is a view of.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "gramian/columns.hpp"
#include "gramian/execution.hpp"
#include "gramian/view.hpp"

namespace gramian {
namespace detail {
class SpareFactor;
}

/// The features and one target. The sums of this many take 8.6 GB. Only memory limits the targets.
inline constexpr Index max_features = 32768;

enum class Missing : std::uint8_t {
  raise,  ///< Throw BadValue.
  drop,   ///< Skip the row and count it.
};

struct AddOptions {
  /// One column, finite and not negative. A row of weight 0 is absent, whatever it holds.
  std::optional<View> weights = {};
  Missing missing = Missing::raise;
  Execution execution = {};
  /// Promises that this batch is the whole fit. Otherwise, coefficients within a few standard
  /// errors of 0 cost a second pass, which sums X'y exactly in case later batches cancel them.
  bool whole = false;
};

/// All that an accumulator holds. With Z = [1, X, Y] - shift and W the weights, `high[k] + low[k]`
/// runs along the rows of the lower triangle of the Gram matrix Z'WZ, but leaves out the products
/// of one target with another. So with m = 1 + features, entry (i, j <= i) of [1, X] is at
/// k = i (i + 1) / 2 + j. Then each target has m + 1 entries: its products with [1, X], and its
/// square.
struct State {
  Index features = 0;
  Index targets = 0;
  std::int64_t rows = 0;         ///< Rows summed: neither dropped nor of weight 0.
  std::int64_t dropped = 0;      ///< Rows skipped for a missing value.
  double log_weights = 0;        ///< The sum of their weights' logarithms.
  std::vector<double> shift;     ///< One for each column of Z; the first is 0.
  std::vector<double> rounding;  ///< Likewise: the unit roundoff of its coarsest input type.
  std::vector<double> high;
  std::vector<double> low;
  /// The root of the sum of the squared weights. Given as 0, the weights are taken to be equal.
  double weight_norm = 0;
  /// No part of the value: work that `add` did on a whole batch, and that `solve` can use again.
  std::shared_ptr<detail::SpareFactor> spare = {};
};

/// The Gram matrix of [1, X, Y] over all rows added, in double-double. Its size depends on the
/// columns alone. A call that throws leaves it as it was. Like a standard container, it may be
/// read from many threads or changed from one.
class Accumulator {
 public:
  explicit Accumulator(Index features, Index targets = 1);
  /// Takes back what `state()` gave, also in version 0.1, which kept the whole triangle. Throws
  /// std::invalid_argument if it is not consistent.
  explicit Accumulator(State state);

  /// Sums a batch of rows, without copying them. Each batch is summed with as much precision as
  /// its own condition calls for, so any split into batches keeps the accuracy promise.
  Accumulator& add(const Columns& x, const Columns& y, const AddOptions& options = {});

  /// Adds the rows that `other` has seen. Throws std::invalid_argument if it is this object.
  Accumulator& merge(const Accumulator& other);

  /// Multiplies the weights of all rows so far by `factor`; they still count among `rows()`. Throws
  /// std::invalid_argument unless it is in (0, 1]. So that any gap leaves sums that can be solved,
  /// their weight stops falling at 2e-100, and a column whose squares would underflow becomes zero.
  Accumulator& decay(double factor);

  /// The sums of a design whose column j is this one's feature `features[j]`, or all zeros where
  /// that is -1. This drops, reorders and inserts columns without the rows.
  [[nodiscard]] Accumulator select(const std::vector<Index>& features) const;

  [[nodiscard]] Index features() const { return state_.features; }
  [[nodiscard]] Index targets() const { return state_.targets; }
  [[nodiscard]] std::int64_t rows() const { return state_.rows; }
  [[nodiscard]] std::int64_t dropped() const { return state_.dropped; }
  /// The sum of the weights; `rows()` where there were none.
  [[nodiscard]] double weight() const { return state_.high[0]; }
  [[nodiscard]] const State& state() const { return state_; }

 private:
  State state_;
};

}  // namespace gramian
