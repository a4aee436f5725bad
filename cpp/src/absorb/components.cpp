// How the levels of two effects are linked: their components, and a forest that spans them.
#include "absorb/graph.hpp"
#include "parallel.hpp"

namespace gramian::detail {
namespace {

/// Up to this many levels, parallel edges are added up before a forest is chosen. That tightens its
/// bound most where levels are few, and takes their square in memory.
constexpr Index summed_edge_levels = 512;
/// Unweighted edges are added up until there are this many, and they connect all that they can.
constexpr Index enough_edges = 1 << 15;

/// Numbers the sets of these other effects' nodes. `j` is -1 for the groups, which are left out.
Components numbered(const Groups& groups, DisjointSets& sets, Index j, Index k) {
  Components found;
  std::vector<Node> numbers(groups.node_count(), -1);
  for (const Index other : {k, j}) {
    if (other < 0) continue;
    std::vector<Node>& own = other == k ? found.second : found.first;
    for (Index node = groups.first_nodes[other]; node < groups.first_nodes[other + 1]; ++node) {
      Node& number = numbers[sets.find(static_cast<Node>(node))];
      if (number < 0 && groups.node_weights[node] > 0) number = static_cast<Node>(found.count++);
      own.push_back(number);
    }
  }
  return found;
}

Components components_of(const Graph& graph, Index j, Index k) {
  const Groups& groups = graph.groups;
  const auto present = [&](Index other) { return graph.present[graph.order[other + 1]]; };
  DisjointSets sets(groups.node_count());
  Index apart = present(k) + (j < 0 ? 0 : present(j));
  for (Index g = 0; g < groups.count() && apart > 1 && j < 0; ++g) {
    for (Index i = groups.starts[g] + 1; i < groups.starts[g + 1]; ++i) {
      const Node before = groups.node(i - 1, k);
      if (before != groups.node(i, k) && sets.join(before, groups.node(i, k))) --apart;
    }
  }
  for (Index i = 0; i < groups.rows() && apart > 1 && j >= 0; ++i) {
    if (sets.join(groups.node(i, j), groups.node(i, k))) --apart;
  }
  return numbered(groups, sets, j, k);
}

/// The sums of parallel edges. Leaving some out only loosens the forest's bound.
std::vector<Edge> summed_edges(const Groups& groups, Index other, Index branches) {
  const Index first = groups.first_nodes[other];
  const Index levels = groups.first_nodes[other + 1] - first;
  std::vector<double> sums(levels * levels);
  DisjointSets sets(groups.node_count());
  Index count = 0;
  groups.for_star_edges(other, [&](Node a, Node b, double weight) {
    sums[(a - first) * levels + (b - first)] += weight;
    if (branches > 0 && sets.join(a, b)) --branches;
    return ++count < enough_edges || branches > 0 || !groups.row_weights.empty();
  });
  std::vector<Edge> edges;
  for (Index a = 0; a < levels; ++a) {
    for (Index b = 0; b < a; ++b) {
      const double weight = sums[a * levels + b] + sums[b * levels + a];
      if (weight > 0)
        edges.push_back({static_cast<Node>(first + a), static_cast<Node>(first + b), weight});
    }
  }
  return edges;
}

}  // namespace

void find_components(Graph& graph, const Execution& execution) {
  const Groups& groups = graph.groups;
  std::vector<std::pair<Index, Index>> pairs;
  for (Index k = 0; k < groups.others; ++k) {
    for (Index j = -1; j < k; ++j) pairs.emplace_back(j, k);
  }
  const auto count = static_cast<Index>(pairs.size());
  graph.components.resize(count);
  const int threads = threads_for(execution, count, static_cast<double>(count * groups.rows()));
  parallel_for(count, threads, execution, [&](Index p, int) {
    graph.components[p] = components_of(graph, pairs[p].first, pairs[p].second);
  });
  for (Index k = 0; k < groups.others; ++k) {
    Index& best = graph.partners.emplace_back(-1);
    for (Index j = 0; j < k; ++j) {
      if (graph.pair(j, k).count > graph.pair(best, k).count) best = j;
    }
    if (graph.pair(best, k).count < graph.present[graph.order[k + 1]]) graph.solved.push_back(k);
  }
}

Forest spanning_forest(const Graph& graph) {
  const Groups& groups = graph.groups;
  std::vector<Edge> tree;
  for (const Index k : graph.solved) {
    const Index first = groups.first_nodes[k];
    const Index levels = groups.first_nodes[k + 1] - first;
    const Index branches = graph.present[graph.order[k + 1]] - graph.pair(-1, k).count;
    if (graph.matrix || levels <= summed_edge_levels) {
      const auto for_edges = [edges = graph.matrix
                                          ? edges_of(graph, k)
                                          : summed_edges(groups, k, branches)](auto visit) {
        for (const Edge& edge : edges) visit(edge.a, edge.b, edge.weight);
      };
      span_graph(groups.node_count(), branches + 1, HUGE_VAL, for_edges, tree);
      continue;
    }
    // Unweighted edges all pass at once.
    const auto rows = static_cast<double>(groups.rows());
    const double total =
        std::accumulate(&groups.node_weights[first], &groups.node_weights[first] + levels, 0.0);
    const double light = total / rows * static_cast<double>(groups.count()) / rows / 16;
    const auto for_edges = [&](auto visit) { groups.for_star_edges(k, visit); };
    span_graph(groups.node_count(), branches + 1, groups.row_weights.empty() ? 0 : light, for_edges,
               tree);
  }
  return {groups.node_count(), tree};
}

std::vector<Edge> edges_of(const Graph& graph, Index other) {
  std::vector<Edge> edges;
  if (!graph.matrix) {
    graph.groups.for_star_edges(other, [&](Node a, Node b, double weight) {
      const bool again = !edges.empty() && edges.back().a == a && edges.back().b == b;
      again ? void(edges.back().weight += weight) : edges.push_back({a, b, weight});
      return true;
    });
    return edges;
  }
  const SparseRows& s = *graph.matrix;
  const Index first = graph.groups.first_nodes[other];
  for (auto a = static_cast<Node>(first); a < graph.groups.first_nodes[other + 1]; ++a) {
    for (Index e = s.starts[a]; e < s.starts[a + 1]; ++e) {
      if (s.columns[e] >= first && s.columns[e] < a)
        edges.push_back({a, s.columns[e], -s.values[e]});
    }
  }
  return edges;
}

}  // namespace gramian::detail
