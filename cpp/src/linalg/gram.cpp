#include "linalg/gram.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/kernels.hpp"

namespace gramian::detail {
namespace {

/// A shift moves to the mean once their distance holds this share of the column's squares.
constexpr double tolerated_offset = 0.5;
/// Up to this share, centring the column cancels eight bits at most: not worth a second pass.
constexpr double far_offset = 1 - 0x1p-8;

/// A column that has stopped varying takes its constant as the shift, once the mean is within this
/// many standard deviations of it. Later rows then add zeros to its products, and no rounding
/// errors that would swamp them as they decay.
constexpr double settled_offset = 0x1p-10;

/// The shift for the union of two states that both have rows. It starts from the heavier one's,
/// since a long step from the lighter one's could not land close enough to the mean.
std::vector<double> shared_shift(const State& a, const State& b) {
  if (b.high[0] > 2 * a.high[0]) return shared_shift(b, a);
  std::vector<double> shift = a.shift;
  const double weight = a.high[0] + b.high[0];
  for (Index j = 1; j < size_of(a); ++j) {
    const Index sum = packing_of(a).start(j);
    const Index square = packing_of(a)(j, j);
    const double step = b.shift[j] - a.shift[j];
    const double b_sum = b.high[sum] + b.high[0] * step;
    const double squares = a.high[square] + b.high[square] + step * (b.high[sum] + b_sum);
    const double offset = (a.high[sum] + b_sum) / weight;
    if (offset * weight * offset > tolerated_offset * squares) {
      shift[j] += offset;
    } else if (b.high[square] == 0 &&
               std::abs(step - offset) * std::sqrt(weight) < settled_offset * std::sqrt(squares)) {
      shift[j] = b.shift[j];
    }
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
  State state = zero_state(size - 1, 0);
  state.features = 0;
  return state;
}

State zero_state(Index features, Index targets) {
  const Index size = 1 + features + targets;
  State state;
  state.features = features;
  state.targets = targets;
  state.shift.resize(size);
  state.rounding.resize(size);
  state.high = zeros(packing_of(state).start(size));
  state.low = zeros(packing_of(state).start(size));
  return state;
}

void set_targets(State& state, Index targets) {
  const Index size = size_of(state);
  state.features = size - targets - 1;
  state.targets = targets;
  if (targets < 2) return;
  const Packing packing = packing_of(state);
  for (std::vector<double>* values : {&state.high, &state.low}) {
    double* data = values->data();
    for (Index i = packing.shared + 1; i < size; ++i) {
      std::memmove(data + packing.start(i), data + row_start(i), packing.shared * sizeof(double));
      data[packing(i, i)] = data[packed(i, i)];
    }
    values->resize(packing.start(size));
    values->shrink_to_fit();
  }
}

State of_target(const State& state, Index target) {
  State one = zero_state(state.features, 1);
  copy_shared(state, one);
  copy_target(state, target, one, 0);
  return one;
}

void copy_shared(const State& source, State& state) {
  const Index shared = 1 + state.features;
  add_counts(state, source);
  std::copy_n(source.shift.begin(), shared, state.shift.begin());
  std::copy_n(source.rounding.begin(), shared, state.rounding.begin());
  std::copy_n(source.high.begin(), row_start(shared), state.high.begin());
  std::copy_n(source.low.begin(), row_start(shared), state.low.begin());
}

void copy_target(const State& source, Index from, State& state, Index to) {
  const Packing packing = packing_of(state);
  from += packing.shared;
  to += packing.shared;
  state.shift[to] = source.shift[from];
  state.rounding[to] = source.rounding[from];
  std::copy_n(&source.high[packing.start(from)], packing.shared + 1,
              &state.high[packing.start(to)]);
  std::copy_n(&source.low[packing.start(from)], packing.shared + 1, &state.low[packing.start(to)]);
}

double raw_squares(const State& state, Index j) {
  const double shift = state.shift[j];
  const double sum = entry(state, j, 0).high;
  return std::max(0.0, entry(state, j, j).high + shift * (2 * sum + state.high[0] * shift));
}

bool far_from_shift(const State& state, Index j) {
  const double sum = entry(state, j, 0).high;
  return j > 0 && sum / state.high[0] * sum > far_offset * entry(state, j, j).high;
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

void Reshift::apply(State& state) const {
  const Packing packing = packing_of(state);
  const Index triangle = std::min(size_of(state), packing.shared + 1);
  apply(gram_to(state), 0, triangle);
  for (Index i = triangle; i < size_of(state) && moves_; ++i) {
    const Span row = gram_to(state, packing.start(i));
    if (step_.high[i] != 0) kernels().add_scaled(row, step_[i], sums_.from(), packing.shared);
    kernels().add_scaled(row, moved_sum(i), step_.from(), packing.shared);
    set_entry(state, i, i, entry(state, i, i) + step_[i] * (sums_[i] + moved_sum(i)));
  }
}

void move_shift(State& state, std::vector<double> shift) {
  if (state.high[0] > 0 && shift != state.shift) {
    Reshift move(size_of(state));
    move.aim(state, shift.data());
    move.apply(state);
  }
  state.shift = std::move(shift);
}

void add_counts(State& total, const State& part) {
  total.rows += part.rows;
  total.dropped += part.dropped;
  total.log_weights += part.log_weights;
  total.weight_norm = std::hypot(total.weight_norm, part.weight_norm);
}

void merge_states(State& total, const State& part) {
  const Index size = size_of(total);
  if (part.rows > 0) {
    const Kernels& kernel = kernels();
    for (Index j = 0; j < size; ++j) total.rounding[j] = shared_rounding(total, part, j);
    Reshift move(size);
    move_shift(total, total.rows > 0 ? shared_shift(total, part) : part.shift);
    move.aim(part, total.shift.data());
    kernel.add(gram_to(total), gram_from(part), packing_of(total).start(size));
    move.apply(total);
    total.spare = nullptr;
  }
  add_counts(total, part);
}

}  // namespace gramian::detail
