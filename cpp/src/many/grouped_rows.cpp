#include "many/grouped_rows.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "gramian/groups.hpp"
#include "machine.hpp"
#include "rows/pass.hpp"
#include "rows/selection.hpp"

namespace gramian {
namespace detail {
namespace {

/// A piece has about this many cells, so that its copy stays in cache, but enough rows for each
/// column that judging and merging its sums costs little beside forming them.
constexpr Index piece_cells = 1 << 16;
constexpr Index piece_rows_per_column = 96;
/// Wide pieces are capped at this many cells, or at the size of their sums if that is more.
constexpr Index most_piece_cells = 1 << 23;

/// Large groups are summed in waves whose sums take about this much memory.
constexpr double wave_bytes = 2e8;

/// The memory that one Accumulator takes.
double sums_bytes(MomentShape shape) {
  return 16 * static_cast<double>(Packing{1 + shape.features}.start(1 + shape.size) + shape.size) +
         220;
}

/// The most rows of a small group; -1 where the columns are too many for lanes.
Index small_limit(const GroupedRows& all) { return suits_lanes(all.shape()) ? most_lane_rows : -1; }

struct GroupPiece {
  Index slot;
  const Index* rows;
  Index count;
};

Index checked_rows(const Columns& x, const Columns& y, const AddOptions& options) {
  return Batch(x, &y, options.weights, options.missing).rows;
}

}  // namespace

GroupedRows::GroupedRows(const Columns& x, const Columns& y, const View& labels, Index groups,
                         const AddOptions& options)
    : x(x),
      y(y),
      options(options),
      grouping(GroupNumbers(labels, checked_rows(x, y, options), groups), options.execution) {}

std::vector<Index> GroupedRows::small_groups(Index least_rows) const {
  const Index limit = small_limit(*this);
  const auto chosen = [&](Index g) {
    return least_rows <= grouping.size(g) && grouping.size(g) <= limit;
  };
  std::vector<Index> next(limit + 2);
  for (Index g = 0; g < grouping.groups(); ++g) {
    if (chosen(g)) ++next[grouping.size(g) + 1];
  }
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::vector<Index> sorted(next.back());
  for (Index g = 0; g < grouping.groups(); ++g) {
    if (chosen(g)) sorted[next[grouping.size(g)]++] = g;
  }
  return sorted;
}

std::vector<std::vector<Index>> GroupedRows::large_groups() const {
  const Index limit = small_limit(*this);
  const double most = wave_bytes / sums_bytes(shape());
  std::vector<std::vector<Index>> waves;
  for (Index g = 0; g < grouping.groups(); ++g) {
    if (grouping.size(g) <= limit) continue;
    if (waves.empty() || static_cast<double>(waves.back().size()) >= most) waves.emplace_back();
    waves.back().push_back(g);
  }
  return waves;
}

std::vector<Accumulator> GroupedRows::sums(const std::vector<Index>& groups,
                                           std::vector<bool>* overflows) const {
  const Index size = 1 + x.cols() + y.cols();
  require_memory(static_cast<double>(groups.size()) * sums_bytes(shape()), [&] {
    return std::to_string(groups.size()) + " groups of " + std::to_string(size - 1) + " columns";
  });
  std::vector<Accumulator> totals(groups.size(), Accumulator(x.cols(), y.cols()));
  const Index longest = std::clamp(std::max(piece_cells / size, piece_rows_per_column * size),
                                   Index{1}, std::max(most_piece_cells / size, 2 * x.cols() + 4));
  std::vector<GroupPiece> pieces;
  double rows = 0;
  for (std::size_t slot = 0; slot < groups.size(); ++slot) {
    const Index count = grouping.size(groups[slot]);
    const Index cuts = (count + longest - 1) / longest;
    for (Index k = 0; k < cuts; ++k) {
      const Index first = count * k / cuts;
      pieces.push_back({static_cast<Index>(slot), grouping.rows(groups[slot]) + first,
                        count * (k + 1) / cuts - first});
    }
    rows += static_cast<double>(count);
  }
  // Pieces from the same stretch of the input share its cache lines, so they run together.
  std::sort(pieces.begin(), pieces.end(),
            [](const GroupPiece& a, const GroupPiece& b) { return *a.rows < *b.rows; });

  // Threads share out narrow pieces, and work together on each wide one.
  const bool wide = size > shared_columns;
  const auto tasks = static_cast<Index>(pieces.size());
  const double cycles = rows * static_cast<double>(size * (x.cols() + 102)) / 20;
  const int threads = wide ? 1 : threads_for(options.execution, tasks, cycles);
  std::vector<Selection> selections(threads, Selection(x, y, options.weights));
  using Summed = std::optional<std::pair<Index, Accumulator>>;
  InOrder<Summed> merger;
  const auto merge = [&](Summed&, Summed& part) {
    Accumulator& total = totals[part->first];
    if (total.rows() + total.dropped() == 0) {
      total = std::move(part->second);
    } else {
      total.merge(part->second);
    }
  };
  std::mutex marking;
  merger.deliver(0, std::nullopt, merge);
  parallel_for(tasks, threads, options.execution, [&](Index task, int thread) {
    const GroupPiece& piece = pieces[task];
    Selection& chosen = selections[thread];
    chosen.choose(piece.rows, piece.count);
    Accumulator part(x.cols(), y.cols());
    try {
      part.add(chosen.x(), chosen.y(),
               {chosen.weights(), options.missing, wide ? options.execution : Execution{1}});
    } catch (const BadValue& error) {
      if (overflows == nullptr || error.fault != Fault::too_large) {
        throw among_all(error, piece.rows);
      }
      const std::lock_guard<std::mutex> lock(marking);
      (*overflows)[piece.slot] = true;
    }
    merger.deliver(task + 1, std::pair(piece.slot, std::move(part)), merge);
  });
  return totals;
}

}  // namespace detail

std::vector<Accumulator> accumulate_groups(const Columns& x, const Columns& y, const View& labels,
                                           Index groups, const AddOptions& options) {
  const detail::GroupedRows rows(x, y, labels, groups, options);
  std::vector<Index> all(groups);
  std::iota(all.begin(), all.end(), 0);
  return rows.sums(all);
}

}  // namespace gramian
