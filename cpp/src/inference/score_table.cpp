#include "inference/score_table.hpp"

#include <array>
#include <functional>
#include <numeric>

#include "inference/keyed_sums.hpp"
#include "kernels/effects.hpp"

namespace gramian::detail {

Index find_cells(ScoreTable& table, const Block& block, const std::int64_t* keys, Index first,
                 std::int32_t* cells, Index* rows) {
  const double* weights = SecondPass::weights(block);
  std::uint8_t* present = table.present.data();
  const std::int64_t least = table.least;
  Index count = 0;
  for (Index i = 0, size = block.rows(); i < size; ++i) {
    cells[i] = -1;
    if (weights[i] == 0) continue;
    if (keys[first + i] == no_cluster)
      throw BadValue(Fault::missing, Operand::clusters, first + i, 0);
    present[cells[i] = static_cast<std::int32_t>(keys[first + i] - least)] = 1;
    rows[count++] = i;
  }
  return count;
}

void add_by_level(ScoreTable& table, const SecondPass& pass, const Block& block,
                  const std::int32_t* cells, const Index* rows, Index count) {
  Scores& scores = table.sums.scores;
  const Index cols = count_of(scores.dense_columns);
  const auto levels = static_cast<Index>(table.present.size());
  std::array<const double*, most_effect_columns> columns{};
  std::array<double, most_effect_columns> squares{};
  for (Index t = 0; t < scores.targets; ++t) {
    for (Index j = 0; j < cols; j += most_effect_columns) {
      const Index taken = std::min(most_effect_columns, cols - j);
      for (Index k = 0; k < taken; ++k) columns[k] = block.column(j + k);
      double* sums = scores.cells.sums.data() + t * cols + j;
      kernels().add_to_levels({columns.data(), taken, rows, count, 0, block.rows() - 1, &cells,
                               &sums, &levels, 1, cell_width(scores)},
                              pass.residuals(block, t), squares.data());
    }
  }
}

std::vector<KeyRange> table_ranges(const std::int64_t* keys, Segments& segments,
                                   const Execution& execution) {
  std::vector<KeyRange> ranges(segments.count);
  const auto rows = static_cast<double>(segments.rows);
  parallel_for(segments.count, threads_for(execution, segments.count, rows), execution,
               [&](Index k, int) {
                 KeyRange own;
                 for (Index i = segments.first(k), last = segments.last(k); i < last; ++i) {
                   if (keys[i] != no_cluster) own.add({keys[i], keys[i]});
                 }
                 ranges[k] = own;
               });
  KeyRange whole;
  for (const KeyRange& range : ranges) whole.add(range);
  if (whole.size() > std::min(2 * rows, 0x1p30)) return {};
  const auto add = [](double size, const KeyRange& range) { return size + range.size(); };
  while (ranges.size() > 1 && std::accumulate(ranges.begin(), ranges.end(), 0.0, add) >
                                  whole.size() + rows / (ranges.size() > 2 ? 16 : 2)) {
    std::vector<KeyRange> joined((ranges.size() + 1) / 2);
    for (std::size_t k = 0; k < ranges.size(); ++k) joined[k / 2].add(ranges[k]);
    ranges = std::move(joined);
    segments.length *= 2;
    segments.count = static_cast<Index>(ranges.size());
  }
  return ranges;
}

RobustState joined(std::vector<ScoreTable>& tables, const std::vector<KeyRange>& ranges) {
  KeyRange whole;
  for (const KeyRange& range : ranges) whole.add(range);
  const auto size = static_cast<Index>(whole.size());
  const auto offset = [&](const ScoreTable& table) {
    return std::min(table.least, std::max(whole.most, whole.least)) - whole.least;
  };
  std::vector<std::uint8_t> present(size);
  for (const ScoreTable& table : tables) {
    std::transform(table.present.begin(), table.present.end(), present.begin() + offset(table),
                   present.begin() + offset(table), std::bit_or<>());
  }
  RobustState total;
  Scores& scores = total.scores = without_cells(tables[0].sums.scores);
  std::vector<std::int32_t> cells(size);
  scores.cells.keys.reserve(2 * std::count(present.begin(), present.end(), 1));
  for (Index c = 0; c < size; ++c) {
    if (present[c] != 0)
      cells[c] = static_cast<std::int32_t>(append_key(scores.cells, whole.least + c, 0));
  }
  const Index width = cell_width(scores);
  const Index each = entry_width(scores);
  scores.cells.sums = zeros(rows_of(scores.cells) * width);
  for (ScoreTable& table : tables) {
    const Scores part = std::move(table.sums.scores);
    const std::int32_t* own = &cells[offset(table)];
    for (Index c = 0; c < static_cast<Index>(table.present.size()); ++c) {
      if (table.present[c] != 0)
        add_row(&scores.cells.sums[own[c] * width], &part.cells.sums[c * width], width,
                part.compensated);
    }
    for (Index e = 0; e < rows_of(part.entries); ++e) {
      const Index row =
          row_of(scores.entries, own[part.entries.keys[2 * e]], part.entries.keys[2 * e + 1], each);
      add_row(&scores.entries.sums[row * each], &part.entries.sums[e * each], each,
              part.compensated);
    }
    add_tally(total.tally, table.sums.tally);
  }
  return total;
}

}  // namespace gramian::detail
