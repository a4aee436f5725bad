#include "gramian/accumulator.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>
#include <utility>

#include "gramian/errors.hpp"
#include "linalg/gram.hpp"
#include "machine.hpp"
#include "sums/many_targets.hpp"

namespace gramian {
namespace {

/// A fit's peak, for each column squared: the sums, a batch's, the centred system and its factor.
constexpr double bytes_per_entry = 40;
/// The same for each target and feature, where the coefficients take the factor's place.
constexpr double bytes_per_coefficient = 72;

std::string shape(Index features, Index targets) {
  return std::to_string(features) + " features and " + std::to_string(targets) +
         (targets == 1 ? " target" : " targets");
}

void require_room(Index features, Index targets) {
  if (features < 0 || targets < 1) {
    throw std::invalid_argument("an accumulator cannot have " + shape(features, targets));
  }
  const double size = 2 + static_cast<double>(features);
  const double bytes =
      size * (bytes_per_entry * size + bytes_per_coefficient * static_cast<double>(targets - 1));
  if (size > max_features + 1) {
    throw TooManyFeatures(shape(features, targets) + " need " + detail::gigabytes(bytes) +
                          " of memory, and the limit is " + std::to_string(max_features) +
                          " columns");
  }
  detail::require_memory(bytes, [&] { return shape(features, targets); });
}

void require_shape(const State& state, Index features, Index targets) {
  if (features != state.features || targets != state.targets) {
    throw std::invalid_argument("the accumulator has " + shape(state.features, state.targets) +
                                ", but was given " + shape(features, targets));
  }
}

/// With `triangle`, as version 0.1 laid it out.
bool consistent(const State& state, bool triangle) {
  const auto size = static_cast<Index>(state.shift.size());
  if (state.features < 0 || state.targets < 1 ||
      size - state.targets != 1 + std::min(state.features, size))
    return false;
  const auto finite = [](const std::vector<double>& values, Index count) {
    return static_cast<Index>(values.size()) == count &&
           std::all_of(values.begin(), values.end(), [](double v) { return std::isfinite(v); });
  };
  const Index entries = triangle ? detail::row_start(size) : detail::packing_of(state).start(size);
  return finite(state.shift, size) && finite(state.rounding, size) && finite(state.high, entries) &&
         finite(state.low, entries) && std::isfinite(state.log_weights) && state.shift[0] == 0 &&
         std::isfinite(state.weight_norm) && state.weight_norm >= 0 && state.rows >= 0 &&
         state.dropped >= 0 && state.high[0] >= 0 && (state.rows > 0) == (state.high[0] > 0);
}

}  // namespace

Accumulator::Accumulator(Index features, Index targets) {
  require_room(features, targets);
  state_ = detail::zero_state(features, targets);
}

Accumulator::Accumulator(State state) : state_(std::move(state)) {
  state_.spare = nullptr;
  if (!consistent(state_, false)) {
    if (!consistent(state_, true)) {
      throw std::invalid_argument("the state is not that of an accumulator with " +
                                  shape(state_.features, state_.targets));
    }
    detail::set_targets(state_, state_.targets);
  }
  require_room(state_.features, state_.targets);
  if (state_.weight_norm == 0 && rows() > 0)
    state_.weight_norm = weight() / std::sqrt(static_cast<double>(rows()));
}

Accumulator& Accumulator::add(const Columns& x, const Columns& y, const AddOptions& options) {
  require_shape(state_, x.cols(), y.cols());
  detail::add_any_targets(state_, x, y, options);
  return *this;
}

Accumulator& Accumulator::merge(const Accumulator& other) {
  require_shape(state_, other.features(), other.targets());
  if (&other == this) {
    throw std::invalid_argument("cannot merge sums with themselves; merge a copy to count twice");
  }
  detail::merge_states(state_, other.state_);
  return *this;
}

Accumulator Accumulator::select(const std::vector<Index>& features) const {
  std::vector<Index> source{0};
  for (const Index feature : features) {
    if (feature < -1 || feature >= state_.features) {
      throw std::invalid_argument("cannot select feature " + std::to_string(feature) + " of " +
                                  std::to_string(state_.features));
    }
    source.push_back(feature < 0 ? -1 : 1 + feature);
  }
  for (Index t = 0; t < targets(); ++t) source.push_back(1 + state_.features + t);

  Accumulator chosen(static_cast<Index>(features.size()), targets());
  State& state = chosen.state_;
  detail::add_counts(state, state_);
  for (Index i = 0; i < detail::size_of(state); ++i) {
    if (source[i] < 0) continue;
    state.shift[i] = state_.shift[source[i]];
    state.rounding[i] = state_.rounding[source[i]];
    detail::set_entry(state, i, i, detail::entry(state_, source[i], source[i]));
    for (Index j = 0; j < std::min(i, 1 + state.features); ++j) {
      if (source[j] >= 0)
        detail::set_entry(state, i, j, detail::entry(state_, source[i], source[j]));
    }
  }
  return chosen;
}

}  // namespace gramian
