#include "rows/entries.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <utility>

namespace gramian::detail {
namespace {

void read_into(std::vector<double>& out, const View& view, Index first, Index count) {
  if (static_cast<Index>(out.size()) < count + max_lanes) out.resize(count + max_lanes);
  if (count > 0) read_column(view, first, count, out.data());
}

}  // namespace

EntryReader::EntryReader(const Batch& batch)
    : batch_(batch),
      raw_(batch.sparse.size()),
      only_codes_(std::all_of(batch.sparse.begin(), batch.sparse.end(), [](const auto& source) {
        const auto* indicator = std::get_if<Indicator>(source.part);
        return indicator != nullptr && !indicator->values;
      })) {}

Index EntryReader::load(const Sparse& part, Index first, Index rows, Raw& raw) {
  if (part.by_columns.store) return load(raw.band.read(part, first, rows), 0, rows, raw);
  read_into(raw.by_row, part.offsets, first, rows + 1);
  const double* offsets = raw.by_row.data();
  bool ordered = offsets[0] >= 0 && offsets[rows] <= static_cast<double>(part.values.rows);
  for (Index i = 0; i < rows; ++i) ordered &= offsets[i] <= offsets[i + 1];
  if (!ordered) throw std::invalid_argument("a sparse matrix's offsets are out of order or range");
  const auto start = static_cast<Index>(offsets[0]);
  const auto count = static_cast<Index>(offsets[rows]) - start;
  read_into(raw.indices, part.indices, start, count);
  read_into(raw.values, part.values, start, count);
  return count;
}

Index EntryReader::load(const Indicator& part, Index first, Index rows, Raw& raw) {
  read_into(raw.by_row, part.codes, first, rows);
  if (part.values) read_into(raw.values, *part.values, first, rows);
  return rows;
}

inline void EntryReader::push(Index row, Index column, double value) {
  if (!std::isfinite(value)) {
    flaws_.push_back({row, batch_.sparse_places[column], value});
    return;
  }
  columns_[count_] = static_cast<std::int32_t>(column);
  values_[count_++] = value;
}

inline void EntryReader::take(const Sparse& part, const Raw& raw, Index base, Index row) {
  const Index start = count_;
  const auto last = static_cast<Index>(raw.by_row[row + 1] - raw.by_row[0]);
  const auto cols = static_cast<double>(part.cols);
  double previous = -1;
  bool tidy = true;
  for (auto k = static_cast<Index>(raw.by_row[row] - raw.by_row[0]); k < last; ++k) {
    const double index = raw.indices[k];
    if (!(index >= 0 && index < cols)) {
      throw std::invalid_argument("a sparse matrix's index is out of range");
    }
    tidy &= index > previous;
    previous = index;
    push(row, base + static_cast<Index>(index), raw.values[k]);
  }
  if (!tidy) tidy_row(start);
}

inline void EntryReader::take(const Indicator& part, const Raw& raw, Index base, Index row) {
  const double code = raw.by_row[row];
  const double value = part.values ? raw.values[row] : 1;
  const Index levels = part.lookup.empty() ? part.cols : static_cast<Index>(part.lookup.size());
  if (code >= static_cast<double>(levels)) {
    throw std::invalid_argument("an indicator's code is out of range");
  }
  if (code >= 0 && std::isfinite(value)) {
    const auto level = static_cast<Index>(code);
    const Index column = part.lookup.empty() ? level : part.lookup[level];
    if (column >= 0) push(row, base + column, value);
  } else {
    // A part without columns still has its missing rows; the column beside it takes the blame.
    const Index place = base < batch_.sparse_cols() ? batch_.sparse_places[base] : batch_.features;
    flaws_.push_back({row, place, code >= 0 ? value : std::numeric_limits<double>::quiet_NaN()});
  }
}

/// Sorts the entries from `start` on by column, and adds up repeated ones.
void EntryReader::tidy_row(Index start) {
  std::vector<std::pair<std::int32_t, double>> row;
  for (Index k = start; k < count_; ++k) row.emplace_back(columns_[k], values_[k]);
  std::stable_sort(row.begin(), row.end(), [](auto a, auto b) { return a.first < b.first; });
  count_ = start;
  for (const auto& [column, value] : row) {
    if (count_ > start && columns_[count_ - 1] == column) {
      values_[count_ - 1] += value;
    } else {
      columns_[count_] = column;
      values_[count_++] = value;
    }
  }
}

/// Plain categories without a gap are read a part at a time, each into its own slot of every row.
bool EntryReader::take_codes(Index rows) {
  const auto parts = static_cast<Index>(raw_.size());
  std::array<std::int32_t, block_rows> levels;  // NOLINT(*-member-init): the kernel fills it.
  std::int32_t signs = 0;
  for (Index k = 0; k < parts; ++k) {
    const auto& part = std::get<Indicator>(*batch_.sparse[k].part);
    const auto base = static_cast<std::int32_t>(batch_.sparse[k].column);
    const std::int32_t* lookup = part.lookup.empty() ? nullptr : part.lookup.data();
    const Index count = lookup != nullptr ? static_cast<Index>(part.lookup.size()) : part.cols;
    if (kernels().take_indices(raw_[k].by_row.data(), rows, count, levels.data()) < 0) return false;
    std::int32_t* slots = columns_.data() + k;
    for (Index i = 0; i < rows; ++i) {
      const std::int32_t column = lookup != nullptr ? lookup[levels[i]] : levels[i];
      slots[i * parts] = column < 0 ? column : base + column;
      signs |= column;
    }
  }
  for (Index i = 0; i <= rows; ++i) starts_[i] = i * parts;
  for (Index i = 0, count = 0; i < rows && signs < 0; ++i) {  // Base levels leave empty slots.
    for (Index k = i * parts; k < (i + 1) * parts; ++k) {
      columns_[count] = columns_[k];
      count += static_cast<Index>(columns_[k] >= 0);
    }
    starts_[i + 1] = count;
  }
  count_ = starts_[rows];
  kernels().fill(values_.data(), count_, 1);
  return true;
}

/// The usual sparse matrix has sorted, distinct, finite entries, as one loop without branches can
/// tell.
bool EntryReader::take_whole(const Raw& raw, Index rows) {
  for (Index i = 0; i <= rows; ++i) starts_[i] = static_cast<Index>(raw.by_row[i] - raw.by_row[0]);
  const Index count = starts_[rows];
  const Kernels& kernel = kernels();
  if (!kernel.all_finite(raw.values.data(), count)) return false;
  std::copy_n(raw.values.data(), count, values_.data());
  // Each row may start lower than the one before it ended; no other step may fail to rise.
  Index falls =
      kernel.take_indices(raw.indices.data(), count, batch_.sparse_cols(), columns_.data());
  for (Index i = 1; i < rows; ++i) {
    const Index k = starts_[i];
    if (k > starts_[i - 1] && k < count)
      falls -= static_cast<Index>(columns_[k] <= columns_[k - 1]);
  }
  if (falls == 0) count_ = count;
  return falls == 0;
}

void EntryReader::read(Index first, Index rows) {
  const auto for_parts = [&](auto action) {
    for (std::size_t k = 0; k < raw_.size(); ++k) {
      const Batch::SparsePart& source = batch_.sparse[k];
      if (const auto* sparse = std::get_if<Sparse>(source.part)) {
        action(*sparse, raw_[k], source.column);
      } else {
        action(std::get<Indicator>(*source.part), raw_[k], source.column);
      }
    }
  };
  Index most = entry_padding;
  for_parts([&](const auto& part, Raw& raw, Index) { most += load(part, first, rows, raw); });
  if (static_cast<Index>(values_.size()) < most) {
    columns_.resize(most);
    values_.resize(most);
  }
  starts_.resize(rows + 1);
  flaws_.clear();
  count_ = 0;
  const bool lone = raw_.size() == 1 && std::holds_alternative<Sparse>(*batch_.sparse[0].part);
  const bool taken = only_codes_ ? take_codes(rows) : lone && take_whole(raw_[0], rows);
  for (Index i = 0; i < rows && !taken; ++i) {
    for_parts([&](const auto& part, Raw& raw, Index base) { take(part, raw, base, i); });
    starts_[i + 1] = count_;
  }
  all_ones_ = only_codes_ || std::all_of(values_.begin(), values_.begin() + count_,
                                         [](double v) { return v == 1; });
}

}  // namespace gramian::detail
