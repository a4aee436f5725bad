// Some of a batch's targets as a batch of their own.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "rows/pass.hpp"

namespace gramian::detail {

using Chosen = std::vector<Index>;

/// The targets [first, last).
inline Chosen numbers(Index first, Index last) {
  Chosen chosen(last - first);
  std::iota(chosen.begin(), chosen.end(), first);
  return chosen;
}

/// Any choice of the targets, each with the same rows missing.
class Targets {
 public:
  explicit Targets(const Columns& y) : rows_(y.rows()) {
    for (const Part& part : y.parts()) {
      const View& all = std::get<View>(part);
      for (Index j = 0; j < all.cols; ++j) columns_.emplace_back(&all, j);
    }
  }

  /// Finds the rows that any column's missing value drops, reading `group` targets at a time.
  void find_missing(const Columns& x, const std::optional<View>& weights, Index group) {
    std::vector<std::uint8_t> absent(rows_);
    std::int64_t dropped = 0;
    const auto mark = [&](const Columns& some) {
      const Batch batch(some, nullptr, weights, Missing::drop);
      Block block(batch);
      for_blocks(0, rows_, [&](Index first, Index rows) {
        block.read(first, rows, nullptr, Block::Scale::kept);
        for (Index i = 0; i < rows; ++i) absent[first + i] |= block.column(0)[i] == 0 ? 1 : 0;
      });
      State counts;
      block.count_into(counts);
      dropped += counts.dropped;
    };
    mark(x);
    for (Index first = 0; first < size(); first += group) {
      mark(choose(numbers(first, std::min(size(), first + group))));
    }
    if (dropped > 0) absent_ = std::move(absent);
  }

  [[nodiscard]] Index size() const { return static_cast<Index>(columns_.size()); }

  /// These targets, and then if any row is dropped a column of zeros that is missing there.
  [[nodiscard]] Columns choose(const Chosen& chosen) const {
    Columns some = columns(chosen);
    if (absent_.empty()) return some;
    static constexpr double zero = 0;
    View marker = view(&zero, rows_, 1, 0, 0);
    marker.mask = {absent_.data(), 1, 0};
    return some.append(marker);
  }

  [[nodiscard]] const View& part_of(Index target) const { return *columns_[target].first; }

  [[nodiscard]] Columns columns(const Chosen& chosen) const {
    const auto count = static_cast<Index>(chosen.size());
    Columns some(rows_);
    for (Index k = 0, run = 0; k < count; k += run) {
      const auto [part, j] = columns_[chosen[k]];
      for (run = 1; k + run < count && columns_[chosen[k + run]] == std::pair(part, j + run);)
        ++run;
      View piece = *part;
      piece.data = static_cast<const char*>(part->data) + j * part->col_stride;
      piece.cols = run;
      if (part->mask.data != nullptr) piece.mask.data += j * part->mask.col_stride;
      some.append(piece);
    }
    return some;
  }

 private:
  Index rows_;
  std::vector<std::pair<const View*, Index>> columns_;
  std::vector<std::uint8_t> absent_;
};

}  // namespace gramian::detail
