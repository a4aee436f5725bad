#include "many/ordered_rows.hpp"

#include <limits>
#include <string>

#include "machine.hpp"
#include "many/moments.hpp"
#include "rows/pass.hpp"

namespace gramian::detail {
namespace {

constexpr double cycles_per_value = 10;
constexpr Index segment_rows = 64 * block_rows;

Index checked_room(Index rows, Index width) {
  require_memory(8 * static_cast<double>(rows) * static_cast<double>(width),
                 [&] { return std::to_string(rows) + " rows sorted by their keys"; });
  return (rows + 1) * width;
}

}  // namespace

OrderedRows::OrderedRows(const Batch& source, const Series& series, const Execution& execution)
    : width_(1 + source.features + source.targets),
      positions_(source.rows, -1),
      values_(checked_room(source.rows, width_)),
      weights_(source.weights != nullptr ? std::optional(columns(series, 0, 1)) : std::nullopt),
      x_(columns(series, 1, source.features)),
      y_(columns(series, 1 + source.features, source.targets)),
      batch_(x_, &y_, weights_, source.missing) {
  for (Index i = 0; i < batch_.rows; ++i) positions_[series.row(i)] = i;
  const Segments segments = Segments::of_length(
      source.rows, cycles_per_value * static_cast<double>(width_), segment_rows);
  const auto copy = [&](RowReader& reader, Index segment) {
    for (Index row = segments.first(segment); row < segments.last(segment); ++row) {
      if (!holds(row)) continue;
      double* to = values_.data() + positions_[row] * width_;
      reader.copy(row, row + 1, {to, 1}, 0);
      if (to[0] == dropped_weight) to[0] = std::numeric_limits<double>::quiet_NaN();
    }
  };
  for_segments(segments, execution, [&] { return RowReader(source); }, copy);
}

View OrderedRows::columns(const Series& series, Index first, Index count) const {
  const Index rows = series.positions(static_cast<Index>(positions_.size()));
  return view(values_.data() + first, rows, count, width_, 1);
}

}  // namespace gramian::detail
