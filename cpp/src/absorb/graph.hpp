// The rows, sorted by the effect that has most levels. Its levels are called *groups*. With G its
// dummies and E those of the other effects, eliminating it leaves the *reduced* system
//
//   S b = E'W M z,   S = E'W M E,   M = I - G inv(G'WG) G'W,
//
// where M takes each group's mean off. The other effects' levels are numbered through, as *nodes*.
// The diagonal block of S for one effect is a graph's Laplacian: a group whose rows i and j lie in
// different nodes joins them by an edge of weight w_i w_j / (the group's weight).
#pragma once

#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absorb/laplacian.hpp"
#include "gramian/absorb.hpp"
#include "linalg/gram.hpp"

namespace gramian::detail {

struct Groups {
  [[nodiscard]] Index count() const { return static_cast<Index>(starts.size()) - 1; }
  [[nodiscard]] Index rows() const { return starts.back(); }
  [[nodiscard]] Index node_count() const { return first_nodes.back(); }
  [[nodiscard]] double weight(Index row) const {
    return row_weights.empty() ? 1 : row_weights[row];
  }
  [[nodiscard]] Node node(Index row, Index other) const { return nodes[row * others + other]; }
  /// Whether a group has several nodes of another effect. If not, it adds nothing to their rows.
  [[nodiscard]] bool moves(Index g, Index other) const {
    Index i = starts[g];
    while (i < starts[g + 1] && node(i, other) == node(starts[g], other)) ++i;
    return i < starts[g + 1];
  }

  /// Calls edge(a, b, weight) for those edges of another effect's Laplacian that start at each
  /// group's heaviest row, until it returns false. They connect all that the whole graph does.
  template <class Visit>
  void for_star_edges(Index other, Visit edge) const {
    for (Index g = 0; g < count(); ++g) {
      Index hub = starts[g];
      for (Index i = hub; i < starts[g + 1] && !row_weights.empty(); ++i) {
        if (row_weights[i] > row_weights[hub]) hub = i;
      }
      for (Index i = starts[g]; i < starts[g + 1]; ++i) {
        if (node(i, other) == node(hub, other)) continue;
        if (!edge(node(hub, other), node(i, other), weight(hub) * inverses[g] * weight(i))) return;
      }
    }
  }

  Index others = 0;
  std::vector<Index> starts;        ///< Each group's first row.
  std::vector<double> inverses;     ///< 1 / its weight, or 0.
  std::unique_ptr<Node[]> nodes;    ///< Rows by other effects. NOLINT(*-avoid-c-arrays)
  std::vector<double> row_weights;  ///< Empty if all are 1.
  std::vector<Index> first_nodes;   ///< Of each other effect.
  std::vector<double> node_weights;
};

/// For each group, how many have the same rows in any order; 0 for all but the first of them.
std::vector<Node> copies_of(const Groups& groups, const Execution& execution);

/// S itself, or nothing if it has more than `most_entries` or takes more than `most_work`
/// additions.
std::optional<SparseRows> reduced_matrix(const Groups& groups, Index most_entries, double most_work,
                                         const Execution& execution);

/// The null space of S, from exact elimination.
struct NullSpace {
  Index rank = 0;  ///< Of S.
  /// A null vector is this matrix times its own values in the *free* nodes. Those have just a 1 on
  /// the diagonal, and so have nodes that are not solved for.
  SparseRows basis;
  std::vector<std::vector<std::uint32_t>> checksums;  ///< As in EffectGraph.
};

/// As listed in reduced_system.hpp.
enum class Stage : std::uint8_t { rows, matrix, blocks, coupling };

struct Graph {
  /// Of the other effect k and an earlier one j, where -1 stands for the groups.
  [[nodiscard]] const Components& pair(Index j, Index k) const {
    return components[row_start(k) + j + 1];
  }
  /// Whether S has more than one diagonal block to solve for, so that no forest bounds the error.
  [[nodiscard]] bool coupled() const { return solved.size() > 1; }

  std::vector<Index> order;  ///< The effects, from most levels to fewest.
  std::vector<std::vector<double>> weights;
  std::vector<Index> present;  ///< Each effect's levels that have rows.
  Index singletons = 0;
  Groups groups;
  /// Of order[j] and order[k], for j < k, at k (k - 1) / 2 + j. For j = 0, `first` is left empty.
  std::vector<Components> components;
  /// For each other effect, the earlier one with which it has most components.
  std::vector<Index> partners;
  /// The other effects that no earlier one spans. The rest stay at 0.
  std::vector<Index> solved;

  // Made when the iteration turns out to need them.
  std::optional<Forest> forest;
  Stage stage = Stage::rows;
  std::optional<SparseRows> matrix;
  std::vector<SparseFactor> factors;
  /// Empty, or the nodes that the factors move. S has no known null vector within them.
  std::vector<bool> moving;
  bool tested_rank = false;
  bool tried_elimination = false;
  /// Without it, the null space is taken to be what each effect shares with its partner.
  std::optional<NullSpace> null_space;
};

/// The bound on the effects' errors that passes, as a share of what the fit leaves of each column.
/// They move the coefficients by its square. Robust errors move by a mean of the rows' errors,
/// which falls as the root of their number.
inline double accepted_share(Index rows) {
  return 3e-11 * std::clamp(std::sqrt(static_cast<double>(rows) / 1000), 1.0, 30.0);
}

// In components.cpp.
void find_components(Graph& graph, const Execution& execution);
/// Of the one effect that is solved for.
Forest spanning_forest(const Graph& graph);
/// The edges of another effect's Laplacian.
std::vector<Edge> edges_of(const Graph& graph, Index other);

// In null_space.cpp.
/// Nothing if that takes too much work.
std::optional<NullSpace> eliminate(const Graph& graph, const Execution& execution);
/// Subtracts a known null vector of S, so that nothing is left of one.
void remove_null_part(const Graph& graph, std::vector<double>& values);
/// As many nodes as the rank of S, without the others of which it is positive definite.
std::vector<bool> independent_nodes(const Graph& graph);

// In preconditioner.cpp.
/// Moves on to the next stage.
void prepare_more(Graph& graph, const Execution& execution);

// In solver.cpp.
[[noreturn]] void refuse_effects();
Effects solve_effects(Graph& graph, LevelSums sums, const Execution& execution);

// In leverage.cpp.
void check_dummy_leverage(const Graph& graph, const Execution& execution);
std::vector<double> dummy_leverage(const Graph& graph, const EffectCodes& codes, Index rows,
                                   const Execution& execution);

}  // namespace gramian::detail
