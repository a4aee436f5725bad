#include "absorb/graph.hpp"

#include <array>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "absorb/parts.hpp"
#include "linalg/gram.hpp"
#include "parallel.hpp"

namespace gramian {
namespace detail {
namespace {

/// Up to this many levels, parallel edges are added up before a forest is chosen. That tightens its
/// bound most where levels are few, and takes their square in memory.
constexpr Index summed_edge_levels = 512;

struct Rows {
  [[nodiscard]] double weight(Index i) const { return weights != nullptr ? weights[i] : 1; }
  [[nodiscard]] bool kept(Index i) const { return dropped.empty() || dropped[i] == 0; }
  void drop(Index i) {
    dropped.resize(count);
    dropped[i] = 1;
  }

  const EffectCodes& codes;
  Index count;
  const double* weights;
  std::vector<std::uint8_t> dropped = {};  ///< Empty if none is.
};

using Counts = std::vector<std::vector<std::uint32_t>>;

void drop_absent(Rows& rows, const std::vector<Index>& levels) {
  for (std::size_t k = 0; k < levels.size(); ++k) {
    const std::int32_t* codes = rows.codes[k];
    const auto limit = static_cast<std::uint32_t>(levels[k]);
    std::uint32_t outside = 0;
    for (Index i = 0; i < rows.count; ++i) outside |= static_cast<std::uint32_t>(codes[i]) >= limit;
    for (Index i = 0; i < rows.count && outside != 0; ++i) {
      if (codes[i] >= levels[k])
        throw std::invalid_argument("a code is beyond its effect's levels");
      if (codes[i] < 0) rows.drop(i);
    }
  }
  for (Index i = 0; i < rows.count && rows.weights != nullptr; ++i) {
    const double w = rows.weights[i];
    if (w > 0 && w < HUGE_VAL) continue;
    if (w != 0 && rows.kept(i)) throw std::invalid_argument("a weight is negative or not finite");
    rows.drop(i);
  }
}

/// Calls work(k) for each effect k, where each call reads all rows.
template <class Work>
void for_effects(const Rows& rows, const Execution& execution, Work work) {
  const auto effects = static_cast<Index>(rows.codes.size());
  const int threads =
      threads_for(execution, effects, 3 * static_cast<double>(effects * rows.count));
  parallel_for(effects, threads, execution, [&](Index k, int) { work(k); });
}

/// A level that knows the XOR of its rows' numbers knows its last row. Returns how many went.
Index drop_singletons(Rows& rows, Counts& counts, const GraphOptions& options) {
  std::vector<std::pair<Index, Node>> alone;
  for (std::size_t k = 0; k < counts.size(); ++k) {
    for (std::size_t level = 0; level < counts[k].size(); ++level) {
      if (counts[k][level] == 1) alone.emplace_back(k, level);
    }
  }
  if (alone.empty()) return 0;
  Counts mixed(counts.size());
  for_effects(rows, options.execution, [&](Index k) {
    mixed[k].resize(counts[k].size());
    for (Index i = 0; i < rows.count; ++i) {
      if (rows.kept(i)) mixed[k][rows.codes[k][i]] ^= i;
    }
  });
  Index singletons = 0;
  while (!alone.empty()) {
    const auto [effect, level] = alone.back();
    alone.pop_back();
    const std::uint32_t i = mixed[effect][level];
    if (counts[effect][level] != 1 || (options.repeated != nullptr && options.repeated[i] != 0)) {
      continue;
    }
    rows.drop(i);
    ++singletons;
    for (std::size_t k = 0; k < counts.size(); ++k) {
      const Node own = rows.codes[k][i];
      mixed[k][own] ^= i;
      if (--counts[k][own] == 1) alone.emplace_back(k, own);
    }
  }
  return singletons;
}

Groups sorted_groups(const Rows& rows, const Graph& graph, const Counts& counts,
                     const Execution& execution) {
  Groups groups;
  const Index largest = graph.order[0];
  const Index others = groups.others = static_cast<Index>(counts.size()) - 1;
  groups.starts.resize(counts[largest].size() + 1);
  std::inclusive_scan(counts[largest].begin(), counts[largest].end(), groups.starts.begin() + 1);
  groups.inverses = graph.weights[largest];
  for (double& w : groups.inverses) w = w > 0 ? 1 / w : 0;
  groups.first_nodes = {0};
  for (Index k = 1; k <= others; ++k) {
    const std::vector<double>& own = graph.weights[graph.order[k]];
    groups.node_weights.insert(groups.node_weights.end(), own.begin(), own.end());
    groups.first_nodes.push_back(static_cast<Index>(groups.node_weights.size()));
  }
  if (others == 0) return groups;

  groups.nodes = zeros<Node>(groups.rows() * others);
  if (rows.weights != nullptr) groups.row_weights = zeros(groups.rows());
  std::vector<std::uint32_t> next(groups.starts.begin(), groups.starts.end());
  const std::int32_t* group_of = rows.codes[largest];
  // Each thread reads all rows, and places those of its own groups.
  const int threads = threads_for(execution, 4, 4 * static_cast<double>(rows.count));
  parallel_for(threads, threads, execution, [&](Index part, int) {
    const auto low = static_cast<std::uint32_t>(groups.count() * part / threads);
    const auto span = static_cast<std::uint32_t>(groups.count() * (part + 1) / threads - low);
    std::array<std::uint32_t, 1024> own{};
    std::array<Index, own.size()> places{};
    for (Index first = 0; first < rows.count; first += own.size()) {
      Index found = 0;
      for (Index i = first; i < std::min<Index>(first + own.size(), rows.count); ++i) {
        own[found] = i;
        found += static_cast<int>(group_of[i] - low < span) & static_cast<int>(rows.kept(i));
      }
      for (Index f = 0; f < found; ++f) {
        places[f] = next[group_of[own[f]]]++;
        fetch(&groups.nodes[places[f] * others]);
      }
      for (Index k = 0; k < others; ++k) {
        const std::int32_t* codes = rows.codes[graph.order[k + 1]];
        const auto base = static_cast<Node>(groups.first_nodes[k]);
        for (Index f = 0; f < found; ++f)
          groups.nodes[places[f] * others + k] = base + codes[own[f]];
      }
      for (Index f = 0; f < found && rows.weights != nullptr; ++f) {
        groups.row_weights[places[f]] = rows.weights[own[f]];
      }
    }
  });
  return groups;
}

std::vector<Edge> spanning_edges(const Groups& groups, Index other, Index present) {
  const Index first = groups.first_nodes[other];
  const Index levels = groups.first_nodes[other + 1] - first;
  std::vector<Edge> tree;
  if (levels > summed_edge_levels) {
    // Unweighted edges all pass at once.
    const auto rows = static_cast<double>(groups.rows());
    const double total =
        std::accumulate(&groups.node_weights[first], &groups.node_weights[first] + levels, 0.0);
    const double light = total / rows * static_cast<double>(groups.count()) / rows / 16;
    const auto edges = [&](auto visit) { groups.for_star_edges(other, visit); };
    span_graph(groups.node_count(), present, groups.row_weights.empty() ? 0 : light, edges, tree);
    return tree;
  }
  std::vector<double> sums(levels * levels);
  groups.for_star_edges(other, [&](Node a, Node b, double weight) {
    sums[(a - first) * levels + (b - first)] += weight;
    return true;
  });
  const auto edges = [&](auto visit) {
    for (Index a = 0; a < levels; ++a) {
      for (Index b = 0; b < a; ++b) {
        const double weight = sums[a * levels + b] + sums[b * levels + a];
        if (weight > 0) visit(static_cast<Node>(first + a), static_cast<Node>(first + b), weight);
      }
    }
  };
  span_graph(groups.node_count(), present, HUGE_VAL, edges, tree);
  return tree;
}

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

void find_components(Graph& graph, const Execution& execution) {
  const Groups& groups = graph.groups;
  const auto present = [&](Index other) { return graph.present[graph.order[other + 1]]; };
  std::vector<std::vector<Edge>> trees(groups.others);
  graph.components.resize(row_start(groups.others));
  const double cycles = 3 * static_cast<double>(groups.rows() * groups.others);
  parallel_for(groups.others, threads_for(execution, groups.others, cycles), execution,
               [&](Index k, int) {
                 trees[k] = spanning_edges(groups, k, present(k));
                 for (Index j = -1; j < k; ++j) {
                   DisjointSets sets(groups.node_count());
                   Index apart = j < 0 ? 0 : present(j) + present(k);
                   for (Index i = 0; i < groups.rows() && apart > 1; ++i) {
                     apart -= sets.join(groups.node(i, j), groups.node(i, k)) ? 1 : 0;
                   }
                   if (j < 0) {
                     for (const Edge& edge : trees[k]) sets.join(edge.a, edge.b);
                   }
                   graph.components[row_start(k) + j + 1] = numbered(groups, sets, j, k);
                 }
               });
  std::vector<Edge> edges;
  for (Index k = 0; k < groups.others; ++k) {
    const auto pairs = graph.components.begin() + row_start(k);
    const auto spans = [&](const Components& pair) { return pair.count == present(k); };
    graph.redundant.push_back(std::any_of(pairs, pairs + k + 1, spans));
    if (!graph.redundant[k]) edges.insert(edges.end(), trees[k].begin(), trees[k].end());
  }
  graph.forest = Forest(groups.node_count(), edges);
}

Index place_of(const Graph& graph, Index effect) {
  const auto found = std::find(graph.order.begin(), graph.order.end(), effect);
  if (found == graph.order.end()) throw std::invalid_argument("there is no such effect");
  return found - graph.order.begin();
}

}  // namespace
}  // namespace detail

using namespace detail;

EffectGraph::EffectGraph(const EffectCodes& codes, const std::vector<Index>& levels, Index rows,
                         const GraphOptions& options)
    : graph_(std::make_unique<Graph>()) {
  if (codes.empty() || codes.size() != levels.size() || rows < 0 ||
      *std::min_element(levels.begin(), levels.end()) < 0) {
    throw std::invalid_argument("there must be an effect, and a number of levels for each");
  }
  if (rows > std::numeric_limits<std::uint32_t>::max() ||
      std::accumulate(levels.begin(), levels.end(), Index{0}) > std::numeric_limits<Node>::max()) {
    throw std::invalid_argument("effects can have at most 4 billion rows and 2 billion levels");
  }
  Graph& graph = *graph_;
  Rows all{codes, rows, options.weights};
  drop_absent(all, levels);
  Counts counts(levels.size());
  for_effects(all, options.execution, [&](Index k) {
    counts[k].resize(levels[k]);
    for (Index i = 0; i < rows; ++i) {
      if (all.kept(i)) ++counts[k][codes[k][i]];
    }
  });
  graph.singletons = drop_singletons(all, counts, options);
  graph.weights.resize(levels.size());
  for (std::size_t k = 0; k < levels.size(); ++k) {
    graph.present.push_back(levels[k] - std::count(counts[k].begin(), counts[k].end(), 0U));
    graph.order.push_back(static_cast<Index>(k));
    graph.weights[k].assign(counts[k].begin(), counts[k].end());
  }
  if (options.weights != nullptr) {
    for_effects(all, options.execution, [&](Index k) {
      graph.weights[k].assign(levels[k], 0);
      for (Index i = 0; i < rows; ++i) {
        if (all.kept(i)) graph.weights[k][codes[k][i]] += options.weights[i];
      }
    });
  }
  std::stable_sort(graph.order.begin(), graph.order.end(),
                   [&](Index a, Index b) { return graph.present[a] > graph.present[b]; });
  graph.groups = sorted_groups(all, graph, counts, options.execution);
  find_components(graph, options.execution);
}

EffectGraph::EffectGraph(EffectGraph&&) noexcept = default;
EffectGraph& EffectGraph::operator=(EffectGraph&&) noexcept = default;
EffectGraph::~EffectGraph() = default;

Index EffectGraph::singletons() const { return graph_->singletons; }

const std::vector<double>& EffectGraph::weights(Index effect) const {
  return graph_->weights.at(effect);
}

Components EffectGraph::components(Index first, Index second) const {
  const Index a = place_of(*graph_, first);
  const Index b = place_of(*graph_, second);
  if (a == b) throw std::invalid_argument("components need two different effects");
  const Index k = std::max(a, b) - 1;
  Components found = graph_->components[row_start(k) + std::min(a, b)];
  const Groups& groups = graph_->groups;
  if (std::min(a, b) == 0) {
    found.first.assign(groups.count(), found.count == 1 ? 0 : -1);
    for (Index g = 0; g < groups.count(); ++g) {
      if (groups.inverses[g] == 0) {
        found.first[g] = -1;
      } else if (found.count > 1) {
        found.first[g] = found.second[groups.node(groups.starts[g], k) - groups.first_nodes[k]];
      }
    }
  }
  if (a > b) std::swap(found.first, found.second);
  return found;
}

Index EffectGraph::rank(const std::vector<Index>& effects) const {
  const Graph& graph = *graph_;
  std::vector<bool> chosen(graph.order.size());
  for (const Index effect : effects) chosen[place_of(graph, effect)] = true;
  const Groups& groups = graph.groups;
  if (std::count(chosen.begin(), chosen.end(), false) == 0 &&
      std::count(graph.redundant.begin(), graph.redundant.end(), false) > 1 &&
      std::count_if(groups.node_weights.begin(), groups.node_weights.end(),
                    [](double w) { return w > 0; }) <= exact_rank_levels) {
    return graph.present[graph.order[0]] + reduced_rank(groups);
  }
  Index rank = 0;
  for (Index k = 0; k <= groups.others; ++k) {
    Index shared = 0;
    for (Index j = 0; j < k; ++j) {
      if (chosen[j]) shared = std::max(shared, graph.components[row_start(k - 1) + j].count);
    }
    if (chosen[k]) rank += graph.present[graph.order[k]] - shared;
  }
  return rank;
}

Effects EffectGraph::solve(LevelSums sums, const Execution& execution) {
  bool fitting = sums.sums.size() == graph_->weights.size();
  for (std::size_t k = 0; k < sums.sums.size() && fitting; ++k) {
    fitting = sums.sums[k].size() == graph_->weights[k].size() * sums.squares.size();
  }
  if (!fitting) throw std::invalid_argument("the sums are of other effects than the graph");
  return solve_effects(*graph_, std::move(sums), execution);
}

std::vector<double> EffectGraph::leverage(const EffectCodes& codes, Index rows,
                                          const Execution& execution) const {
  return dummy_leverage(*graph_, codes, rows, execution);
}

}  // namespace gramian
