#include <cmath>
#include <limits>
#include <stdexcept>
#include <string>
#include <utility>

#include "gramian/rolling.hpp"

namespace gramian {
namespace {

/// expired(earlier, later) tells whether two times are a span or more apart.
template <class T, class Expired>
std::vector<Index> starts_by_time(const T* times, Index rows, T span, Expired expired) {
  if (!(span > 0)) throw std::invalid_argument("a window's span must be positive");
  std::vector<Index> starts;
  starts.reserve(rows);
  Index start = 0;
  for (Index i = 0; i < rows; ++i) {
    if (!std::isfinite(static_cast<double>(times[i]))) {
      throw std::invalid_argument("times[" + std::to_string(i) + "] is missing or infinite");
    }
    if (i > 0 && times[i] < times[i - 1]) {
      throw std::invalid_argument("times[" + std::to_string(i) +
                                  "] is earlier than the one before it; sort the rows by time");
    }
    while (expired(times[start], times[i])) ++start;
    starts.push_back(start);
  }
  return starts;
}

}  // namespace

Windows::Windows(Kind kind, Index length, std::vector<Index> starts)
    : kind_(kind), length_(length), starts_(std::move(starts)) {}

Windows Windows::of_rows(Index length) {
  if (length < 1) throw std::invalid_argument("a window must have at least one row");
  return {Kind::rows, length};
}

Windows Windows::expanding() { return {Kind::expanding, std::numeric_limits<Index>::max()}; }

Windows Windows::of_time(const std::int64_t* times, Index rows, std::int64_t span) {
  const auto expired = [span](std::uint64_t earlier, std::uint64_t later) {
    return later - earlier >= static_cast<std::uint64_t>(span);  // Unsigned cannot overflow.
  };
  return {Kind::time, 0, starts_by_time(times, rows, span, expired)};
}

Windows Windows::of_time(const double* times, Index rows, double span) {
  const auto expired = [span](double earlier, double later) { return later - earlier >= span; };
  return {Kind::time, 0, starts_by_time(times, rows, span, expired)};
}

bool Windows::full(Index i, double used, Index coefficients) const {
  if (min_rows) return used >= static_cast<double>(*min_rows);
  if (kind_ == Kind::expanding) return used >= static_cast<double>(coefficients);
  return kind_ == Kind::rows ? i + 1 >= length_ : starts_[i] > 0;
}

void Windows::require_rows(Index rows) const {
  if (kind_ == Kind::time && static_cast<Index>(starts_.size()) != rows) {
    throw std::invalid_argument("x has " + std::to_string(rows) + " rows, but there are " +
                                std::to_string(starts_.size()) + " times");
  }
}

}  // namespace gramian
