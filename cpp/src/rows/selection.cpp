#include "rows/selection.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "gramian/compressed.hpp"
#include "rows/batch.hpp"

namespace gramian::detail {
namespace {

/// Scattered rows are asked for this many ahead, which about covers the latency of memory.
constexpr Index rows_ahead = 48;

void fetch([[maybe_unused]] const char* address) {
#ifdef __GNUC__
  __builtin_prefetch(address);
#endif
}

/// Copies `bytes` bytes from each row. That is at least `Step` and, unless `Step` is 0, at most
/// twice as many, so that two moves of a fixed size cover them.
template <Index Step = 64>
void copy_runs(const char* from, Index stride, const Index* rows, Index count, Index bytes,
               char* to) {
  if constexpr (Step > 0) {
    if (bytes > 2 * Step) return copy_runs<0>(from, stride, rows, count, bytes, to);
    if (bytes < Step) return copy_runs<Step / 2>(from, stride, rows, count, bytes, to);
  }
  for (Index i = 0; i < count; ++i, to += bytes) {
    const char* coming = from + rows[std::min(i + rows_ahead, count - 1)] * stride;
    const char* row = from + rows[i] * stride;
    if constexpr (Step == 0) {
      for (Index line = 0; line < bytes; line += 64) fetch(coming + line);
      std::memcpy(to, row, bytes);
    } else {
      fetch(coming);
      if constexpr (Step >= 16) fetch(coming + bytes - 1);
      std::memcpy(to, row, Step);
      std::memcpy(to + bytes - Step, row + bytes - Step, Step);
    }
  }
}

}  // namespace

template <class T>
T* Selection::room(Index count) {
  if (rooms_used_ == rooms_.size()) rooms_.emplace_back();
  std::vector<std::byte>& bytes = rooms_[rooms_used_++];
  bytes.resize(std::max(bytes.size(), count * sizeof(T)));
  return reinterpret_cast<T*>(bytes.data());
}

void Selection::choose(const Index* rows, Index count) {
  rooms_used_ = 0;
  x_ = copy(all_x_, {rows, count});
  y_ = copy(all_y_, {rows, count});
  if (all_weights_) weights_ = copy(*all_weights_, {rows, count});
}

Columns Selection::copy(const Columns& columns, Rows rows) {
  Columns chosen(rows.count);
  for (const Part& part : columns.parts()) {
    std::visit([&](const auto& kind) { chosen.append(copy(kind, rows)); }, part);
  }
  return chosen;
}

View Selection::copy(const View& view, Rows rows) {
  const Index size = bytes_of(view.dtype);
  const auto* from = static_cast<const char*>(view.data);
  char* to = room<char>(rows.count * view.cols * size);
  View chosen{to, view.dtype, rows.count, view.cols, size, rows.count * size, view.byte_swapped};
  if (view.cols > 1 && view.col_stride == size) {
    chosen.row_stride = view.cols * size;
    chosen.col_stride = size;
    copy_runs(from, view.row_stride, rows.at, rows.count, chosen.row_stride, to);
  } else {
    for (Index j = 0; j < view.cols; ++j) {
      copy_runs(from + j * view.col_stride, view.row_stride, rows.at, rows.count, size,
                to + j * chosen.col_stride);
    }
  }
  if (const Mask& mask = view.mask; mask.data != nullptr) {
    const View cells = copy(
        View{mask.data, Dtype::boolean, view.rows, view.cols, mask.row_stride, mask.col_stride},
        rows);
    chosen.mask = {static_cast<const std::uint8_t*>(cells.data), cells.row_stride,
                   cells.col_stride};
  }
  if (const Validity& validity = view.validity; validity.bits != nullptr) {
    auto* bits = room<std::uint8_t>(rows.count / 8 + 1);
    std::fill_n(bits, rows.count / 8 + 1, 0);
    for (Index i = 0; i < rows.count; ++i) {
      const Index bit = validity.offset + rows.at[i];
      bits[i / 8] |= (validity.bits[bit / 8] >> bit % 8 & 1U) << i % 8;
    }
    chosen.validity = {bits, 0};
  }
  return chosen;
}

Indicator Selection::copy(const Indicator& part, Rows rows) {
  Indicator chosen{copy(part.codes, rows), part.cols, part.lookup};
  if (part.values) chosen.values = copy(*part.values, rows);
  return chosen;
}

Sparse Selection::copy(const Sparse& matrix, Rows rows) {
  const Sparse part = by_rows(matrix);
  std::vector<Index> edges(2 * rows.count);
  for (Index k = 0; k < 2 * rows.count; ++k) edges[k] = rows.at[k / 2] + k % 2;
  std::vector<double> bounds(2 * rows.count + max_lanes);
  read_column(copy(part.offsets, {edges.data(), 2 * rows.count}), 0, 2 * rows.count, bounds.data());

  auto* offsets = room<Index>(rows.count + 1);
  offsets[0] = 0;
  std::vector<Index> entries;
  for (Index i = 0; i < rows.count; ++i) {
    const double first = bounds[2 * i];
    const double last = bounds[2 * i + 1];
    if (!(first >= 0 && first <= last && last <= static_cast<double>(part.values.rows))) {
      throw std::invalid_argument("a sparse matrix's offsets are out of order or range");
    }
    for (auto k = static_cast<Index>(first); k < static_cast<Index>(last); ++k) {
      entries.push_back(k);
    }
    offsets[i + 1] = static_cast<Index>(entries.size());
  }
  const Rows kept{entries.data(), offsets[rows.count]};
  return {view(offsets, rows.count + 1), copy(part.indices, kept), copy(part.values, kept),
          part.cols};
}

}  // namespace gramian::detail
