// A batch whose rows lie series by series, so that each window is a range of them.
#pragma once

#include <optional>

#include "buffer.hpp"
#include "gramian/rolling.hpp"
#include "rows/batch.hpp"

namespace gramian::detail {

/// A dense copy, which is smaller than the windows' results.
class OrderedRows {
 public:
  /// Throws BadValue, with the row's number in `source`.
  OrderedRows(const Batch& source, const Series& series, const Execution& execution);
  OrderedRows(const OrderedRows&) = delete;
  OrderedRows& operator=(const OrderedRows&) = delete;

  [[nodiscard]] const Batch& batch() const { return batch_; }
  /// Whether a row of the source is in a series.
  [[nodiscard]] bool holds(Index row) const { return positions_[row] >= 0; }

 private:
  [[nodiscard]] View columns(const Series& series, Index first, Index count) const;

  Index width_;
  std::vector<Index> positions_;
  Buffer values_;
  std::optional<View> weights_;
  Columns x_;
  Columns y_;
  Batch batch_;
};

}  // namespace gramian::detail
