// The two passes that read Z: its sums by level, and Z less its effects.
#include <cmath>
#include <limits>
#include <numeric>
#include <stdexcept>

#include "absorb/parts.hpp"
#include "gramian/absorb.hpp"
#include "kernels/effects.hpp"
#include "rows/pass.hpp"
#include "sums/sum_batch.hpp"

namespace gramian {
namespace detail {
namespace {

/// Blocks of Z with every column dense, in their order, and the rows that are not absent.
class DenseRows {
 public:
  DenseRows(const Batch& batch, const EffectCodes& codes, const std::vector<Index>& levels)
      : batch_(batch),
        codes_(codes),
        levels_(levels),
        block_(batch, batch.sparse_cols()),
        columns_(1 + batch.features + batch.targets) {
    for (Index j = 0; j < batch.dense_cols(); ++j)
      columns_[batch.dense_places[j]] = block_.column(j);
    for (Index j = 0; j < batch.sparse_cols(); ++j) {
      columns_[batch.sparse_places[j]] = block_.column(batch.dense_cols() + j);
    }
  }

  void read(Index first, Index rows, const double* weights) {
    block_.read(first, rows, nullptr, Block::Scale::kept);
    if (!batch_.sparse.empty()) expand_entries(rows);
    std::uint32_t outside = 0;
    for (std::size_t k = 0; k < codes_.size(); ++k) {
      const std::int32_t* codes = codes_[k] + first;
      const auto limit = static_cast<std::uint32_t>(levels_[k]);
      for (Index i = 0; i < rows; ++i) outside |= static_cast<std::uint32_t>(codes[i]) >= limit;
    }
    if (outside == 0 && weights == nullptr && present_.size() == static_cast<std::size_t>(rows) &&
        present_.back() == rows - 1) {
      return;
    }
    present_.clear();
    for (Index i = 0; i < rows; ++i) {
      bool present = weights == nullptr || weights[first + i] != 0;
      for (std::size_t k = 0; k < codes_.size() && outside != 0; ++k) {
        const Index code = codes_[k][first + i];
        if (code >= levels_[k]) throw std::invalid_argument("a code is beyond its effect's levels");
        present = present && code >= 0;
      }
      if (present) present_.push_back(i);
    }
  }

  [[nodiscard]] const std::vector<Index>& present() const { return present_; }
  [[nodiscard]] const double* column(Index j) const { return columns_[1 + j]; }

  /// Calls action(block, its first column) for the rows in hand, a few columns at a time.
  template <class Action>
  void for_columns(Index first, const std::vector<double*>& tables, Action action) {
    const Index width = batch_.features + batch_.targets;
    for (Index j = 0; j < width; j += most_effect_columns) {
      moved_ = tables;
      for (double*& table : moved_) table += j;
      action(LevelBlock{&columns_[1 + j], std::min(most_effect_columns, width - j), present_.data(),
                        static_cast<Index>(present_.size()), first, batch_.rows - 1, codes_.data(),
                        moved_.data(), levels_.data(), static_cast<Index>(tables.size()), width},
             j);
    }
  }

 private:
  /// A block with sparse columns has cleared its rows that have a gap. They become NaN again.
  void expand_entries(Index rows) {
    double* spare = block_.column(batch_.dense_cols());
    std::fill_n(spare, batch_.sparse_cols() * column_stride, 0.0);
    const Entries entries = block_.entries();
    for (Index i = 0; i < rows; ++i) {
      for (Index e = entries.starts[i]; e < entries.starts[i + 1]; ++e) {
        spare[entries.columns[e] * column_stride + i] = entries.all_ones ? 1 : entries.values[e];
      }
      if (block_.column(0)[i] == 0) columns_[1][i] = std::numeric_limits<double>::quiet_NaN();
    }
  }

  const Batch& batch_;
  const EffectCodes& codes_;
  const std::vector<Index>& levels_;
  Block block_;
  std::vector<double*> columns_;
  std::vector<double*> moved_;
  std::vector<Index> present_;
};

/// Only sparse columns need screening. Elsewhere a gap is NaN, and shows in the results.
Batch batch_of(const Columns& x, const Columns& y, const std::optional<View>& no_weights) {
  const Batch plain(x, &y, no_weights, Missing::raise);
  return {x, &y, no_weights, plain.sparse.empty() ? Missing::raise : Missing::drop};
}

[[noreturn]] void refuse_column(const Batch& batch, DenseRows rows, const double* weights,
                                Index j) {
  for_blocks(0, batch.rows, [&](Index first, Index count) {
    rows.read(first, count, weights);
    for (const Index i : rows.present()) {
      const double value = rows.column(j)[i];
      if (std::isfinite(value)) continue;
      throw batch.bad_value(std::isnan(value) ? Fault::missing : Fault::infinite, first + i, 1 + j);
    }
  });
  throw batch.bad_value(Fault::too_large, -1, 1 + j);
}

void add(std::vector<double>& total, const std::vector<double>& part) {
  for (std::size_t k = 0; k < total.size(); ++k) total[k] += part[k];
}

}  // namespace

}  // namespace detail

using namespace detail;

void add_by_level(LevelSums& total, const Columns& x, const Columns& y, const EffectCodes& codes,
                  const std::vector<Index>& levels, const double* weights,
                  const Execution& execution) {
  if (codes.size() != levels.size()) throw std::invalid_argument("each effect needs its levels");
  const std::optional<View> no_weights;
  const Batch batch = batch_of(x, y, no_weights);
  const Index width = batch.features + batch.targets;
  const auto effects = static_cast<Index>(codes.size());
  const Index all_levels = std::accumulate(levels.begin(), levels.end(), Index{0});
  const Index parts = parts_for(batch.rows, all_levels);
  require_memory(8 * static_cast<double>(all_levels * parts) * static_cast<double>(width), [&] {
    return std::to_string(all_levels) + " levels of " + std::to_string(width) + " columns";
  });
  const bool fresh = total.sums.empty();
  bool fitting = fresh || (total.sums.size() == levels.size() &&
                           static_cast<Index>(total.squares.size()) == width);
  for (Index k = 0; k < effects && fitting && !fresh; ++k)
    fitting = static_cast<Index>(total.sums[k].size()) == levels[k] * width;
  if (!fitting) throw std::invalid_argument("the sums are of other levels or columns");
  const auto sum = [&](DenseRows& rows, Index from, Index to) {
    LevelSums part = from == 0 ? std::move(total) : LevelSums{};
    part.squares.resize(width);
    std::vector<double*> tables(effects);
    for (Index k = 0; k < effects; ++k) {
      if (from > 0 || fresh) part.sums.push_back(zeros(levels[k] * width));
      tables[k] = part.sums[k].data();
    }
    for_blocks(from, to, [&](Index first, Index count) {
      rows.read(first, count, weights);
      rows.for_columns(first, tables, [&](const LevelBlock& block, Index j) {
        kernels().add_to_levels(block, weights, &part.squares[j]);
      });
      if (from == 0 && first % (1 << 20) == 0 && parts == 1 && execution.poll) execution.poll();
    });
    return part;
  };
  const auto merge = [](LevelSums& total, const LevelSums& part) {
    for (std::size_t k = 0; k < total.sums.size(); ++k) add(total.sums[k], part.sums[k]);
    add(total.squares, part.squares);
  };
  const auto make = [&] { return DenseRows(batch, codes, levels); };
  const auto cycles = static_cast<double>(batch.rows * width * (1 + effects));
  const Segments segments{batch.rows, (batch.rows + parts - 1) / parts, parts, cycles};
  total = sum_segments(segments, execution, make, sum, merge);
  for (Index j = 0; j < width; ++j) {
    if (!(total.squares[j] <= largest_squares)) refuse_column(batch, make(), weights, j);
  }
  State types;
  types.rounding.resize(1 + width);
  describe_columns(batch, types);
  total.rounding.resize(width);
  for (Index j = 0; j < width; ++j)
    total.rounding[j] = std::max(total.rounding[j], types.rounding[1 + j]);
}

void demean(const Columns& x, const Columns& y, const std::vector<Subtrahend>& subtrahends,
            bool compensated, double* out, const Execution& execution) {
  const std::optional<View> no_weights;
  const Batch batch = batch_of(x, y, no_weights);
  const Index width = batch.features + batch.targets;
  if (batch.rows == 0 || width == 0) return;
  EffectCodes codes;
  std::vector<Index> levels;
  std::vector<double*> tables;
  for (const Subtrahend& one : subtrahends) {
    codes.push_back(one.codes);
    levels.push_back(one.levels);
    tables.push_back(const_cast<double*>(one.values));  // NOLINT(*-const-cast): it is only read.
  }
  const auto write = [&](DenseRows& rows, Index first, Index count) {
    rows.read(first, count, nullptr);
    for (Index j = 0; j < width && static_cast<Index>(rows.present().size()) < count; ++j) {
      std::fill_n(out + j * batch.rows + first, count, std::numeric_limits<double>::quiet_NaN());
    }
    rows.for_columns(first, tables, [&](const LevelBlock& block, Index j) {
      kernels().subtract_levels(block, compensated, out + j * batch.rows + first, batch.rows);
    });
  };
  const auto cycles = static_cast<double>(width * (2 + subtrahends.size()));
  const Segments segments = Segments::for_sums(batch.rows, cycles, 0);
  for_segments(
      segments, execution, [&] { return DenseRows(batch, codes, levels); },
      [&](DenseRows& rows, Index k) {
        for_blocks(segments.first(k), segments.last(k),
                   [&](Index first, Index count) { write(rows, first, count); });
      });
}

}  // namespace gramian
