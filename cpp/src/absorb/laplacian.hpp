// Tools for a weighted graph's Laplacian L, for which x'Lx = sum over edges of w (x_a - x_b)^2.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include "gramian/execution.hpp"
#include "kernels/effects.hpp"

namespace gramian::detail {

using Node = std::int32_t;

struct Edge {
  Node a;
  Node b;
  double weight;
};

struct SparseRows {
  [[nodiscard]] Index entries() const { return starts.back(); }
  [[nodiscard]] SparseView view() const { return {starts.data(), columns.data(), values.data()}; }

  std::vector<Index> starts = {0};
  std::vector<Node> columns;
  std::vector<double> values;
};

class DisjointSets {
 public:
  explicit DisjointSets(Index size) : parents_(size) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  Node find(Node a) {
    while (parents_[a] != a) a = parents_[a] = parents_[parents_[a]];
    return a;
  }
  /// Whether they were apart.
  bool join(Node a, Node b) {
    a = find(a), b = find(b);
    parents_[std::max(a, b)] = std::min(a, b);
    return a != b;
  }

 private:
  std::vector<Node> parents_;
};

/// Appends to `tree` heavy edges that span a graph, which `present` - 1 of them do. Each
/// round takes those above a threshold, and the next lowers it. for_edges(visit) calls
/// visit(a, b, weight) until that returns false.
template <class ForEdges>
void span_graph(Index nodes, Index present, double threshold, const ForEdges& for_edges,
                std::vector<Edge>& tree) {
  constexpr double step = 16;  // More takes fewer rounds, and lighter edges.
  DisjointSets sets(nodes);
  double heaviest_left = 1;
  while (heaviest_left > 0 && present > 1) {
    heaviest_left = 0;
    for_edges([&](Node a, Node b, double weight) {
      if (sets.find(a) == sets.find(b)) return true;
      if (weight < threshold) {
        heaviest_left = std::max(heaviest_left, weight);
        return true;
      }
      sets.join(a, b);
      tree.push_back({a, b, weight});
      return --present > 1;
    });
    threshold = heaviest_left / step;
  }
}

/// A spanning forest. By Thomson's principle, r' pinv(L) r is the least energy, the sum of
/// flow^2 / w, of any flow that delivers r; so the one flow along the forest bounds it.
struct Forest {
  Forest(Index nodes, const std::vector<Edge>& edges);

  std::vector<Edge> branches;  ///< From a to its parent b, after all of a's own; with 1 / w.
};

/// L D L', with the nodes in the order of their elimination.
struct SparseFactor {
  std::vector<Node> order;
  std::vector<double> inverse_pivots;  ///< In that order; 0 for a component's last node.
  SparseRows shares;                   ///< Likewise: minus the column of L.
};

/// An approximate factor of a Laplacian, after Kyng and Sachdeva. Eliminating a node joins all its
/// neighbours to each other; here they get a random tree with that expectation, so nothing fills
/// in.
SparseFactor sampled_cholesky(Index nodes, const std::vector<Edge>& edges,
                              const Execution& execution);

}  // namespace gramian::detail
