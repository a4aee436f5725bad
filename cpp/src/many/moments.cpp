#include "many/moments.hpp"

#include <algorithm>
#include <array>

#include "many/forgetting.hpp"
#include "rows/block.hpp"

namespace gramian::detail {

void LaneArrays::clear(Index k) const { std::fill_n((*this)[k], length_ * lanes_, 0.0); }

RowReader::RowReader(const Batch& batch)
    : batch_(batch),
      cols_(1 + batch.features + batch.targets),
      block_((cols_ + 1) * column_stride),
      sparse_(batch) {}

void RowReader::copy(Index first, Index last, Lane out, Index step) {
  while (first < last) {
    const Index skipped = first % block_rows;
    if (first - skipped != first_) read(first - skipped);
    const Index count = std::min(last - first, block_rows - skipped);
    for (Index j = 0; j < cols_; ++j) {
      const double* from = column(j) + skipped;
      double* to = &out[j];
      for (Index i = 0; i < count; ++i) to[i * step] = from[i];
    }
    first += count;
    out.data += first < last ? count * step : 0;
  }
}

void RowReader::read(Index first) {
  first_ = first;
  const Index rows = std::min(block_rows, batch_.rows - first);
  if (batch_.weights != nullptr) {
    read_column(*batch_.weights, first, rows, column(0));
  } else {
    kernels().fill_ones(column(0), rows);
  }
  for (const auto& [view, j] : batch_.dense) {
    read_column(*view, first, rows, column(batch_.dense_places[j]));
  }
  if (!batch_.sparse.empty()) expand_sparse(rows);
  screen(rows);
}

void RowReader::expand_sparse(Index rows) {
  for (const Index place : batch_.sparse_places) std::fill_n(column(place), block_rows, 0.0);
  sparse_.read(first_, rows);
  const Entries entries = sparse_.entries();
  for (Index i = 0; i < rows; ++i) {
    for (Index k = entries.starts[i]; k < entries.starts[i + 1]; ++k) {
      column(batch_.sparse_places[entries.columns[k]])[i] = entries.values[k];
    }
  }
  for (const EntryReader::Flaw& flaw : sparse_.flaws()) column(flaw.place)[flaw.row] = flaw.value;
}

void RowReader::screen(Index rows) {
  double* weights = column(0);
  std::array<Index, block_rows + 1> found;  // NOLINT(*-member-init): the kernel fills it.
  const Index count = kernels().screen(weights, rows, cols_, found.data());
  const bool negative = batch_.weights != nullptr &&
                        std::any_of(weights, weights + rows, [](double w) { return w < 0; });
  if (count > 0 || negative) Block::refuse_bad_values(batch_, first_, first_ + rows);
  for (Index k = 0; k < count; ++k) {
    if (weights[found[k]] != 0) weights[found[k]] = dropped_weight;
  }
}

Index LaneSummer::load(RowReader& reader, const Ranges& ranges, bool backwards, Index least) {
  Index longest = least;
  for (const Range& range : ranges) longest = std::max(longest, range.size());
  const Index step = rows_.length() * kernel_.lanes;
  for (Index lane = 0; lane < kernel_.lanes; ++lane) {
    const Range range = lane < static_cast<Index>(ranges.size()) ? ranges[lane] : Range{};
    if (range.size() > 0) {
      reader.copy(range.first, range.last, rows_.lane(lane, backwards ? range.size() - 1 : 0),
                  backwards ? -step : step);
    }
    for (Index k = range.size(); k < longest; ++k) {
      for (Index j = 0; j <= shape_.size; ++j) rows_.lane(lane, k)[j] = 0;
    }
  }
  return longest;
}

void LaneSummer::age(const Forgetting& forgetting, const Ranges& ranges, const Ranges& as_of,
                     bool backwards) const {
  for (Index lane = 0; lane < static_cast<Index>(ranges.size()); ++lane) {
    const Range range = ranges[lane];
    for (Index k = 0; k < range.size(); ++k) {
      double& weight = rows_.lane(lane, k)[0];
      if (weight <= 0) continue;
      weight *=
          forgetting.kept(backwards ? range.last - 1 - k : range.first + k, as_of[lane].last - 1);
      if (weight == 0) weight = forgotten_weight;
    }
  }
}

void LaneSummer::add(double* moments, RowReader& reader, Ranges ranges,
                     const Forgetting* forgetting, const Ranges& as_of) {
  Ranges pieces(ranges.size());
  for (Index steps = depth; steps == depth;) {
    for (std::size_t lane = 0; lane < ranges.size(); ++lane) {
      Range& rest = ranges[lane];
      pieces[lane] = {rest.first, std::min(rest.last, rest.first + depth)};
      rest.first = pieces[lane].last;
    }
    steps = load(reader, pieces);
    if (forgetting != nullptr) age(*forgetting, pieces, as_of);
    for (Index k = 0; k < steps; ++k) add_row(moments, moments, k);
  }
}

}  // namespace gramian::detail
