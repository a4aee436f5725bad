// Row a of S is a sum over the groups that have node a. If it holds the share s of a group's
// weight, each row i of the group adds w_i ([i is in a] - s) to the columns of all its nodes.
#include <array>
#include <atomic>
#include <cstring>
#include <utility>

#include "absorb/graph.hpp"
#include "gramian/keys.hpp"
#include "parallel.hpp"
#include "prefetch.hpp"

namespace gramian::detail {
namespace {

/// Nodes that a thread takes at a time.
constexpr Index nodes_per_task = 256;

struct Visit {
  Node group;
  Node repeats;  ///< The number of groups that add the same.
};

/// For each node of one effect, the groups that add to its row.
struct Visits {
  std::vector<Index> starts;
  std::vector<Visit> visits;
  double work = 0;
};

/// Whether two groups have the same weights, and nodes from effect k on.
bool alike(const Groups& groups, Index g, Index h, Index k) {
  const Index apart = groups.starts[h] - groups.starts[g];
  if (groups.starts[h + 1] - groups.starts[g + 1] != apart) return false;
  for (Index i = groups.starts[g]; i < groups.starts[g + 1]; ++i) {
    if (groups.weight(i) != groups.weight(i + apart)) return false;
    for (Index j = k; j < groups.others; ++j) {
      if (groups.node(i, j) != groups.node(i + apart, j)) return false;
    }
  }
  return true;
}

Visits visits_of(const Groups& groups, const std::vector<Node>& copies, Index k) {
  std::vector<Visit> moving;
  for (Index g = 0; g < groups.count(); ++g) {
    if (copies[g] == 0 || !groups.moves(g, k)) continue;
    if (moving.empty() || !alike(groups, moving.back().group, g, k))
      moving.push_back({static_cast<Node>(g), 0});
    moving.back().repeats += copies[g];
  }
  const auto for_visits = [&](auto action) {
    std::vector<Node> last(groups.node_count(), -1);
    for (const Visit& visit : moving) {
      for (Index i = groups.starts[visit.group]; i < groups.starts[visit.group + 1]; ++i) {
        const Node node = groups.node(i, k);
        if (std::exchange(last[node], visit.group) != visit.group) action(node, visit);
      }
    }
  };
  Visits found{std::vector<Index>(groups.node_count() + 2), {}};
  Index rows = 0;
  for_visits([&](Node node, const Visit& visit) {
    ++found.starts[node + 2];
    rows += groups.starts[visit.group + 1] - groups.starts[visit.group];
  });
  found.work = static_cast<double>(rows) * static_cast<double>(groups.others - k);
  std::partial_sum(found.starts.begin(), found.starts.end(), found.starts.begin());
  found.visits.resize(found.starts.back());
  for_visits(
      [&](Node node, const Visit& visit) { found.visits[found.starts[node + 1]++] = visit; });
  return found;
}

/// One thread's sums for the row in hand.
class RowSums {
 public:
  explicit RowSums(const Groups& groups)
      : groups_(groups),
        sums_(groups.node_count()),
        seen_(groups.node_count(), -1),
        met_(groups.node_count() + 1) {}

  /// Appends the row of a node of effect k, in the columns of that effect and the later ones.
  void append(Node node, Index k, const Visits& found, SparseRows& out) {
    const std::size_t first = out.columns.size();
    const Index others = groups_.others;
    const Index* starts = groups_.starts.data();
    const Node* nodes = groups_.nodes.get();
    const double* w = groups_.row_weights.empty() ? nullptr : groups_.row_weights.data();
    double* sums = sums_.data();
    Node* seen = seen_.data();
    Node* met = met_.data();
    const Index last = static_cast<Index>(found.visits.size()) - 1;
    for (Index v = found.starts[node]; v < found.starts[node + 1]; ++v) {
      prefetch_line(&starts[found.visits[std::min(v + 8, last)].group]);
      prefetch_line(&nodes[others * starts[found.visits[std::min(v + 4, last)].group]]);
      const auto [g, repeats] = found.visits[v];
      const Index begin = starts[g];
      const Index end = starts[g + 1];
      Index own_rows = 0;
      for (Index i = begin; i < end; ++i)
        own_rows += static_cast<Index>(nodes[i * others + k] == node);
      // The weights outside the node and inside it.
      std::array<double, 2> split{};
      if (w == nullptr)
        split = {static_cast<double>(end - begin - own_rows), static_cast<double>(own_rows)};
      for (Index i = begin; i < end && w != nullptr; ++i) {
        split[static_cast<std::size_t>(nodes[i * others + k] == node)] += w[i];
      }
      const double scale = repeats * groups_.inverses[g];
      const std::array factors{-split[1] * scale, split[0] * scale};
      for (Index j = k; j < others; ++j) {
        for (Index i = begin; i < end; ++i) {
          const double factor = factors[static_cast<std::size_t>(nodes[i * others + k] == node)];
          const Node column = nodes[i * others + j];
          if (seen[column] != node) seen[column] = node, *met++ = column;
          sums[column] += w != nullptr ? w[i] * factor : factor;
        }
      }
    }
    out.columns.insert(out.columns.end(), met_.data(), met);
    // A Laplacian's rows add up to 0, which its rounding should keep.
    sums_[node] = 0;
    double diagonal = 0;
    for (std::size_t e = first; e < out.columns.size(); ++e) {
      if (out.columns[e] < groups_.first_nodes[k + 1]) diagonal -= sums_[out.columns[e]];
    }
    sums_[node] = diagonal;
    for (std::size_t e = first; e < out.columns.size(); ++e) {
      out.values.push_back(std::exchange(sums_[out.columns[e]], 0));
    }
    out.starts.push_back(static_cast<Index>(out.columns.size()));
  }

 private:
  const Groups& groups_;
  std::vector<double> sums_;
  std::vector<Node> seen_;  ///< The last row that had each column.
  std::vector<Node> met_;
};

/// The whole matrix, from runs of rows that lack the blocks below the diagonal ones.
SparseRows mirrored(const Groups& groups, const std::vector<SparseRows>& runs) {
  const auto for_entries = [&](auto action) {
    Node row = 0;
    for (const SparseRows& run : runs) {
      for (std::size_t r = 0; r + 1 < run.starts.size(); ++r, ++row) {
        const Index later =
            *std::upper_bound(groups.first_nodes.begin(), groups.first_nodes.end(), row);
        for (Index e = run.starts[r]; e < run.starts[r + 1]; ++e) {
          action(row, run.columns[e], run.values[e]);
          if (run.columns[e] >= later) action(run.columns[e], row, run.values[e]);
        }
      }
    }
  };
  SparseRows whole{std::vector<Index>(groups.node_count() + 2), {}, {}};
  for_entries([&](Node row, Node, double) { ++whole.starts[row + 2]; });
  std::partial_sum(whole.starts.begin(), whole.starts.end(), whole.starts.begin());
  whole.columns.resize(whole.entries());
  whole.values.resize(whole.entries());
  for_entries([&](Node row, Node column, double value) {
    const Index e = whole.starts[row + 1]++;
    whole.columns[e] = column;
    whole.values[e] = value;
  });
  whole.starts.pop_back();
  return whole;
}

}  // namespace

// Groups are compared by two sums of their rows' hashes, 128 bits in all.
std::vector<Node> copies_of(const Groups& groups, const Execution& execution) {
  constexpr Index length = 1 << 12;
  const Index parts = (groups.count() + length - 1) / length;
  std::vector<std::array<std::uint64_t, 2>> hashes(groups.count());
  const int threads = threads_for(execution, parts, 8 * static_cast<double>(groups.rows()));
  parallel_for(parts, threads, execution, [&](Index part, int) {
    for (Index g = part * length; g < std::min(groups.count(), (part + 1) * length); ++g) {
      std::array<std::uint64_t, 2> sums{};
      for (Index i = groups.starts[g]; i < groups.starts[g + 1]; ++i) {
        const double weight = groups.weight(i);
        std::uint64_t hash = 0;
        std::memcpy(&hash, &weight, sizeof hash);
        for (Index k = 0; k < groups.others; ++k) hash = hash_word(hash, groups.node(i, k));
        sums[0] += hash ^ hash >> 29U;
        sums[1] += hash * (hash >> 32U);
      }
      hashes[g] = sums;
    }
  });
  std::vector<Index> labels(groups.count());
  constexpr Index size = sizeof hashes[0];
  const std::vector<Index> firsts =
      label_keys({hashes.data(), groups.count(), size, size}, labels.data(), execution);
  std::vector<Node> copies(groups.count());
  for (const Index label : labels) ++copies[firsts[label]];
  return copies;
}

std::optional<SparseRows> reduced_matrix(const Groups& groups, Index most_entries, double most_work,
                                         const Execution& execution) {
  const std::vector<Node> copies = copies_of(groups, execution);
  std::vector<Visits> visits(groups.others);
  const double reading = 4 * static_cast<double>(groups.rows() * groups.others);
  parallel_for(groups.others, threads_for(execution, groups.others, reading), execution,
               [&](Index k, int) { visits[k] = visits_of(groups, copies, k); });
  double work = 0;
  std::vector<std::pair<Index, Index>> tasks;  // An effect, and its first node to do.
  std::vector<Index> steps;
  for (Index k = 0; k < groups.others; ++k) {
    work += visits[k].work;
    const Index levels = groups.first_nodes[k + 1] - groups.first_nodes[k];
    steps.push_back(std::min(nodes_per_task, 1 + levels / 16));
    for (Index node = groups.first_nodes[k]; node < groups.first_nodes[k + 1]; node += steps[k]) {
      tasks.emplace_back(k, node);
    }
  }
  if (work > most_work) return std::nullopt;

  std::vector<SparseRows> runs(tasks.size());
  const int threads = threads_for(execution, static_cast<Index>(tasks.size()), 4 * work);
  std::vector<RowSums> sums(threads, RowSums(groups));
  std::atomic<Index> entries{0};
  parallel_for(static_cast<Index>(tasks.size()), threads, execution, [&](Index task, int thread) {
    if (entries > most_entries) return;
    const auto [k, first] = tasks[task];
    for (Index node = first; node < std::min(first + steps[k], groups.first_nodes[k + 1]); ++node) {
      sums[thread].append(static_cast<Node>(node), k, visits[k], runs[task]);
    }
    entries += runs[task].entries();
  });
  if (entries > most_entries) return std::nullopt;
  return mirrored(groups, runs);
}

}  // namespace gramian::detail
