#include "absorb/laplacian.hpp"

#include <utility>

#include "gramian/keys.hpp"

namespace gramian::detail {
namespace {

struct Neighbour {
  Node node;
  double weight;
};

/// A graph whose nodes are taken out, those with fewest edges first.
class Elimination {
 public:
  explicit Elimination(Index nodes) : lists_(nodes), degrees_(nodes), places_(nodes, -1) {}

  void connect(Node a, Node b, double weight) {
    lists_[a].push_back({b, weight});
    lists_[b].push_back({a, weight});
    ++degrees_[a], ++degrees_[b];
  }

  /// Call it whenever a node's degree has changed.
  void enqueue(Node node) {
    const std::size_t bucket = bucket_of(node);
    buckets_[bucket].push_back(node);
    lowest_ = std::min(lowest_, bucket);
  }

  /// The next node, and its neighbours, each once. There must be one left.
  Node take(std::vector<Neighbour>& neighbours) {
    Node node = 0;
    do {
      while (buckets_[lowest_].empty()) ++lowest_;
      node = buckets_[lowest_].back();
      buckets_[lowest_].pop_back();
    } while (degrees_[node] == gone || bucket_of(node) != lowest_);
    degrees_[node] = gone;
    neighbours.clear();
    for (const Neighbour& other : std::exchange(lists_[node], {})) {
      if (degrees_[other.node] == gone) continue;
      --degrees_[other.node];
      if (Node& place = places_[other.node]; place >= 0) {
        neighbours[place].weight += other.weight;
      } else {
        place = static_cast<Node>(neighbours.size());
        neighbours.push_back(other);
      }
    }
    for (const Neighbour& other : neighbours) places_[other.node] = -1;
    return node;
  }

 private:
  static constexpr Index gone = -1;
  static constexpr Index last_bucket = 1024;

  [[nodiscard]] std::size_t bucket_of(Node node) const {
    return std::min(degrees_[node], last_bucket);
  }

  std::vector<std::vector<Neighbour>> lists_;
  std::vector<Index> degrees_;
  std::vector<Node> places_;
  std::vector<std::vector<Node>> buckets_{last_bucket + 1};
  std::size_t lowest_ = 0;
};

}  // namespace

// Leaves are cut off one by one. A node that knows the XOR of its edges' numbers knows its last
// one.
Forest::Forest(Index nodes, const std::vector<Edge>& edges) {
  std::vector<Node> degrees(nodes);
  std::vector<std::size_t> mixed(nodes);
  for (std::size_t e = 0; e < edges.size(); ++e) {
    for (const Node end : {edges[e].a, edges[e].b}) ++degrees[end], mixed[end] ^= e;
  }
  std::vector<Node> leaves;
  for (Node node = 0; node < nodes; ++node) {
    if (degrees[node] == 1) leaves.push_back(node);
  }
  for (std::size_t k = 0; k < leaves.size(); ++k) {
    const Node leaf = leaves[k];
    if (degrees[leaf] != 1) continue;
    const Edge& edge = edges[mixed[leaf]];
    const Node parent = edge.a == leaf ? edge.b : edge.a;
    branches.push_back({leaf, parent, 1 / edge.weight});
    degrees[leaf] = -1;
    mixed[parent] ^= mixed[leaf];
    if (--degrees[parent] == 1) leaves.push_back(parent);
  }
}

SparseFactor sampled_cholesky(Index nodes, const std::vector<Edge>& edges,
                              const Execution& execution) {
  std::vector<Node> order;
  std::vector<double> inverse_pivots;
  SparseRows shares;
  Elimination graph(nodes);
  for (const Edge& edge : edges) graph.connect(edge.a, edge.b, edge.weight);
  for (Node node = 0; node < nodes; ++node) graph.enqueue(node);
  std::vector<Neighbour> around;
  std::vector<double> tails;  // The weight of the neighbours from each one on.
  std::uint64_t draws = 0;
  for (Index step = 0; step < nodes; ++step) {
    order.push_back(graph.take(around));
    std::sort(around.begin(), around.end(), [](const Neighbour& a, const Neighbour& b) {
      return std::pair(a.weight, a.node) < std::pair(b.weight, b.node);
    });
    const auto count = static_cast<Index>(around.size());
    tails.assign(count + 1, 0);
    for (Index i = count - 1; i >= 0; --i) tails[i] = tails[i + 1] + around[i].weight;
    const double inverse = inverse_pivots.emplace_back(tails[0] > 0 ? 1 / tails[0] : 0);
    for (Index i = 0; i < count; ++i) {
      shares.columns.push_back(around[i].node);
      const double share = shares.values.emplace_back(around[i].weight * inverse);
      if (i + 1 == count) break;
      // One of the heavier neighbours, with a chance that follows its weight.
      const double lot = 0x1p-53 * static_cast<double>(hash_word(0, ++draws) >> 11U) * tails[i + 1];
      const auto after = std::partition_point(tails.begin() + i + 2, tails.end(),
                                              [&](double tail) { return tail > lot; });
      graph.connect(around[i].node, around[after - tails.begin() - 1].node, share * tails[i + 1]);
    }
    shares.starts.push_back(static_cast<Index>(shares.columns.size()));
    for (const Neighbour& other : around) graph.enqueue(other.node);
    if (step % 4096 == 0 && execution.poll) execution.poll();
  }
  return {std::move(order), std::move(inverse_pivots), std::move(shares)};
}

}  // namespace gramian::detail
