// The reduced system of graph.hpp, for up to N columns of the sums at once. It has four stages,
// each of which costs more to prepare and less to solve:
//
//   1. S is applied by a sweep over the rows, and the nodes' weights precondition it;
//   2. S is formed, if it is much smaller than the rows;
//   3. a sampled Cholesky factor of its diagonal blocks preconditions it;
//   4. with several blocks, a factor of all of S does, or else those of each pair of effects help.
#pragma once

#include <Eigen/Core>

#include "absorb/graph.hpp"
#include "absorb/parts.hpp"
#include "buffer.hpp"
#include "kernels/kernels.hpp"
#include "parallel.hpp"

namespace gramian::detail {

/// Lanes past the last column have a right-hand side of zeros.
template <int N>
class ReducedSystem {
 public:
  using Lanes = Eigen::Array<double, N, 1>;
  using Table = Eigen::Array<double, N, Eigen::Dynamic>;

  ReducedSystem(const Graph& graph, LevelSums& sums, Index first, Index count,
                const Execution& execution)
      : graph_(graph),
        groups_(graph.groups),
        sums_(sums),
        execution_(execution),
        width_(static_cast<Index>(sums.squares.size())),
        first_(first),
        count_(count),
        given_(Table::Zero(N, groups_.node_count())) {
    for (Index part = parts_for(groups_.rows(), groups_.node_count()); part > 0; --part)
      parts_.emplace_back(2 * given_.size());
    for_nodes([&](double* sum, Index a) { std::copy_n(sum, count, &given_(0, a)); });
    weigh_nodes();
  }

  /// Writes the residual of b, and returns what the groups explain of each column's squares. The
  /// `last` call replaces the sums by the effects.
  Lanes residual(const Table& b, Table& r, bool last = false) {
    const Lanes explained = sweep(last ? Kind::last : Kind::residual, b, r);
    r = given_ - r;
    if (last) for_nodes([&](double* sum, Index a) { std::copy_n(&b(0, a), count_, sum); });
    return explained;
  }

  void multiply(const Table& p, Table& out) {
    if (!graph_.matrix) return void(sweep(Kind::product, p, out));
    const SparseRows& s = *graph_.matrix;
    out.resize(N, p.cols());
    const int threads = threads_for(execution_, p.cols(), static_cast<double>(s.entries()) * N);
    const auto boundary = [&](Index part) {
      return part == threads ? p.cols()
                             : std::lower_bound(s.starts.begin(), s.starts.end(),
                                                s.entries() * part / threads) -
                                   s.starts.begin();
    };
    parallel_for(threads, threads, execution_, [&](Index part, int) {
      kernels().sparse_product(s.view(), boundary(part), boundary(part + 1), N, p.data(),
                               out.data());
    });
  }

  void precondition(const Table& r, Table& z) {
    if (graph_.factors.empty()) {
      z.resize(N, r.cols());
      for (Index a = 0; a < z.cols(); ++a) z.col(a) = r.col(a) * inverse_weights_[a];
      return;
    }
    for (const SparseFactor& factor : graph_.factors) {
      const bool first = &factor == graph_.factors.data();
      Table& own = (first ? z : scratch_) = r;
      kernels().substitute(factor.shares.view(), factor.order.data(), factor.inverse_pivots.data(),
                           r.cols(), N, own.data());
      if (!first) z += own;
    }
  }

  /// Rounding leaves a little of r in the null space of S, which no step can remove. It should add
  /// up to 0 in each set of nodes that the groups link.
  void balance(Table& r) {
    Table& totals = scratch_;
    totals.setZero(N, set_count_);
    for (Index a = 0; a < r.cols();) {
      const Node set = sets_[a];
      Lanes run = Lanes::Zero();
      for (; a < r.cols() && sets_[a] == set; ++a) run += r.col(a);
      totals.col(set) += run;
    }
    for (Index a = 0; a < r.cols(); ++a) r.col(a) -= shares_[a] * totals.col(sets_[a]);
  }

  /// A bound on r' pinv(S) r, where S has one block.
  Lanes energy(const Forest& forest, const Table& r) {
    Table& flows = scratch_ = r;
    Lanes energy = Lanes::Zero();
    for (const Edge& branch : forest.branches) {
      energy += branch.weight * flows.col(branch.a) * flows.col(branch.a);
      flows.col(branch.b) += flows.col(branch.a);
    }
    return energy;
  }

 private:
  enum class Kind : std::uint8_t { product, residual, last };

  /// Calls action(its columns of the sums, node) for each node.
  template <class Action>
  void for_nodes(Action action) {
    for (Index k = 0; k < groups_.others; ++k) {
      double* own = sums_.sums[graph_.order[k + 1]].data() + first_;
      for (Index a = groups_.first_nodes[k]; a < groups_.first_nodes[k + 1]; ++a, own += width_) {
        action(own, a);
      }
    }
  }

  /// out = E'W (E b + G a), where a = inv(G'WG) G'W (z - E b) are the groups' best effects. For a
  /// product z is 0, and out is S b; the last sweep stores a. Returns a'G'Wz.
  Lanes sweep(Kind kind, const Table& b, Table& out) {
    const Sweep job{N,
                    groups_.others,
                    groups_.starts.data(),
                    groups_.nodes.get(),
                    groups_.rows(),
                    groups_.node_count(),
                    groups_.row_weights.empty() ? nullptr : groups_.row_weights.data(),
                    groups_.inverses.data(),
                    kind == Kind::product ? nullptr : sums_.sums[graph_.order[0]].data() + first_,
                    count_,
                    width_,
                    kind == Kind::last};
    std::vector<Lanes> explained(parts_.size());
    const auto count = static_cast<Index>(parts_.size());
    const auto boundary = [&](Index part) {
      const auto found = std::lower_bound(groups_.starts.begin(), groups_.starts.end() - 1,
                                          groups_.rows() * part / count);
      return found - groups_.starts.begin();
    };
    const auto both = [&](Index part) {
      return Eigen::Array<double, 2 * N, Eigen::Dynamic>::Map(parts_[part].data(), 2 * N, b.cols());
    };
    const double cycles = static_cast<double>(groups_.rows() * groups_.others) * (2 + N);
    parallel_for(count, threads_for(execution_, count, cycles), execution_, [&](Index part, int) {
      both(part).template topRows<N>() = b;
      both(part).template bottomRows<N>().setZero();
      explained[part].setZero();
      kernels().sweep(job, boundary(part), boundary(part + 1), parts_[part].data(),
                      explained[part].data());
    });
    out = both(0).template bottomRows<N>();
    for (Index part = 1; part < count; ++part) {
      out += both(part).template bottomRows<N>();
      explained[0] += explained[part];
    }
    return explained[0];
  }

  /// A node that is not solved for is a set by itself.
  void weigh_nodes() {
    const std::vector<double>& weights = groups_.node_weights;
    sets_.assign(weights.size(), -1);
    for (const Index k : graph_.solved) {
      const Components& linked = graph_.pair(-1, k);
      Node* own = &sets_[groups_.first_nodes[k]];
      for (const Node c : linked.second) *own++ = c < 0 ? c : set_count_ + c;
      set_count_ += static_cast<Node>(linked.count);
    }
    for (Node& set : sets_) set = set < 0 ? set_count_++ : set;
    std::vector<double> totals(set_count_);
    for (std::size_t a = 0; a < weights.size(); ++a) totals[sets_[a]] += weights[a];
    for (std::size_t a = 0; a < weights.size(); ++a) {
      shares_.push_back(weights[a] > 0 ? weights[a] / totals[sets_[a]] : 1);
      inverse_weights_.push_back(weights[a] > 0 ? 1 / weights[a] : 0);
    }
    // A block of L nodes has its trace in L - 1 eigenvalues. This brings those of all blocks
    // together.
    for (const Index k : graph_.solved) {
      const auto levels = static_cast<double>(graph_.present[graph_.order[k + 1]]);
      for (Index a = groups_.first_nodes[k]; a < groups_.first_nodes[k + 1]; ++a)
        inverse_weights_[a] *= 1 - 1 / levels;
    }
  }

  const Graph& graph_;
  const Groups& groups_;
  LevelSums& sums_;
  const Execution& execution_;
  Index width_;
  Index first_;
  Index count_;
  Table given_;  ///< E'Wz.
  Table scratch_;
  std::vector<Buffer> parts_;
  std::vector<Node> sets_;
  Node set_count_ = 0;
  std::vector<double> shares_;  ///< Each node's, of its set's weight.
  std::vector<double> inverse_weights_;
};

}  // namespace gramian::detail
