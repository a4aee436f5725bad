// From compressed sparse columns to the compressed rows that `Sparse` takes.
#pragma once

#include "gramian/execution.hpp"
#include "gramian/view.hpp"

namespace gramian {

/// Line i, a row or a column, holds `values[k]` at `indices[k]` for k from `offsets[i]` up to
/// `offsets[i + 1]`.
template <class Integer, class Value>
struct CompressedLines {
  Index lines;
  Index entries;
  Integer* offsets;
  Integer* indices;
  Value* values;
};

/// Writes the same matrix by rows, which need room for as many entries. `Integer` is std::int32_t
/// or std::int64_t, and `Value` float or double. Gives false, and no matrix, unless the offsets
/// rise from 0 to `entries` and the indices are in range. It may do so if those are not sorted.
template <class Integer, class Value>
[[nodiscard]] bool columns_to_rows(const CompressedLines<const Integer, const Value>& columns,
                                   const CompressedLines<Integer, Value>& rows,
                                   const Execution& execution = {});

}  // namespace gramian
