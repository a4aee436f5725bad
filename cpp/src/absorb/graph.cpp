#include "absorb/graph.hpp"

#include <array>
#include <atomic>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "linalg/gram.hpp"
#include "machine.hpp"
#include "parallel.hpp"
#include "prefetch.hpp"

namespace gramian {
namespace detail {
namespace {

struct Rows {
  [[nodiscard]] bool kept(Index i) const { return dropped.empty() || dropped[i] == 0; }
  void drop(Index i) {
    dropped.resize(count);
    dropped[i] = 1;
  }

  const EffectCodes& codes;
  Index count;
  const double* weights;
  std::vector<std::uint8_t> dropped = {};  ///< Empty if none is.
  std::vector<std::uint8_t> rising = {};   ///< For each effect.
};

using Counts = std::vector<std::vector<std::uint32_t>>;

/// Calls work(k) for each effect k, where each call reads all rows.
template <class Work>
void for_effects(const Rows& rows, const Execution& execution, Work work) {
  const auto effects = static_cast<Index>(rows.codes.size());
  const int threads =
      threads_for(execution, effects, 3 * static_cast<double>(effects * rows.count));
  parallel_for(effects, threads, execution, [&](Index k, int) { work(k); });
}

/// Counts each level's rows, and notes whose codes never fall.
Counts count_rows(Rows& rows, const std::vector<Index>& levels, const Execution& execution) {
  for (Index i = 0; i < rows.count && rows.weights != nullptr; ++i) {
    if (!(rows.weights[i] > 0 && rows.weights[i] < HUGE_VAL)) rows.drop(i);
  }
  Counts counts(levels.size());
  std::atomic<bool> outside{false};
  rows.rising.resize(levels.size());
  for_effects(rows, execution, [&](Index k) {
    counts[k].resize(levels[k]);
    std::uint32_t* own = counts[k].data();
    const std::int32_t* codes = rows.codes[k];
    const auto limit = static_cast<std::uint32_t>(levels[k]);
    for (Index i = 0, count = rows.count; i < count; ++i) {
      const auto code = static_cast<std::uint32_t>(codes[i]);
      code < limit ? void(++own[code]) : outside.store(true, std::memory_order_relaxed);
    }
    rows.rising[k] = std::is_sorted(codes, codes + rows.count) ? 1 : 0;
  });
  for (Index i = 0; i < rows.count && (outside || !rows.dropped.empty()); ++i) {
    bool absent = false;
    for (std::size_t k = 0; k < levels.size(); ++k) {
      if (rows.codes[k][i] >= levels[k])
        throw std::invalid_argument("a code is beyond its effect's levels");
      absent = absent || rows.codes[k][i] < 0;
    }
    if (!absent && rows.kept(i)) continue;
    if (!absent && rows.weights[i] != 0)
      throw std::invalid_argument("a weight is negative or not finite");
    rows.drop(i);
    for (std::size_t k = 0; k < levels.size(); ++k) {
      if (rows.codes[k][i] >= 0) --counts[k][rows.codes[k][i]];
    }
  }
  return counts;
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

  groups.nodes.reset(new Node[groups.rows() * others]);
  prefer_huge_pages(groups.nodes.get(), groups.rows() * others * sizeof(Node));
  if (rows.rising[largest] != 0 && rows.dropped.empty()) {
    if (rows.weights != nullptr) groups.row_weights.assign(rows.weights, rows.weights + rows.count);
    constexpr Index length = 1 << 14;
    const Index parts = (rows.count + length - 1) / length;
    const int threads = threads_for(execution, parts, static_cast<double>(rows.count * others));
    parallel_for(parts, threads, execution, [&](Index part, int) {
      const Index last = std::min(rows.count, (part + 1) * length);
      for (Index k = 0; k < others; ++k) {
        const std::int32_t* codes = rows.codes[graph.order[k + 1]];
        const auto base = static_cast<Node>(groups.first_nodes[k]);
        for (Index i = part * length; i < last; ++i) groups.nodes[i * others + k] = base + codes[i];
      }
    });
    return groups;
  }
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
      for (Index f = 0; f < found; ++f) prefetch_line(&next[group_of[own[f]]]);
      for (Index f = 0; f < found; ++f) {
        places[f] = next[group_of[own[f]]]++;
        prefetch_line(&groups.nodes[places[f] * others]);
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
  Counts counts = count_rows(all, levels, options.execution);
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
  Components found = graph_->pair(std::min(a, b) - 1, k);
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

Index EffectGraph::rank(const Execution& execution) {
  Graph& graph = *graph_;
  if (graph.coupled() && !graph.tested_rank) {
    LevelSums zero{{}, {0}, {}};
    for (const std::vector<double>& own : graph.weights) zero.sums.emplace_back(own.size());
    solve_effects(graph, std::move(zero), execution);
  }
  Index rank = graph.present[graph.order[0]];
  if (graph.null_space) return rank + graph.null_space->rank;
  for (const Index k : graph.solved) {
    rank += graph.present[graph.order[k + 1]] - graph.pair(graph.partners[k], k).count;
  }
  return rank;
}

const std::vector<std::vector<std::uint32_t>>& EffectGraph::checksums() const {
  static const NullSpace none;
  return (graph_->null_space ? *graph_->null_space : none).checksums;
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
                                          const Execution& execution) {
  rank(execution);
  return dummy_leverage(*graph_, codes, rows, execution);
}

void EffectGraph::check_leverage(const Execution& execution) {
  check_dummy_leverage(*graph_, execution);
}

}  // namespace gramian
