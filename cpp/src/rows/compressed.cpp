// A counting sort by row. It takes a band of rows at a time from every column, so that the places
// that it scatters to stay in the cache.
#include "gramian/compressed.hpp"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <numeric>
#include <vector>

#include "prefetch.hpp"

namespace gramian {
namespace {

/// A band's entries fill about half of a second-level cache. With many columns they are more, so
/// that each visit to a column takes several.
constexpr Index band_entries = 1 << 15;
constexpr Index entries_per_visit = 32;
/// Columns whose next entries are being fetched.
constexpr Index fetched_ahead = 4;

template <class T>
void prefetch(const T* entries) {
  for (Index k = 0; k < entries_per_visit; k += 64 / sizeof(T)) detail::prefetch_line(entries + k);
}

/// Writes rows [first, last), whose entries begin at `from` in each column, and moves
/// `from` past them.
template <class Integer, class Value>
bool sort_band(const CompressedLines<const Integer, const Value>& columns,
               const CompressedLines<Integer, Value>& rows, Index first, Index last,
               std::vector<Integer>& from) {
  const Integer* indices = columns.indices;
  std::vector<Integer> to(columns.lines);
  std::vector<Integer> next(last - first + 1);
  Integer* counts = next.data() + 1;
  Integer before = 0;
  for (Index j = 0; j < columns.lines; ++j) {
    if (j + fetched_ahead < columns.lines) prefetch(indices + from[j + fetched_ahead]);
    before += from[j] - columns.offsets[j];
    Index k = from[j];
    for (const Index limit = columns.offsets[j + 1]; k < limit && indices[k] < last; ++k) {
      if (indices[k] < first) return false;
      ++counts[indices[k] - first];
    }
    to[j] = static_cast<Integer>(k);
  }
  next[0] = before;
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::copy(next.begin() + 1, next.end(), rows.offsets + first + 1);
  for (Index j = 0; j < columns.lines; ++j) {
    if (j + fetched_ahead < columns.lines) prefetch(columns.values + from[j + fetched_ahead]);
    for (Index k = from[j], end = to[j]; k < end; ++k) {
      const Index place = next[indices[k] - first]++;
      rows.indices[place] = static_cast<Integer>(j);
      rows.values[place] = columns.values[k];
    }
  }
  from.swap(to);
  return true;
}

}  // namespace

template <class Integer, class Value>
bool columns_to_rows(const CompressedLines<const Integer, const Value>& columns,
                     const CompressedLines<Integer, Value>& rows, const Execution& execution) {
  const Integer* offsets = columns.offsets;
  const Index cols = columns.lines;
  if (offsets[0] != 0 || offsets[cols] != columns.entries || rows.entries < columns.entries ||
      cols > std::numeric_limits<Integer>::max() || !std::is_sorted(offsets, offsets + cols + 1)) {
    return false;
  }
  const Index bands = 1 + columns.entries / std::max(band_entries, entries_per_visit * cols);
  const Index height = rows.lines / bands + 1;
  rows.offsets[0] = 0;
  std::vector<Integer> from(offsets, offsets + cols);
  for (Index first = 0; first < rows.lines; first += height) {
    if (!sort_band(columns, rows, first, std::min(rows.lines, first + height), from)) return false;
    if (execution.poll) execution.poll();
  }
  return rows.offsets[rows.lines] == columns.entries;
}

template bool columns_to_rows(const CompressedLines<const std::int32_t, const float>&,
                              const CompressedLines<std::int32_t, float>&, const Execution&);
template bool columns_to_rows(const CompressedLines<const std::int32_t, const double>&,
                              const CompressedLines<std::int32_t, double>&, const Execution&);
template bool columns_to_rows(const CompressedLines<const std::int64_t, const float>&,
                              const CompressedLines<std::int64_t, float>&, const Execution&);
template bool columns_to_rows(const CompressedLines<const std::int64_t, const double>&,
                              const CompressedLines<std::int64_t, double>&, const Execution&);

}  // namespace gramian
