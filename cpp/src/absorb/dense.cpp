// What needs a dense factor of the reduced matrix S: its exact rank, and the dummies' leverage.
#include <cmath>
#include <limits>
#include <memory>
#include <stdexcept>
#include <string>

#include "absorb/graph.hpp"
#include "linalg/cholesky.hpp"
#include "linalg/gram.hpp"

namespace gramian::detail {
namespace {

/// In S scaled to a unit diagonal, a smaller pivot is the rounding of a zero.
constexpr double least_pivot = 1e-10;
/// Beyond this, the inverse of S would leave the leverage too few digits.
constexpr double most_condition = 1e8;

/// S, without the nodes whose rows are empty, scaled to a unit diagonal and factored.
struct DenseFactor {
  DenseFactor(const Groups& groups, const Execution& execution) : places(groups.node_count(), -1) {
    const SparseRows s =
        reduced_matrix(groups, std::numeric_limits<Index>::max(), HUGE_VAL, execution)
            .value_or(SparseRows{});  // Without limits, there always is one.
    for (Index a = 0; a < groups.node_count(); ++a) {
      for (Index e = s.starts[a]; e < s.starts[a + 1]; ++e) {
        if (s.columns[e] != a || !(s.values[e] > 0)) continue;
        places[a] = size++;
        scales.push_back(1 / std::sqrt(s.values[e]));
      }
    }
    std::vector<double> lower = zeros(row_start(size));
    for (Index a = 0; a < groups.node_count(); ++a) {
      for (Index e = s.starts[a]; e < s.starts[a + 1]; ++e) {
        const Index i = places[a];
        const Index j = places[s.columns[e]];
        if (j >= 0 && j <= i) lower[packed(i, j)] = s.values[e] * scales[i] * scales[j];
      }
    }
    const auto entry = [&](Index i, Index j) { return lower[packed(i, j)]; };
    if (size > 0) factor = std::make_unique<const Cholesky>(size, entry, least_pivot, execution);
  }

  [[nodiscard]] Index rank() const {
    Index kept = 0;
    for (Index j = 0; j < size; ++j) kept += factor->skipped(j) ? 0 : 1;
    return kept;
  }

  Index size = 0;
  std::vector<Index> places;
  std::vector<double> scales;
  std::unique_ptr<const Cholesky> factor;  ///< Null if no node is left.
};

/// A generalised inverse of S, by rows. It has a last row and column of zeros.
std::vector<double> inverse_of(const DenseFactor& dense, const Execution& execution) {
  const Index size = dense.size;
  std::vector<double> inverse = zeros((size + 1) * (size + 1));
  const int threads = threads_for(execution, size, std::pow(static_cast<double>(size), 3));
  parallel_for(size, threads, execution, [&](Index i, int) {
    double* row = &inverse[i * (size + 1)];
    row[i] = dense.scales[i];
    dense.factor->solve(row);
    for (Index j = 0; j < size; ++j) row[j] *= dense.scales[j];
  });
  return inverse;
}

}  // namespace

Index reduced_rank(const Groups& groups) {
  Groups unweighted = groups;  // Weights change no rank, but could hide it.
  unweighted.row_weights.clear();
  for (Index g = 0; g < groups.count(); ++g) {
    const auto rows = static_cast<double>(groups.starts[g + 1] - groups.starts[g]);
    unweighted.inverses[g] = rows > 0 ? 1 / rows : 0;
  }
  return DenseFactor(unweighted, {1}).rank();
}

// With e a row's dummies of the other effects and m their mean in its group, its leverage over its
// weight is 1 / (the group's weight) + (e - m)' pinv(S) (e - m).
std::vector<double> dummy_leverage(const Graph& graph, const EffectCodes& codes, Index rows,
                                   const Execution& execution) {
  const Groups& groups = graph.groups;
  const Index levels = std::accumulate(graph.present.begin(), graph.present.end(), Index{0}) -
                       graph.present[graph.order[0]];
  if (levels > EffectGraph::leverage_levels) {
    throw std::invalid_argument(
        "leverage needs the effects, all but the largest, to have at most " +
        std::to_string(EffectGraph::leverage_levels) + " levels together, and they have " +
        std::to_string(levels));
  }
  if (codes.size() != graph.order.size()) throw std::invalid_argument("the effects differ");
  const DenseFactor dense(groups, execution);
  if (dense.size > 0 && (dense.factor->inverse_norm() > most_condition ||
                         (!groups.row_weights.empty() && dense.rank() != reduced_rank(groups)))) {
    throw std::invalid_argument(
        "the effects' levels are too weakly linked to give each row's leverage, which HC2, HC3 and "
        "diagnostics need; use HC1 or clustered errors");
  }
  const std::vector<double> inverse = inverse_of(dense, execution);
  const Index stride = dense.size + 1;
  const auto place = [&](Node node) {
    return dense.places[node] < 0 ? dense.size : dense.places[node];
  };

  std::vector<double> sorted(groups.rows());
  std::vector<double> means(stride);
  std::vector<double> applied(stride);  // pinv(S) m, in the places that the group has.
  std::vector<Index> own;
  for (Index g = 0; g < groups.count(); ++g) {
    for (Index i = groups.starts[g]; i < groups.starts[g + 1]; ++i) {
      for (Index k = 0; k < groups.others; ++k) {
        const Index a = place(groups.node(i, k));
        if (means[a] == 0) own.push_back(a);
        means[a] += groups.weight(i) * groups.inverses[g];
      }
    }
    double shared = groups.inverses[g];
    for (const Index a : own) {
      applied[a] = 0;
      for (const Index b : own) applied[a] += inverse[a * stride + b] * means[b];
      shared += means[a] * applied[a];
    }
    for (Index i = groups.starts[g]; i < groups.starts[g + 1]; ++i) {
      sorted[i] = shared;
      for (Index k = 0; k < groups.others; ++k) {
        const Index a = place(groups.node(i, k));
        sorted[i] -= 2 * applied[a];
        for (Index j = 0; j < groups.others; ++j) {
          sorted[i] += inverse[a * stride + place(groups.node(i, j))];
        }
      }
    }
    for (const Index a : std::exchange(own, {})) means[a] = 0;
    if (g % 1024 == 0 && execution.poll) execution.poll();
  }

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
