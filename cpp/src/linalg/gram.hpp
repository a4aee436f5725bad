// Symmetric matrices in double-double, packed by the rows of their lower triangle, and the
// arithmetic of shifts.
#pragma once

#include <algorithm>
#include <vector>

#include "double_double.hpp"
#include "gramian/accumulator.hpp"
#include "machine.hpp"

namespace gramian::detail {

/// Below this, the low parts of a column's products underflow.
inline constexpr double smallest_squares = 1e-250;
inline constexpr double smallest_weight = 1e-100;
/// Forgetting stops short of those: a column that fades below the first becomes zero, and the sum
/// of the weights falls no lower than the second.
inline constexpr double faded_squares = 2 * smallest_squares;
inline constexpr double faded_weight = 2 * smallest_weight;

/// Where row `i` starts; so also the size of a matrix of `i` rows.
inline Index row_start(Index i) { return i * (i + 1) / 2; }
inline Index packed(Index i, Index j) { return i >= j ? row_start(i) + j : row_start(j) + i; }

/// The places in a Gram matrix whose columns from `shared` on are targets. A target's row holds its
/// products with the shared columns and then its square, so with one target this is `packed`.
struct Packing {
  /// Where row `i` starts; so also the size of a matrix of `i` rows.
  [[nodiscard]] Index start(Index i) const {
    return i <= shared ? row_start(i) : row_start(shared) + (i - shared) * (shared + 1);
  }
  /// The columns must not be two different targets.
  Index operator()(Index i, Index j) const {
    return start(std::max(i, j)) + std::min(std::min(i, j), shared);
  }

  Index shared;
};

/// A vector that may be large.
template <class T = double>
std::vector<T> zeros(Index size) {
  std::vector<T> values;
  values.reserve(size);
  prefer_huge_pages(values.data(), size * sizeof(T));
  values.resize(size);
  return values;
}

struct DDVector {
  std::vector<double> high;
  std::vector<double> low;

  DDVector() = default;
  explicit DDVector(Index size) : high(zeros(size)), low(zeros(size)) {}

  [[nodiscard]] Index size() const { return static_cast<Index>(high.size()); }
  DD operator[](Index i) const { return {high[i], low[i]}; }
  void set(Index i, DD value) {
    high[i] = value.high;
    low[i] = value.low;
  }
  Span to(Index i = 0) { return {high.data() + i, low.data() + i}; }
  [[nodiscard]] ConstSpan from(Index i = 0) const { return {high.data() + i, low.data() + i}; }
};

inline Index size_of(const State& state) { return static_cast<Index>(state.shift.size()); }
inline Packing packing_of(const State& state) { return {size_of(state) - state.targets}; }
inline Span gram_to(State& state, Index k = 0) {
  return {state.high.data() + k, state.low.data() + k};
}
inline ConstSpan gram_from(const State& state, Index k = 0) {
  return {state.high.data() + k, state.low.data() + k};
}
inline DD entry(const State& state, Index i, Index j) {
  const Index k = packing_of(state)(i, j);
  return {state.high[k], state.low[k]};
}
inline void set_entry(State& state, Index i, Index j, DD value) {
  const Index k = packing_of(state)(i, j);
  state.high[k] = value.high;
  state.low[k] = value.low;
}

/// The sums of no rows, for a matrix of `size` columns that has no features or targets yet.
State zero_state(Index size);
State zero_state(Index features, Index targets);

/// Makes the last columns of a whole triangle targets, which drops their products with each other.
void set_targets(State& state, Index targets);

/// The sums of [1, X] and one of the targets.
State of_target(const State& state, Index target);

/// Gives `state` the counts of `source` and its sums of [1, X].
void copy_shared(const State& source, State& state);

/// Makes target `from` of `source` target `to` of `state`. Both have the same shift for X.
void copy_target(const State& source, Index from, State& state, Index to);

/// Column j's weighted sum of squares, with its shift put back.
double raw_squares(const State& state, Index j);

/// Whether column j's mean is over 16 standard deviations from its shift.
bool far_from_shift(const State& state, Index j);

/// The leading `x.size()` rows and columns of a packed matrix, times `x`.
DDVector multiply(ConstSpan matrix, const DDVector& x);

/// What a change of shift adds to a Gram matrix: with step d = old shift - new shift and column
/// sums s, entry (i, j) gains d_i s_j + (s_i + s_0 d_i) d_j.
class Reshift {
 public:
  explicit Reshift(Index size) : step_(size), sums_(size) {}

  void aim(const double* old_shift, const double* new_shift, ConstSpan sums);
  void aim(const State& state, const double* new_shift);
  /// Adds the gain to `state`'s matrix.
  void apply(State& state) const;
  /// The same for rows [first, last) of a whole triangle, which start at `rows`.
  void apply(Span rows, Index first, Index last) const;
  /// Column j's sum about the new shift.
  [[nodiscard]] DD moved_sum(Index j) const { return sums_[j] + sums_[0] * step_[j]; }

 private:
  void set_step(const double* old_shift, const double* new_shift);

  DDVector step_;
  DDVector sums_;
  bool moves_ = false;
};

/// Turns `state` into the same rows' sums about another shift.
void move_shift(State& state, std::vector<double> shift);

/// Adds the rows, dropped rows and log weights of `part` to `total`.
void add_counts(State& total, const State& part);

/// Adds `part` to `total`, keeping the shift near the mean. If it throws, nothing has changed.
void merge_states(State& total, const State& part);

}  // namespace gramian::detail
