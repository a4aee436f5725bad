// A counting sort by row, of a band of rows at a time.
#include "rows/compressed.hpp"

#include <cstring>
#include <limits>
#include <memory>
#include <numeric>
#include <stdexcept>

#include "prefetch.hpp"
#include "rows/batch.hpp"

namespace gramian {
namespace detail {
namespace {

/// A band's entries fill about half of a second-level cache. With many columns they are more, so
/// that each visit to a column takes several.
constexpr Index band_entries = 1 << 15;
constexpr Index entries_per_visit = 32;
/// With fewer bands than this, threads share one copy of the matrix.
constexpr Index least_bands = 4;
/// Columns whose next entries are being fetched.
constexpr Index fetched_ahead = 6;

template <class T>
void prefetch_visit(const void* entries) {
  for (Index at = 0; at <= entries_per_visit * Index{sizeof(T)}; at += cache_line) {
    prefetch_line(static_cast<const char*>(entries) + at);
  }
}

Index bands_of(const Sparse& matrix) {
  return 1 + matrix.values.rows / std::max(band_entries, entries_per_visit * matrix.cols);
}

/// Whether each column's indices are in range and never fall.
bool is_sorted(const Sparse& matrix) {
  ColumnStore& store = *matrix.by_columns.store;
  const std::lock_guard<std::mutex> lock(store.mutex);
  if (!store.sorted) {
    store.sorted = with_indices(matrix, [&](const auto* offsets, const auto* indices) {
      for (Index j = 0; j < matrix.cols; ++j) {
        const Index first = offsets[j];
        const Index last = offsets[j + 1];
        if (first == last) continue;
        int falls = indices[first] < 0 || indices[last - 1] >= store.rows;
        for (Index k = first + 1; k < last; ++k) falls |= indices[k] < indices[k - 1];
        if (falls != 0) return false;
      }
      return true;
    });
  }
  return *store.sorted;
}

}  // namespace

bool is_plain(const View& view) {
  const Index size = bytes_of(view.dtype);
  return view.row_stride == size && !view.byte_swapped && !is_masked(view) &&
         reinterpret_cast<std::uintptr_t>(view.data) % size == 0;
}

bool has_plain_indices(const Sparse& matrix) {
  const Dtype type = matrix.indices.dtype;
  return (type == Dtype::int32 || type == Dtype::int64) && matrix.offsets.dtype == type &&
         is_plain(matrix.offsets) && is_plain(matrix.indices);
}

/// Finds the band's entries in each column, and leaves the start of row i in `offsets_[i + 1]`.
template <class Integer>
void Band::count(const Sparse& matrix, const Integer* offsets, const Integer* indices) {
  const Index cols = matrix.cols;
  const Index first = first_;
  const auto height = static_cast<std::size_t>(last_ - first);
  offsets_.assign(height + 2, 0);
  Index* counts = offsets_.data() + 2;
  for (Index j = 0; j < cols; ++j) {
    if (j + fetched_ahead < cols) prefetch_visit<Integer>(indices + from_[j + fetched_ahead]);
    Index k = from_[j];
    for (const Index end = offsets[j + 1]; k < end; ++k) {
      const auto row = static_cast<std::size_t>(indices[k]) - first;
      if (row >= height) break;
      ++counts[row];
    }
    to_[j] = k;
  }
  std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
}

/// Values are moved as they are: `Value` only has their size.
template <class Integer, class Value>
void Band::scatter(const View& values, const Integer* indices) {
  const auto cols = static_cast<Index>(from_.size());
  const auto* source = static_cast<const char*>(values.data);
  const Index stride = values.row_stride;
  const Index first = first_;
  auto* new_indices = reinterpret_cast<char*>(indices_.data());
  auto* new_values = reinterpret_cast<char*>(values_.data());
  Index* next = offsets_.data() + 1;
  for (Index j = 0; j < cols; ++j) {
    if (j + fetched_ahead < cols) {
      prefetch_visit<Value>(source + from_[j + fetched_ahead] * stride);
      prefetch_visit<Integer>(indices + from_[j + fetched_ahead]);
    }
    const auto column = static_cast<std::int32_t>(j);
    for (Index k = from_[j], end = to_[j]; k < end; ++k) {
      const Index place = next[indices[k] - first]++;
      std::memcpy(new_indices + place * sizeof column, &column, sizeof column);
      std::memcpy(new_values + place * sizeof(Value), source + k * stride, sizeof(Value));
    }
  }
}

void Band::fill(const Sparse& matrix, Index first, Index last) {
  const Index size = bytes_of(matrix.values.dtype);
  const bool follows = first == last_;
  first_ = first;
  last_ = last;
  from_.swap(to_);
  from_.resize(matrix.cols);
  to_.resize(matrix.cols);
  with_indices(matrix, [&](const auto* offsets, const auto* indices) {
    using Integer = std::decay_t<decltype(*indices)>;
    for (Index j = 0; j < matrix.cols && !follows; ++j) {
      from_[j] =
          find_row(indices, offsets[j], offsets[j + 1], first, matrix.by_columns.store->rows);
    }
    count(matrix, offsets, indices);
    if (room_ <= offsets_.back()) {
      room_ = offsets_.back() + offsets_.back() / 8 + max_lanes;
      indices_ = Buffer(room_ / 2);
      values_ = Buffer(room_ * size / 8 + 1);
    }
    if (size == 8) return scatter<Integer, std::uint64_t>(matrix.values, indices);
    if (size == 4) return scatter<Integer, std::uint32_t>(matrix.values, indices);
    if (size == 2) return scatter<Integer, std::uint16_t>(matrix.values, indices);
    return scatter<Integer, std::uint8_t>(matrix.values, indices);
  });
  const Index entries = offsets_.back();
  rows_ = {
      view(offsets_.data(), last - first + 1),
      {indices_.data(), Dtype::int32, entries, 1, 4, 4},
      {values_.data(), matrix.values.dtype, entries, 1, size, size, matrix.values.byte_swapped},
      matrix.cols};
}

Sparse Band::read(const Sparse& matrix, Index first, Index rows) {
  const Index bands = bands_of(matrix);
  if (bands < least_bands || !is_sorted(matrix)) return slice(by_rows(matrix), first, rows);
  const Index end = matrix.by_columns.first + matrix.by_columns.rows;
  first += matrix.by_columns.first;
  if (first < first_ || first + rows > last_) {
    const Index height = round_up(matrix.by_columns.store->rows / bands + 1, block_rows);
    fill(matrix, first, std::min(end, first + std::max(rows, height)));
  }
  return slice(rows_, first - first_, rows);
}

Sparse Band::of_all_rows(const Sparse& matrix) {
  const auto band = std::make_shared<Band>();
  band->fill(matrix, 0, matrix.by_columns.store->rows);
  const Index entries = with_indices(matrix, [&](const auto* offsets, const auto*) {
    return Index{offsets[matrix.cols] - offsets[0]};
  });
  Sparse all = band->rows_;
  if (all.values.rows != entries) {
    throw std::invalid_argument("a sparse matrix's index is out of range");
  }
  all.offsets.owner = all.indices.owner = all.values.owner = band;
  return all;
}

}  // namespace detail

Sparse sparse_columns(const View& offsets, const View& indices, const View& values, Index rows) {
  const Index cols = Columns(Sparse{offsets, indices, values, rows}).rows();
  Sparse matrix{offsets, indices, values, cols};
  if (!detail::has_plain_indices(matrix) || detail::is_masked(values) ||
      cols > std::numeric_limits<std::int32_t>::max()) {
    throw std::invalid_argument(
        "sparse columns must be fewer than 2^31, without masks, and have contiguous offsets and "
        "indices that are both int32 or both int64");
  }
  detail::with_indices(matrix, [&](const auto* at, const auto*) {
    int falls = at[0] < 0 || at[cols] > values.rows;
    for (Index j = 0; j < cols; ++j) falls |= at[j + 1] < at[j];
    if (falls != 0) {
      throw std::invalid_argument("a sparse matrix's offsets are out of order or range");
    }
  });
  matrix.by_columns = {std::make_shared<detail::ColumnStore>(rows), 0, rows};
  return matrix;
}

Sparse by_rows(const Sparse& matrix) {
  const auto& [store, first, rows] = matrix.by_columns;
  if (!store) return matrix;
  const std::lock_guard<std::mutex> lock(store->mutex);
  if (!store->by_rows) store->by_rows = detail::Band::of_all_rows(matrix);
  return detail::slice(*store->by_rows, first, rows);
}

}  // namespace gramian
