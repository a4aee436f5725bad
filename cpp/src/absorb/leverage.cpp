// With e a row's dummies of the other effects and m their mean in its group, its leverage over its
// weight is 1 / (the group's weight) + (e - m)' pinv(S) (e - m). That needs the inverse only for
// nodes that share a group, which is where S itself has entries.
#include <stdexcept>
#include <string>
#include <utility>

#include "absorb/graph.hpp"
#include "absorb/selected_inverse.hpp"
#include "parallel.hpp"

namespace gramian::detail {
namespace {

/// Of S, where it has too many nodes to be dense.
constexpr Index most_entries = 30'000'000;
/// Groups that a thread takes at a time.
constexpr Index groups_per_task = 256;

Index other_levels(const Graph& graph) {
  Index levels = 0;
  for (const Index k : graph.solved) levels += graph.present[graph.order[k + 1]];
  return levels;
}

SelectedInverse analysed(const Graph& graph, const Execution& execution) {
  constexpr Index dense = EffectGraph::leverage_levels;
  const Index levels = other_levels(graph);
  const Index limit = levels > dense ? most_entries : std::numeric_limits<Index>::max();
  if (auto s = reduced_matrix(graph.groups, limit, HUGE_VAL, execution)) {
    SelectedInverse inverse(std::move(*s), independent_nodes(graph));
    if (inverse.dense_size() <= dense) return inverse;
  }
  throw std::invalid_argument(
      "HC2, HC3 and diagnostics need each row's leverage, but " + std::to_string(levels) +
      " levels of the effects, besides those of the largest, are linked so closely that it takes a "
      "dense matrix of over " +
      std::to_string(dense) + " of them; use HC1 or clustered errors");
}

/// One thread's room for a group.
struct GroupLeverage {
  void write(const Graph& graph, const SelectedInverse& inverse, Index g, double* sorted) {
    const Groups& groups = graph.groups;
    moving.clear();
    for (const Index k : graph.solved) {
      if (groups.moves(g, k)) moving.push_back(k);
    }
    for (Index i = groups.starts[g]; i < groups.starts[g + 1]; ++i) {
      for (const Index k : moving) {
        const Node a = groups.node(i, k);
        if (means[a] == 0) own.push_back(a), applied[a] = 0;
        means[a] += groups.weight(i) * groups.inverses[g];
      }
    }
    for (std::size_t x = 0; x < own.size(); ++x) {
      for (std::size_t y = 0; y <= x; ++y) {
        const double entry = inverse(own[x], own[y]);
        applied[own[x]] += entry * means[own[y]];
        if (y < x) applied[own[y]] += entry * means[own[x]];
      }
    }
    double shared = groups.inverses[g];
    for (const Node a : own) shared += std::exchange(means[a], 0) * applied[a];
    own.clear();
    for (Index i = groups.starts[g]; i < groups.starts[g + 1]; ++i) {
      sorted[i] = shared;
      for (const Index k : moving) {
        sorted[i] -= 2 * applied[groups.node(i, k)];
        for (const Index j : moving) sorted[i] += inverse(groups.node(i, k), groups.node(i, j));
      }
    }
  }

  std::vector<double> means;
  std::vector<double> applied = means;  ///< pinv(S) m, in the nodes that the group has.
  std::vector<Node> own = {};
  std::vector<Index> moving = {};  ///< The effects in which e - m is not 0.
};

}  // namespace

void check_dummy_leverage(const Graph& graph, const Execution& execution) {
  if (other_levels(graph) > EffectGraph::leverage_levels) analysed(graph, execution);
}

std::vector<double> dummy_leverage(const Graph& graph, const EffectCodes& codes, Index rows,
                                   const Execution& execution) {
  const Groups& groups = graph.groups;
  if (codes.size() != graph.order.size()) throw std::invalid_argument("the effects differ");
  SelectedInverse inverse = analysed(graph, execution);
  if (!inverse.compute(execution)) {
    throw std::invalid_argument(
        "the effects' levels are too weakly linked to give each row's leverage, which HC2, HC3 and "
        "diagnostics need; use HC1 or clustered errors");
  }
  std::vector<double> sorted(groups.rows());
  const Index tasks = (groups.count() + groups_per_task - 1) / groups_per_task;
  const int threads = threads_for(execution, tasks, 50 * static_cast<double>(groups.rows()));
  std::vector<GroupLeverage> rooms(threads, {std::vector<double>(groups.node_count())});
  parallel_for(tasks, threads, execution, [&](Index task, int thread) {
    const Index last = std::min(groups.count(), (task + 1) * groups_per_task);
    for (Index g = task * groups_per_task; g < last; ++g)
      rooms[thread].write(graph, inverse, g, sorted.data());
  });

  // Sorting kept the order within each group, so a row of the graph is its group's next one.
  std::vector<double> leverage(rows);
  std::vector<Index> next = groups.starts;
  for (Index i = 0; i < rows; ++i) {
    const Index g = codes[graph.order[0]][i];
    bool found = g >= 0 && g < groups.count() && next[g] < groups.starts[g + 1];
    for (Index k = 0; k < groups.others && found; ++k) {
      const Index code = codes[graph.order[k + 1]][i];
      found = code >= 0 && groups.first_nodes[k] + code == groups.node(next[g], k);
    }
    if (found) leverage[i] = sorted[next[g]++];
  }
  return leverage;
}

}  // namespace gramian::detail
