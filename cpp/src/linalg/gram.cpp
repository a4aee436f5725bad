#include "linalg/gram.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/kernels.hpp"

namespace gramian::detail {
namespace {

/// A shift moves to the mean once their distance holds this share of the column's squares.
constexpr double tolerated_offset = 0.5;
/// Up to this share, centring the column cancels eight bits at most: not worth a second pass.
constexpr double far_offset = 1 - 0x1p-8;

/// The shift for the union of two states that both have rows. It starts from the heavier one's,
/// since a long step from the lighter one's could not land close enough to the mean.
std::vector<double> shared_shift(const State& a, const State& b) {
  if (b.high[0] > 2 * a.high[0]) return shared_shift(b, a);
  std::vector<double> shift = a.shift;
  const double weight = a.high[0] + b.high[0];
  for (Index j = 1; j < size_of(a); ++j) {
    const Index sum = row_start(j);
    const double step = b.shift[j] - a.shift[j];
    const double b_sum = b.high[sum] + b.high[0] * step;
    const double squares = a.high[sum + j] + b.high[sum + j] + step * (b.high[sum] + b_sum);
    const double offset = (a.high[sum] + b_sum) / weight;
    if (offset * weight * offset > tolerated_offset * squares) shift[j] += offset;
  }
  return shift;
}

/// Rounding errors add in squares, so each side's roundoff counts by its share of the column's
/// squares: a few coarse rows do not coarsen the rest.
double shared_rounding(const State& a, const State& b, Index j) {
  if (a.rows == 0 || a.rounding[j] == b.rounding[j]) return b.rounding[j];
  const double both = raw_squares(a, j) + raw_squares(b, j);
  if (!(both > 0 && std::isfinite(both))) return std::max(a.rounding[j], b.rounding[j]);
  return std::hypot(a.rounding[j] * std::sqrt(raw_squares(a, j) / both),
                    b.rounding[j] * std::sqrt(raw_squares(b, j) / both));
}

}  // namespace

State zero_state(Index size) {
  State state;
  state.shift.resize(size);
  state.rounding.resize(size);
  state.high = zeros(row_start(size));
  state.low = zeros(row_start(size));
  return state;
}

double raw_squares(const State& state, Index j) {
  const double shift = state.shift[j];
  const double* row = &state.high[row_start(j)];
  return std::max(0.0, row[j] + shift * (2 * row[0] + state.high[0] * shift));
}

bool far_from_shift(const State& state, Index j) {
  const double* row = &state.high[row_start(j)];
  return j > 0 && row[0] / state.high[0] * row[0] > far_offset * row[j];
}

DDVector multiply(ConstSpan matrix, const DDVector& x) {
  const Kernels& kernel = kernels();
  DDVector product(x.size());
  for (Index i = 0; i < x.size(); ++i) {
    const ConstSpan row{matrix.high + row_start(i), matrix.low + row_start(i)};
    product.set(i, kernel.dot(row, x.from(), i + 1));
    if (x.high[i] != 0) kernel.add_scaled(product.to(), x[i], row, i);
  }
  return product;
}

void Reshift::set_step(const double* old_shift, const double* new_shift) {
  moves_ = false;
  for (Index j = 0; j < step_.size(); ++j) {
    step_.set(j, exact_sum(old_shift[j], -new_shift[j]));
    moves_ = moves_ || step_.high[j] != 0;
  }
}

void Reshift::aim(const double* old_shift, const double* new_shift, ConstSpan sums) {
  set_step(old_shift, new_shift);
  std::copy_n(sums.high, sums_.size(), sums_.high.begin());
  std::copy_n(sums.low, sums_.size(), sums_.low.begin());
}

void Reshift::aim(const State& state, const double* new_shift) {
  set_step(state.shift.data(), new_shift);
  for (Index j = 0; j < sums_.size(); ++j) sums_.set(j, entry(state, j, 0));
}

void Reshift::apply(Span rows, Index first, Index last) const {
  if (moves_) kernels().reshift(rows, first, last, step_.from(), sums_.from());
}

void move_shift(State& state, std::vector<double> shift) {
  if (state.high[0] > 0 && shift != state.shift) {
    Reshift move(size_of(state));
    move.aim(state, shift.data());
    move.apply(state, 0, size_of(state));
  }
  state.shift = std::move(shift);
}

void add_counts(State& total, const State& part) {
  total.rows += part.rows;
  total.dropped += part.dropped;
  total.log_weights += part.log_weights;
}

void merge_states(State& total, const State& part) {
  const Index size = size_of(total);
  if (part.rows > 0) {
    const Kernels& kernel = kernels();
    for (Index j = 0; j < size; ++j) total.rounding[j] = shared_rounding(total, part, j);
    Reshift move(size);
    move_shift(total, total.rows > 0 ? shared_shift(total, part) : part.shift);
    move.aim(part, total.shift.data());
    kernel.add(gram_to(total), gram_from(part), row_start(size));
    move.apply(total, 0, size);
  }
  add_counts(total, part);
}

}  // namespace gramian::detail
