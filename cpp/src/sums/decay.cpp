#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "gramian/accumulator.hpp"
#include "kernels/kernels.hpp"
#include "linalg/gram.hpp"

namespace gramian {
namespace {

/// Makes column j zero in all rows so far.
void clear_column(State& state, Index j) {
  state.shift[j] = 0;
  for (Index i = 0; i < detail::size_of(state); ++i) {
    if (i == j || std::min(i, j) <= state.features) detail::set_entry(state, i, j, {0, 0});
  }
}

}  // namespace

Accumulator& Accumulator::decay(double factor) {
  using namespace detail;
  if (!(factor > 0 && factor <= 1)) {
    throw std::invalid_argument("the factor of a decay must be above 0 and at most 1");
  }
  if (rows() == 0) return *this;
  factor = std::max(factor, std::min(1.0, faded_weight / weight()));
  const auto entries = static_cast<Index>(state_.high.size());
  DDVector scaled(entries);
  for (Index j = 1; j < size_of(state_); ++j) {
    // A column that was too small to begin with stays so, for the solver to refuse.
    const double squares = raw_squares(state_, j);
    if (squares >= smallest_squares && squares * factor < faded_squares) clear_column(state_, j);
  }
  kernels().add_scaled(scaled.to(), {factor, 0}, gram_from(state_), entries);
  state_.high = std::move(scaled.high);
  state_.low = std::move(scaled.low);
  state_.log_weights += static_cast<double>(rows()) * std::log(factor);
  state_.weight_norm *= factor;
  state_.spare = nullptr;
  return *this;
}

}  // namespace gramian
