#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <string>
#include <utility>

#include "gramian/rolling.hpp"
#include "many/grouping.hpp"

namespace gramian {
namespace {

/// Unsigned, the difference of two integer times cannot overflow.
std::uint64_t elapsed(std::int64_t earlier, std::int64_t later) {
  return static_cast<std::uint64_t>(later) - static_cast<std::uint64_t>(earlier);
}
double elapsed(double earlier, double later) { return later - earlier; }

void require_count(Index rows, std::optional<Index> count, const char* what) {
  if (count && *count != rows) {
    throw std::invalid_argument("x has " + std::to_string(rows) + " rows, but there are " +
                                std::to_string(*count) + " " + what);
  }
}

/// The time at each position. Throws unless they are finite and never fall within a series.
template <class T>
std::vector<T> in_order(const T* times, Index rows, const Series& series) {
  require_count(rows, series.rows(), "labels");
  std::vector<T> ordered(series.positions(rows));
  for (Index i = 0; i < static_cast<Index>(ordered.size()); ++i) {
    const auto name = [&] { return "times[" + std::to_string(series.row(i)) + "]"; };
    ordered[i] = times[series.row(i)];
    if (!std::isfinite(static_cast<double>(ordered[i]))) {
      throw std::invalid_argument(name() + " is missing or infinite");
    }
    if (i > series.first(i) && ordered[i] < ordered[i - 1]) {
      throw std::invalid_argument(name() + " is earlier than the one before it" +
                                  (series.rows() ? " with that key" : "") +
                                  "; sort the rows by time");
    }
  }
  return ordered;
}

template <class T>
std::vector<Index> starts_by_time(const T* times, Index rows, T span, const Series& series) {
  if (!(span > 0)) throw std::invalid_argument("a window's span must be positive");
  const std::vector<T> ordered = in_order(times, rows, series);
  std::vector<Index> starts(ordered.size());
  for (Index i = 0, start = 0; i < static_cast<Index>(ordered.size()); ++i) {
    start = std::max(start, series.first(i));
    while (elapsed(ordered[start], ordered[i]) >= elapsed(T{0}, span)) ++start;
    starts[i] = start;
  }
  return starts;
}

void require_halflife(double halflife) {
  if (!(halflife > 0)) throw std::invalid_argument("a half-life must be positive");
}

template <class T>
Windows::Age age_by_time(const T* times, Index rows, double halflife, const Series& series) {
  require_halflife(halflife);
  return [ordered = in_order(times, rows, series), halflife](Index earlier, Index later) {
    return static_cast<double>(elapsed(ordered[earlier], ordered[later])) / halflife;
  };
}

}  // namespace

Series::Series(const View& labels, Index count, const Execution& execution) : rows_(labels.rows) {
  const detail::Grouping grouping(detail::GroupNumbers(labels, labels.rows, count), execution);
  const Index positions = grouping.start(count);
  order_.assign(grouping.rows(0), grouping.rows(0) + positions);
  firsts_.reserve(positions);
  for (Index k = 0; k < count; ++k) firsts_.resize(grouping.start(k + 1), grouping.start(k));
  moves_rows_ = positions < labels.rows || !std::is_sorted(order_.begin(), order_.end());
}

Windows::Windows(Kind kind, Index length, Series series)
    : kind_(kind), length_(length), series_(std::move(series)) {}

Windows Windows::of_rows(Index length, Series series) {
  if (length < 1) throw std::invalid_argument("a window must have at least one row");
  return {Kind::rows, length, std::move(series)};
}

Windows Windows::expanding(Series series) {
  return {Kind::expanding, std::numeric_limits<Index>::max(), std::move(series)};
}

template <class T>
Windows Windows::by_time(const T* times, Index rows, T span, Series series) {
  Windows windows(Kind::time, 0, std::move(series));
  windows.starts_ = starts_by_time(times, rows, span, windows.series_);
  windows.times_ = rows;
  return windows;
}

Windows Windows::of_time(const std::int64_t* times, Index rows, std::int64_t span, Series series) {
  return by_time(times, rows, span, std::move(series));
}

Windows Windows::of_time(const double* times, Index rows, double span, Series series) {
  return by_time(times, rows, span, std::move(series));
}

Windows& Windows::set_halflife(double rows) {
  require_halflife(rows);
  age_ = [rows](Index earlier, Index later) { return static_cast<double>(later - earlier) / rows; };
  ages_by_rows_ = true;
  return *this;
}

template <class T>
Windows& Windows::age_by(const T* times, Index rows, double halflife) {
  require_count(rows, times_, "times");
  age_ = age_by_time(times, rows, halflife, series_);
  ages_by_rows_ = false;
  times_ = rows;
  return *this;
}

Windows& Windows::set_halflife(const std::int64_t* times, Index rows, double halflife) {
  return age_by(times, rows, halflife);
}

Windows& Windows::set_halflife(const double* times, Index rows, double halflife) {
  return age_by(times, rows, halflife);
}

void Windows::require_rows(Index rows) const {
  require_count(rows, times_, "times");
  require_count(rows, series_.rows(), "labels");
}

}  // namespace gramian
