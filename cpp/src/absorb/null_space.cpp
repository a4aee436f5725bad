// The null space of S: the values of the nodes whose sum is the same in all rows of each group.
// Each pair of rows in a group is thus an equation in whole numbers. They are eliminated modulo a
// prime, which tells a zero exactly, and in doubles beside that, which give the solver a basis.
#include <array>
#include <utility>

#include "absorb/graph.hpp"
#include "gramian/keys.hpp"

namespace gramian::detail {
namespace {

constexpr std::uint64_t prime = EffectGraph::checksum_modulus;
/// The terms that elimination may add up, about ten seconds' worth, and hold.
constexpr Index most_work = 2'000'000'000;
constexpr Index most_terms = 40'000'000;
/// Nodes that the first sweep may leave free. More take fewer sweeps, and make longer sums.
constexpr Index first_allowance = 32;

std::uint64_t inverse_of(std::uint64_t a) {
  if (a == 1 || a == prime - 1) return a;
  std::uint64_t power = 1;
  for (std::uint64_t exponent = prime - 2; exponent > 0; exponent /= 2, a = a * a % prime) {
    if (exponent % 2 == 1) power = power * a % prime;
  }
  return power;
}

struct Term {
  Node node;
  std::uint32_t residue;
  double value;
};
using Sum = std::vector<Term>;

/// A node is free, or *bound* to a sum of others. Each free node has a random number, and a bound
/// one the sum's, so that an equation which says nothing new shows without being expanded.
class Elimination {
 public:
  explicit Elimination(Index nodes)
      : states_(nodes, State::unseen),
        sums_(nodes),
        numbers_(nodes),
        checked_(nodes),
        places_(nodes, -1) {
    for (Index a = 0; a < nodes; ++a) numbers_[a] = (hash_word(1, a + 1) >> 16U) % prime;
  }

  [[nodiscard]] bool unseen(Node a) const { return states_[a] == State::unseen; }
  [[nodiscard]] bool bound(Node a) const { return states_[a] == State::bound; }
  [[nodiscard]] Index rank() const { return rank_; }
  [[nodiscard]] bool exhausted() const { return work_ > most_work || terms_ > most_terms; }

  /// Of a bound node, in free ones.
  const Sum& sum(Node a) { return refresh(a), sums_[a]; }
  std::uint64_t number(Node a) { return refresh(a), numbers_[a]; }

  /// The sum is to be 0. A node that no equation has had yet is bound first, since no sum holds it.
  void require(const Sum& equation) {
    std::uint64_t total = 0;
    Node pivot = -1;
    for (const Term& term : equation) {
      total += term.residue == 1 ? number(term.node) : prime - number(term.node);
      if (!unseen(term.node)) continue;
      states_[term.node] = State::free;
      if (pivot < 0) pivot = term.node;
    }
    if (pivot < 0 && total % prime == 0) return;
    Sum sum = expanded(equation);
    const auto weight = [&](const Term& t) {
      return std::pair(t.node == pivot, std::abs(t.value));
    };
    const auto chosen = std::max_element(sum.begin(), sum.end(), [&](const Term& a, const Term& b) {
      return weight(a) < weight(b);
    });
    const Term own = *chosen;
    sum.erase(chosen);
    const std::uint64_t factor = prime - inverse_of(own.residue);
    for (Term& term : sum) term.residue = term.residue * factor % prime, term.value /= -own.value;
    ++rank_;
    changes_ += pivot < 0 ? 1 : 0;
    states_[own.node] = State::bound;
    store(own.node, std::move(sum));
  }

 private:
  enum class State : std::uint8_t { unseen, free, bound };

  [[nodiscard]] bool stale(Node a) const { return bound(a) && checked_[a] != changes_; }

  void store(Node a, Sum sum) {
    terms_ += static_cast<Index>(sum.size()) - static_cast<Index>(sums_[a].size());
    std::uint64_t total = 0;
    for (const Term& term : sum) total += std::uint64_t{term.residue} * numbers_[term.node] % prime;
    numbers_[a] = total % prime;
    checked_[a] = changes_;
    sums_[a] = std::move(sum);
  }

  /// Replaces the nodes in its sum that have been bound since.
  void refresh(Node a) {
    if (stale(a)) waiting_.push_back(a);
    while (!waiting_.empty()) {
      const Node top = waiting_.back();
      bool changed = false;
      for (const Term& term : sums_[top]) {
        changed = changed || bound(term.node);
        if (stale(term.node)) waiting_.push_back(term.node);
      }
      work_ += static_cast<Index>(sums_[top].size());
      if (waiting_.back() != top) continue;
      waiting_.pop_back();
      changed ? store(top, expanded(sums_[top])) : void(checked_[top] = changes_);
    }
  }

  /// No node of it may be stale.
  Sum expanded(const Sum& sum) {
    total_.clear();
    const auto add = [&](Node node, std::uint64_t residue, double value) {
      if (places_[node] < 0) {
        places_[node] = static_cast<Node>(total_.size());
        total_.push_back({node, 0, 0});
      }
      Term& term = total_[places_[node]];
      term.residue = (term.residue + residue) % prime;
      term.value += value;
    };
    for (const Term& term : sum) {
      if (!bound(term.node)) add(term.node, term.residue, term.value);
      for (const Term& inner : sums_[term.node]) {
        add(inner.node, std::uint64_t{term.residue} * inner.residue, term.value * inner.value);
      }
      work_ += 1 + static_cast<Index>(sums_[term.node].size());
    }
    for (const Term& term : total_) places_[term.node] = -1;
    const auto zero = [](const Term& term) { return term.residue == 0; };
    return {total_.begin(), std::remove_if(total_.begin(), total_.end(), zero)};
  }

  std::vector<State> states_;
  std::vector<Sum> sums_;
  std::vector<std::uint32_t> numbers_;
  std::vector<Index> checked_;  ///< What `changes_` was when each sum was last up to date.
  std::vector<Node> places_;
  std::vector<Node> waiting_;
  Sum total_;
  Index rank_ = 0;
  Index changes_ = 0;  ///< How often a node that other sums may hold was bound.
  Index work_ = 0;
  Index terms_ = 0;
};

/// Takes a group's equations, and tells whether it took all. Sums stay short while few nodes are
/// free, so an equation with several unseen nodes waits unless the allowance covers them.
bool take_group(const Graph& graph, Index g, Elimination& nodes, Index& allowance, Sum& equation) {
  const Groups& groups = graph.groups;
  Index hub = 0;
  Index fewest = groups.others + 1;
  for (Index i = groups.starts[g]; i < groups.starts[g + 1] && fewest > 0; ++i) {
    Index unseen = 0;
    for (const Index k : graph.solved) unseen += nodes.unseen(groups.node(i, k)) ? 1 : 0;
    if (unseen < fewest) fewest = unseen, hub = i;
  }
  bool all = true;
  for (Index i = groups.starts[g]; i < groups.starts[g + 1] && !nodes.exhausted(); ++i) {
    equation.clear();
    Index freed = -1;
    for (const Index k : graph.solved) {
      const Node own = groups.node(i, k);
      const Node other = groups.node(hub, k);
      if (own == other) continue;
      equation.push_back({own, 1, 1});
      equation.push_back({other, prime - 1, -1});
      freed += (nodes.unseen(own) ? 1 : 0) + (nodes.unseen(other) ? 1 : 0);
    }
    if (freed > 0 && equation.size() > 2) {
      all = all && allowance > 0;
      if (allowance <= 0) continue;
      allowance -= freed;
    }
    nodes.require(equation);
  }
  return all;
}

std::vector<std::vector<std::uint32_t>> checksums_of(const Graph& graph, Elimination& nodes) {
  const Groups& groups = graph.groups;
  std::vector<std::vector<std::uint32_t>> found;
  found.reserve(graph.weights.size());
  for (const std::vector<double>& own : graph.weights) found.emplace_back(own.size());
  for (const Index k : graph.solved) {
    auto a = static_cast<Node>(groups.first_nodes[k]);
    for (std::uint32_t& own : found[graph.order[k + 1]]) own = nodes.number(a++);
    for (Index g = 0; g < groups.count(); ++g) {
      if (groups.inverses[g] == 0) continue;
      std::uint32_t& own = found[graph.order[0]][g];
      own = (own + prime - nodes.number(groups.node(groups.starts[g], k))) % prime;
    }
  }
  return found;
}

}  // namespace

std::optional<NullSpace> eliminate(const Graph& graph, const Execution& execution) {
  const Groups& groups = graph.groups;
  Elimination nodes(groups.node_count());
  const std::vector<Node> copies = copies_of(groups, execution);
  std::vector<Index> waiting;
  for (Index g = 0; g < groups.count(); ++g) {
    if (copies[g] > 0) waiting.push_back(g);
  }
  Sum equation;
  for (Index granted = first_allowance; !waiting.empty(); granted *= 2) {
    Index allowance = granted;
    for (const Index g : std::exchange(waiting, {})) {
      if (!take_group(graph, g, nodes, allowance, equation)) waiting.push_back(g);
      if (nodes.exhausted()) return std::nullopt;
      if (g % 1024 == 0 && execution.poll) execution.poll();
    }
  }
  NullSpace found{nodes.rank(), {}, {}};
  SparseRows& basis = found.basis;
  for (Node a = 0; a < groups.node_count(); ++a) {
    if (!nodes.bound(a)) basis.columns.push_back(a), basis.values.push_back(1);
    for (const Term& term : nodes.sum(a)) {
      basis.columns.push_back(term.node), basis.values.push_back(term.value);
    }
    basis.starts.push_back(static_cast<Index>(basis.columns.size()));
  }
  found.checksums = checksums_of(graph, nodes);
  return found;
}

void remove_null_part(const Graph& graph, std::vector<double>& values) {
  const Groups& groups = graph.groups;
  // Within a component, a constant moves freely from an effect to its partner.
  for (auto k = graph.solved.rbegin(); k != graph.solved.rend(); ++k) {
    const Index j = graph.partners[*k];
    const Components& pair = graph.pair(j, *k);
    double* own = &values[groups.first_nodes[*k]];
    std::vector<std::array<double, 2>> sums(pair.count);
    for (std::size_t a = 0; a < pair.second.size(); ++a) {
      if (pair.second[a] >= 0) sums[pair.second[a]][0] += own[a], ++sums[pair.second[a]][1];
    }
    const auto mean = [&](Node c) { return c < 0 ? 0 : sums[c][0] / sums[c][1]; };
    for (const Node c : pair.second) *own++ -= mean(c);
    for (std::size_t a = 0; a < pair.first.size(); ++a) {
      values[groups.first_nodes[j] + a] += mean(pair.first[a]);
    }
  }
  if (!graph.null_space) return;
  const SparseRows& basis = graph.null_space->basis;
  const std::vector<double> given = values;
  for (Index a = 0; a < groups.node_count(); ++a) {
    for (Index e = basis.starts[a]; e < basis.starts[a + 1]; ++e) {
      values[a] -= basis.values[e] * given[basis.columns[e]];
    }
  }
}

std::vector<bool> independent_nodes(const Graph& graph) {
  const Groups& groups = graph.groups;
  std::vector<bool> kept(groups.node_count());
  if (graph.null_space) {
    const SparseRows& basis = graph.null_space->basis;
    for (Index a = 0; a < groups.node_count(); ++a) {
      kept[a] = basis.starts[a + 1] == basis.starts[a] || basis.columns[basis.starts[a]] != a;
    }
    return kept;
  }
  // Each component loses its heaviest node, which leaves the inverse smallest.
  for (const Index k : graph.solved) {
    const Components& pair = graph.pair(graph.partners[k], k);
    std::vector<Index> heaviest(pair.count, -1);
    for (Index a = groups.first_nodes[k]; a < groups.first_nodes[k + 1]; ++a) {
      const Node c = pair.second[a - groups.first_nodes[k]];
      kept[a] = c >= 0;
      if (c >= 0 &&
          (heaviest[c] < 0 || groups.node_weights[a] > groups.node_weights[heaviest[c]])) {
        heaviest[c] = a;
      }
    }
    for (const Index a : heaviest) kept[a] = false;
  }
  return kept;
}

}  // namespace gramian::detail
