// The stages of reduced_system.hpp. Each factor approximates the inverse of a part of S, and the
// preconditioner is their sum.
#include <Eigen/SparseCholesky>
#include <utility>

#include "absorb/graph.hpp"
#include "absorb/selected_inverse.hpp"

namespace gramian::detail {
namespace {

constexpr double most_additions_a_row = 400;
/// The most that S may hold for a whole factor, which may have so many dense columns.
constexpr Index most_entries_a_node = 128;
constexpr Index most_dense_columns = 1500;
/// The share of its weight that is added to each node's diagonal entry.
constexpr double shift = 1e-14;
/// An effect with fewer levels adds too few small eigenvalues to slow the iteration.
constexpr Index few_levels = 32;

std::optional<SparseRows> formed(const Groups& groups, Index most_entries,
                                 const Execution& execution) {
  const double work = most_additions_a_row * static_cast<double>(groups.rows());
  return reduced_matrix(groups, most_entries, work, execution);
}

SparseFactor block_factor(const Graph& graph, const Execution& execution) {
  std::vector<Edge> all;
  for (const Index k : graph.solved) {
    const std::vector<Edge> edges = edges_of(graph, k);
    all.insert(all.end(), edges.begin(), edges.end());
  }
  return sampled_cholesky(graph.groups.node_count(), all, execution);
}

/// Of E'WE for two other effects, j < k. With the sign of one changed, that is the Laplacian of the
/// graph in which each row joins its two nodes. It is small where the two nearly cancel.
SparseFactor pair_factor(const Groups& groups, Index j, Index k, const Execution& execution) {
  std::vector<Edge> rows(groups.rows());
  for (Index i = 0; i < groups.rows(); ++i)
    rows[i] = {groups.node(i, j), groups.node(i, k), groups.weight(i)};
  SparseFactor factor = sampled_cholesky(groups.node_count(), rows, execution);
  SparseRows& shares = factor.shares;
  const auto later = [&](Node a) { return a >= groups.first_nodes[k]; };
  for (Index step = 0; step < groups.node_count(); ++step) {
    for (Index e = shares.starts[step]; e < shares.starts[step + 1]; ++e) {
      if (later(factor.order[step]) != later(shares.columns[e])) shares.values[e] *= -1;
    }
  }
  return factor;
}

/// Of S in the `kept` nodes; the others never move. The shift keeps its pivots positive.
std::optional<SparseFactor> whole_factor(const Groups& groups, const SparseRows& s,
                                         const std::vector<bool>& kept) {
  const Index size = groups.node_count();
  using Sparse = Eigen::SparseMatrix<double, Eigen::ColMajor, Index>;
  std::vector<Eigen::Triplet<double, Index>> entries;
  for (Index a = 0; a < size; ++a) {
    entries.emplace_back(a, a, kept[a] ? shift * groups.node_weights[a] : 1);
    for (Index e = s.starts[a]; e < s.starts[a + 1] && kept[a]; ++e) {
      if (s.columns[e] <= a && kept[s.columns[e]])
        entries.emplace_back(a, s.columns[e], s.values[e]);
    }
  }
  Sparse lower(size, size);
  lower.setFromTriplets(entries.begin(), entries.end());
  const Eigen::SimplicialLDLT<Sparse> ldlt(lower);
  const Eigen::VectorXd pivots = ldlt.vectorD();
  if (ldlt.info() != Eigen::Success || !(pivots.array() > 0).all()) return std::nullopt;

  SparseFactor factor;
  const auto node = [&](Index step) {
    return static_cast<Node>(ldlt.permutationPinv().indices()[step]);
  };
  for (Index step = 0; step < size; ++step) {
    factor.order.push_back(node(step));
    factor.inverse_pivots.push_back(kept[node(step)] ? 1 / pivots[step] : 0);
    for (Sparse::InnerIterator entry(ldlt.matrixL().nestedExpression(), step); entry; ++entry) {
      factor.shares.columns.push_back(node(entry.row()));
      factor.shares.values.push_back(-entry.value());
    }
    factor.shares.starts.push_back(static_cast<Index>(factor.shares.columns.size()));
  }
  return factor;
}

void couple_effects(Graph& graph, const Execution& execution) {
  const Groups& groups = graph.groups;
  const std::optional<SparseRows> s =
      graph.matrix ? graph.matrix
                   : formed(groups, most_entries_a_node * groups.node_count(), execution);
  if (s && SelectedInverse(*s, independent_nodes(graph)).dense_size() <= most_dense_columns) {
    if (!std::exchange(graph.tried_elimination, true))
      graph.null_space = eliminate(graph, execution);
    std::vector<bool> kept = independent_nodes(graph);
    if (auto whole = whole_factor(groups, *s, kept)) {
      graph.factors = {std::move(*whole)};
      graph.moving = std::move(kept);
      return;
    }
  }
  for (const Index k : graph.solved) {
    for (const Index j : graph.solved) {
      if (j < k && graph.present[graph.order[k + 1]] >= few_levels)
        graph.factors.push_back(pair_factor(groups, j, k, execution));
    }
  }
}

}  // namespace

void prepare_more(Graph& graph, const Execution& execution) {
  const Groups& groups = graph.groups;
  if (graph.stage == Stage::rows) {
    graph.matrix = formed(groups, groups.rows() * groups.others, execution);
    // Its edges are the sums of all parallel ones, so a forest of them gives a tighter bound.
    if (graph.matrix && graph.forest) graph.forest = spanning_forest(graph);
    graph.stage = Stage::matrix;
  } else if (graph.stage == Stage::matrix) {
    graph.factors = {block_factor(graph, execution)};
    graph.stage = Stage::blocks;
  } else {
    couple_effects(graph, execution);
    graph.stage = Stage::coupling;
  }
}

}  // namespace gramian::detail
