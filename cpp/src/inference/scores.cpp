#include "inference/scores.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "inference/basis.hpp"
#include "inference/keyed_sums.hpp"
#include "inference/score_table.hpp"
#include "rows/pass.hpp"

namespace gramian::detail {
namespace {

/// Each segment's clusters are merged into the total, so segments are few. The bounds on their rows
/// keep small batches on one thread, and large ones quick to interrupt.
constexpr Index segment_count = 8;
constexpr Index least_segment = 1 << 15;
constexpr Index longest_segment = 1 << 21;

/// Adds each cell of `part` under its pair of `keys`, unless both are `no_cluster`.
void fold(Scores& total, const Scores& part, const std::vector<std::int64_t>& keys) {
  // Finding all rows first lets the cache misses of several additions overlap.
  const auto add = [&](KeyedSums& to, const KeyedSums& from, Index width, auto key) {
    std::vector<Index> places(rows_of(from));
    for (Index k = 0; k < rows_of(from); ++k) {
      fetch_ahead(to, k, rows_of(from), key);
      const auto [a, b] = key(k);
      places[k] = a == no_cluster && b == no_cluster ? -1 : row_of(to, a, b, 0);
    }
    to.sums.resize(rows_of(to) * width);
    for (Index k = 0; k < rows_of(from); ++k) {
      if (places[k] < 0) continue;
      add_row(&to.sums[places[k] * width], &from.sums[k * width], width, part.compensated);
    }
    return places;
  };
  const std::vector<Index> moved = add(total.cells, part.cells, cell_width(part), [&](Index k) {
    return std::pair(keys[2 * k], keys[2 * k + 1]);
  });
  add(total.entries, part.entries, entry_width(part), [&](Index e) {
    const std::int64_t cell = moved[part.entries.keys[2 * e]];
    return cell < 0 ? std::pair(no_cluster, no_cluster)
                    : std::pair(cell, part.entries.keys[2 * e + 1]);
  });
}

/// It uses the table's `present` only if that is not empty.
template <bool Compensated>
void add_block(ScoreTable& table, const Equations& fit, const SecondPass& pass, const Block& block,
               Index first, const Clusters& clusters) {
  constexpr Index parts = Compensated ? 2 : 1;
  RobustState& sums = table.sums;
  Scores& scores = sums.scores;
  const double* weights = SecondPass::weights(block);
  pass.weigh_residuals(block);
  const Index cols = count_of(scores.dense_columns);
  const Index width = cell_width(scores);
  const Entries entries = block.entries();
  const auto add = [&](Index i, Index cell) {
    double* sum = &scores.cells.sums[cell * width];
    const double* row = block.column(0) + i;
    for (Index t = 0; t < scores.targets; ++t, sum += cols * parts) {
      const double factor = pass.residuals(block, t)[i];
      for (Index j = 0; j < cols; ++j) {
        const double value = row[j * column_stride];
        if constexpr (Compensated) {
          const double shift = fit.sums.shift[scores.dense_columns[j]];
          add_to(sum + 2 * j, exact_sum(value, -shift) * factor);
        } else {
          sum[j] += value * factor;
        }
      }
    }
    if (scores.sparse_columns.empty()) return;
    for (Index e = entries.starts[i]; e < entries.starts[i + 1]; ++e) {
      const Index found = row_of(scores.entries, cell, entries.columns[e], entry_width(scores));
      sum = &scores.entries.sums[found * entry_width(scores)];
      for (Index t = 0; t < scores.targets; ++t) {
        const double factor = pass.residuals(block, t)[i];
        if constexpr (Compensated) {
          add_to(sum + 2 * t, exact_product(entries.values[e], factor));
        } else {
          sum[t] += entries.values[e] * factor;
        }
      }
    }
  };
  if (!table.present.empty()) {
    std::array<std::int32_t, block_rows> cells;  // NOLINT(*-member-init)
    std::array<Index, block_rows> rows;          // NOLINT(*-member-init)
    const Index count = find_cells(table, block, clusters.first, first, cells.data(), rows.data());
    if (!Compensated && scores.sparse_columns.empty())
      return add_by_level(table, pass, block, cells.data(), rows.data(), count);
    for (Index k = 0; k < count; ++k) prefetch_line(&scores.cells.sums[cells[rows[k]] * width]);
    for (Index k = 0; k < count; ++k) add(rows[k], cells[rows[k]]);
    return;
  }
  const auto key = [&](Index i) {
    return std::pair(clusters.first[first + i],
                     clusters.second != nullptr ? clusters.second[first + i] : 0);
  };
  // Finding all cells first lets the cache misses of several rows overlap.
  std::array<std::pair<Index, Index>, 2 * block_rows> visits;
  Index count = 0;
  for (Index i = 0; i < block.rows(); ++i) {
    if (weights[i] == 0) continue;
    fetch_ahead(scores.cells, i, block.rows(), key);
    const auto [a, b] = key(i);
    if (a == no_cluster || b == no_cluster) {
      throw BadValue(Fault::missing, Operand::clusters, first + i, a == no_cluster ? 0 : 1);
    }
    const bool alone = clusters.alone != nullptr && clusters.alone[first + i] != 0;
    visits[count++] = {i, row_of(scores.cells, a, alone ? no_cluster : b, 0)};
    if (alone) visits[count++] = {i, row_of(scores.cells, no_cluster, b, 0)};
    sums.alone += alone ? 1 : 0;
  }
  scores.cells.sums.resize(rows_of(scores.cells) * width);
  for (Index k = 0; k < count; ++k) prefetch_line(&scores.cells.sums[visits[k].second * width]);
  for (Index k = 0; k < count; ++k) add(visits[k].first, visits[k].second);
}

/// One target's entries, as the arrays of a sparse matrix with a row for each cell.
struct Compressed {
  Compressed(const Scores& scores, Index target) : offsets(rows_of(scores.cells) + 1) {
    const KeyedSums& entries = scores.entries;
    const Index parts = parts_of(scores);
    for (Index e = 0; e < rows_of(entries); ++e) offsets[entries.keys[2 * e] + 1] += parts;
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    indices.resize(offsets.back());
    values.resize(offsets.back());
    std::vector<std::int64_t> next = offsets;
    for (Index e = 0; e < rows_of(entries); ++e) {
      for (Index part = 0; part < parts; ++part) {
        const std::int64_t k = next[entries.keys[2 * e]]++;
        indices[k] = static_cast<std::int32_t>(entries.keys[2 * e + 1] * parts + part);
        values[k] = entries.sums[e * entry_width(scores) + target * parts + part];
      }
    }
  }

  std::vector<std::int64_t> offsets;
  std::vector<std::int32_t> indices;
  std::vector<double> values;
};

/// Throws std::out_of_range if there is no new label.
std::int64_t relabelled(std::int64_t label, const std::vector<std::int64_t>& labels) {
  return labels.empty() || label == no_cluster ? label : labels.at(label);
}

void merge_scores(Scores& total, const Scores& part, const Relabelling& labels) {
  if (part.cells.keys.empty()) return;
  std::vector<std::int64_t> keys = part.cells.keys;
  for (std::size_t k = 0; k < keys.size(); ++k) {
    keys[k] = relabelled(keys[k], k % 2 == 0 ? labels.first : labels.second);
  }
  if (total.cells.keys.empty()) total = without_cells(part);
  if (total.targets != part.targets || total.dense_columns != part.dense_columns ||
      total.sparse_columns != part.sparse_columns || total.compensated != part.compensated) {
    throw std::invalid_argument(
        "clustered batches must come from one fit, with the same columns dense and sparse");
  }
  fold(total, part, keys);
}

/// Whether the first rows suggest so many clusters that merging segments, which one thread does,
/// would take as long as summing them.
bool mostly_distinct(const Clusters& clusters, Index rows) {
  constexpr Index rows_per_sampled = 16;
  constexpr Index sampled_per_repeat = 8;
  constexpr Index chance_repeats = 64;
  if (clusters.second != nullptr || rows < 2 * least_segment || rows > longest_segment)
    return false;
  KeyedSums seen;
  for (Index i = 0; i < rows / rows_per_sampled; ++i) {
    row_of(seen, clusters.first[i], 0, 0);
    if (i - rows_of(seen) > chance_repeats + i / sampled_per_repeat) return false;
  }
  return true;
}

}  // namespace

void merge_each(std::vector<Accumulator>& total, const std::vector<Accumulator>& part) {
  for (std::size_t k = 0; k < part.size(); ++k) {
    k < total.size() ? void(total[k].merge(part[k])) : total.push_back(part[k]);
  }
}

RobustState sum_cluster_scores(const Equations& fit, const Batch& batch, const Columns& x,
                               const Clusters& clusters, const Execution& execution) {
  RobustState empty;
  Scores& scores =
      empty.scores = {fit.targets(), batch.dense_places, batch.sparse_places, false, {}, {}};
  scores.dense_columns.resize(batch.dense_cols() - batch.targets);
  // Where the bread cancels digits, the scores need more than double has.
  const Evaluator judge(fit.sums, batch);
  for (Index k = 1; k < fit.bread.inverse_squares.size() && !scores.compensated; ++k) {
    scores.compensated =
        fit.bread.kept(k) && judge.cancels(fit.bread.columns[k], fit.bread.length(k));
  }
  const SecondPass pass(fit, batch, false, scores.compensated, execution);
  // A row that is alone in its cell adds (w e)^2 x x' to the cells' outer products.
  const Index alone_targets = clusters.alone != nullptr ? fit.targets() : 0;
  const Buffer squares(batch.rows * alone_targets);
  const auto add = scores.compensated ? add_block<true> : add_block<false>;
  const auto sum = [&](Block& block, Index from, Index to, ScoreTable table) {
    for_blocks(from, to, [&](Index first, Index rows) {
      pass.read(block, first, rows, table.sums.tally);
      add(table, fit, pass, block, first, clusters);
      for (Index t = 0; t < alone_targets; ++t) {
        const double* factor = pass.residuals(block, t);
        double* out = squares.data() + t * batch.rows + first;
        for (Index i = 0; i < rows; ++i)
          out[i] = clusters.alone[first + i] != 0 ? factor[i] * factor[i] : 0;
      }
    });
    return table;
  };
  const auto make = [&] { return pass.evaluator().block(); };
  const auto cut = [&](Index length) {
    return Segments::of_length(batch.rows, 3 * pass.evaluator().cycles_per_row(),
                               std::clamp(length, least_segment, longest_segment));
  };
  Segments segments = cut(batch.rows / segment_count);
  const auto ranges = clusters.second == nullptr ? table_ranges(clusters.first, segments, execution)
                                                 : std::vector<KeyRange>();
  if (!ranges.empty()) {
    std::vector<ScoreTable> tables(segments.count);
    for_segments(segments, execution, make, [&](Block& block, Index k) {
      const auto size = static_cast<Index>(ranges[k].size());
      ScoreTable table{ranges[k].least, std::vector<std::uint8_t>(size), empty};
      table.sums.scores.cells.sums = zeros(size * cell_width(scores));
      tables[k] = sum(block, segments.first(k), segments.last(k), std::move(table));
    });
    return joined(tables, ranges);
  }
  RobustState total = sum_segments(
      mostly_distinct(clusters, batch.rows) ? cut(batch.rows) : segments, execution, make,
      [&](Block& block, Index from, Index to) { return sum(block, from, to, {0, {}, empty}).sums; },
      [](RobustState& total, const RobustState& part) { merge_robust(total, part); });
  for (Index t = 0; t < alone_targets; ++t) {
    const View weights = view(squares.data() + t * batch.rows, batch.rows);
    total.products.push_back(products_of(x, {weights, Missing::raise, execution}));
  }
  return total;
}

bool consistent(const Scores& scores) {
  const auto filled = [](const KeyedSums& table, Index width) {
    return table.keys.size() % 2 == 0 && table.index.size() == 0 &&
           static_cast<Index>(table.sums.size()) == rows_of(table) * width;
  };
  bool holds = scores.targets >= 0 && filled(scores.cells, cell_width(scores)) &&
               filled(scores.entries, entry_width(scores));
  for (Index e = 0; holds && e < rows_of(scores.entries); ++e) {
    const std::int64_t* key = &scores.entries.keys[2 * e];
    holds = key[0] >= 0 && key[0] < rows_of(scores.cells) && key[1] >= 0 &&
            key[1] < count_of(scores.sparse_columns);
  }
  return holds;
}

void merge_robust(RobustState& total, const RobustState& part, const Relabelling& labels) {
  if (total.kind != part.kind) throw std::invalid_argument("cannot merge two kinds of errors");
  if (total.tally.rows > 0 && part.tally.rows > 0 &&
      total.tally.sums.size() != part.tally.sums.size()) {
    throw std::invalid_argument("cannot merge the errors of two fits");
  }
  merge_scores(total.scores, part.scores, labels);
  merge_each(total.products, part.products);
  merge_each(total.pinned, part.pinned);
  add_tally(total.tally, part.tally);
  total.alone += part.alone;
}

Scores clusters_of(const Scores& cells, int way) {
  std::vector<std::int64_t> keys = cells.cells.keys;
  for (std::size_t k = 0; k < keys.size(); k += 2) {
    if (way < 2) keys[k + 1 - way] = 0;
    if (keys[k] == no_cluster || keys[k + 1] == no_cluster) keys[k] = keys[k + 1] = no_cluster;
  }
  Scores clusters = without_cells(cells);
  fold(clusters, cells, keys);
  return clusters;
}

Accumulator products_of(const Columns& x, const AddOptions& options) {
  static constexpr double zero = 0;
  Accumulator products(x.cols());
  products.add(x, view(&zero, x.rows(), 1, 0, 0), options);
  return products;
}

State outer_products(const Scores& scores, const State& sums, Index target,
                     const Execution& execution) {
  State total = zero_state(1 + sums.features);
  const Index cells = rows_of(scores.cells);
  if (cells == 0) return total;
  std::vector<Index> places = scores.dense_columns;
  places.insert(places.end(), scores.sparse_columns.begin(), scores.sparse_columns.end());
  for (const Index place : scores.dense_columns) total.shift.at(place) = sums.shift.at(place);

  // High and low parts are columns of their own, whose products are then added up.
  const Index parts = parts_of(scores);
  const Index dense = parts * count_of(scores.dense_columns);
  Columns x(view(&scores.cells.sums.at(target * dense), cells, dense, cell_width(scores), 1));
  const Compressed sparse(scores, target);
  if (!sparse.values.empty()) {
    x.append(Sparse{view(sparse.offsets), view(sparse.indices), view(sparse.values),
                    parts * count_of(scores.sparse_columns)});
  }
  const State gram = shifted(products_of(x, {{}, Missing::raise, execution}).state(),
                             std::vector<double>(x.cols() + 2));
  for (Index i = 0; i < x.cols(); ++i) {
    for (Index j = 0; j < (i / parts + 1) * parts; ++j) {
      const Index row = places[i / parts];
      const Index column = places[j / parts];
      set_entry(total, row, column, entry(total, row, column) + entry(gram, 1 + i, 1 + j));
    }
  }
  return total;
}

}  // namespace gramian::detail
