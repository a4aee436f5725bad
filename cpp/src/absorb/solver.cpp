// Preconditioned conjugate gradients on the reduced system of graph.hpp, for several columns at
// once. With r the residual, the error in the fitted effects has the squared length r' pinv(S) r,
// which the forest bounds. Work is added only while convergence is slow:
//
//   1. S is applied by a sweep over the rows, and the nodes' weights precondition it;
//   2. S is formed, if it is much smaller than the rows;
//   3. a sampled Cholesky factor of its diagonal blocks preconditions it.
#include <Eigen/Core>
#include <cmath>
#include <stdexcept>

#include "absorb/graph.hpp"
#include "absorb/parts.hpp"
#include "linalg/gram.hpp"
#include "parallel.hpp"

namespace gramian::detail {
namespace {

template <int N>
using Lanes = Eigen::Array<double, N, 1>;

constexpr double roundoff = 0x1p-53;
/// The error to aim for, as a share of the one that passes beside the demeaned column's length.
constexpr double margin = 0.01;
/// A residual within this share of the column's length that stops falling is only rounding.
constexpr double stalled_share = 1e-11;
constexpr Index most_steps = 50000;
/// Stages 1 and 2 end once their rate would take more steps than this, which is about what the
/// next stage costs.
constexpr double patience_with_rows = 24;
constexpr double patience_with_weights = 120;
/// The additions a row that forming S may take.
constexpr double most_matrix_work = 400;

/// Rounding has left a little of r in the null space of S, which no step can remove. Per tree of
/// the forest, r should add up to 0.
template <int N, class Table>
void balance(const Graph& graph, const std::vector<double>& shares, Table& r, Table& totals) {
  const std::vector<Node>& trees = graph.forest.trees;
  totals.setZero(N, graph.forest.tree_count);
  for (Index a = 0; a < r.cols(); ++a) totals.col(trees[a]) += r.col(a);
  for (Index a = 0; a < r.cols(); ++a) r.col(a) -= shares[a] * totals.col(trees[a]);
}

std::vector<Edge> edges_of(const Graph& graph, Index k) {
  std::vector<Edge> edges;
  if (graph.redundant[k]) return edges;
  if (!graph.matrix) {
    graph.groups.for_star_edges(k, [&](Node a, Node b, double weight) {
      const bool again = !edges.empty() && edges.back().a == a && edges.back().b == b;
      again ? void(edges.back().weight += weight) : edges.push_back({a, b, weight});
      return true;
    });
    return edges;
  }
  const SparseRows& s = *graph.matrix;
  const Index first = graph.groups.first_nodes[k];
  for (auto a = static_cast<Node>(first); a < graph.groups.first_nodes[k + 1]; ++a) {
    for (Index e = s.starts[a]; e < s.starts[a + 1]; ++e) {
      if (s.columns[e] >= first && s.columns[e] < a)
        edges.push_back({a, s.columns[e], -s.values[e]});
    }
  }
  return edges;
}

/// Moves on from stage 1 or 2.
void prepare_more(Graph& graph, const Execution& execution) {
  const Groups& groups = graph.groups;
  std::vector<Edge> chosen;
  if (!std::exchange(graph.tried_matrix, true)) {
    const double work = most_matrix_work * static_cast<double>(groups.rows());
    graph.matrix = reduced_matrix(groups, groups.rows() * groups.others, work, execution);
    if (!graph.matrix) return;
    // Its edges are the sums of all parallel ones, so a forest of them gives a tighter bound.
    for (Index k = 0; k < groups.others; ++k) {
      const auto for_edges = [edges = edges_of(graph, k)](auto visit) {
        for (const Edge& edge : edges) visit(edge.a, edge.b, edge.weight);
      };
      span_graph(groups.node_count(), groups.node_count(), HUGE_VAL, for_edges, chosen);
    }
    graph.forest = Forest(groups.node_count(), chosen);
    return;
  }
  for (Index k = 0; k < groups.others; ++k) {
    const std::vector<Edge> edges = edges_of(graph, k);
    chosen.insert(chosen.end(), edges.begin(), edges.end());
  }
  graph.factor.emplace(groups.node_count(), chosen, execution);
}

/// Solves for up to N columns of the sums, in place.
template <int N>
class Solver {
 public:
  Solver(Graph& graph, LevelSums& sums, Index first, Index count, const Execution& execution)
      : graph_(graph),
        groups_(graph.groups),
        sums_(sums),
        execution_(execution),
        width_(static_cast<Index>(sums.squares.size())),
        first_(first),
        count_(count),
        given_(Table::Zero(N, groups_.node_count())),
        parts_(parts_for(groups_.rows(), groups_.node_count())) {
    squares_ = load(&sums.squares[first]);
    for_nodes([&](double* sum, Index a) { given_.col(a) = load(sum); });
  }

  /// Returns the bounds on the squared errors.
  Lanes<N> solve() {
    Table b = Table::Zero(N, groups_.node_count());
    Table r;
    explained_ = sweep(Kind::residual, b, r);
    r = given_ - r;
    while (!iterate(b, r)) prepare_more(graph_, execution_);
    // The bound that counts is that of the true residual, from which the iteration's drifts.
    sweep(Kind::last, b, r);
    r = given_ - r;
    balance<N>(graph_, shares_, r, scratch_);
    for_nodes([&](double* sum, Index a) { std::copy_n(&b(0, a), count_, sum); });
    return bound(r) * coupling_;
  }

 private:
  using Table = Eigen::Array<double, N, Eigen::Dynamic>;
  using Mask = Eigen::Array<bool, N, 1>;
  enum class Kind : std::uint8_t { product, residual, last };

  /// Lanes past the last column repeat it.
  [[nodiscard]] Lanes<N> load(const double* values) const {
    return Lanes<N>::NullaryExpr([&](Index j) { return values[std::min(j, count_ - 1)]; });
  }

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
  Lanes<N> sweep(Kind kind, const Table& b, Table& out) {
    const Sweep job{N,
                    groups_.others,
                    groups_.starts.data(),
                    groups_.nodes.data(),
                    groups_.rows(),
                    groups_.row_weights.empty() ? nullptr : groups_.row_weights.data(),
                    groups_.inverses.data(),
                    b.data(),
                    kind == Kind::product ? nullptr : sums_.sums[graph_.order[0]].data() + first_,
                    count_,
                    width_,
                    kind == Kind::last};
    std::vector<Lanes<N>> explained(parts_.size());
    const auto count = static_cast<Index>(parts_.size());
    const auto boundary = [&](Index part) {
      const auto found = std::lower_bound(groups_.starts.begin(), groups_.starts.end() - 1,
                                          groups_.rows() * part / count);
      return found - groups_.starts.begin();
    };
    const double cycles = static_cast<double>(groups_.rows() * groups_.others) * (2 + N);
    parallel_for(count, threads_for(execution_, count, cycles), execution_, [&](Index part, int) {
      parts_[part].setZero(N, b.cols());
      Lanes<N> own = Lanes<N>::Zero();
      effect_kernels().sweep(job, boundary(part), boundary(part + 1), parts_[part].data(),
                             own.data());
      explained[part] = own;
    });
    for (Index part = 1; part < count; ++part) {
      parts_[0] += parts_[part];
      explained[0] += explained[part];
    }
    out.swap(parts_[0]);
    return explained[0];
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
      effect_kernels().multiply(s.view(), boundary(part), boundary(part + 1), N, p.data(),
                                out.data());
    });
  }

  void precondition(const Table& r, Table& z) const {
    z = r;
    if (!graph_.factor) {
      for (Index a = 0; a < z.cols(); ++a) z.col(a) *= inverse_weights_[a];
      return;
    }
    const auto& [order, inverse_pivots, shares] = *graph_.factor;
    effect_kernels().substitute(shares.view(), order.data(), inverse_pivots.data(), z.cols(), N,
                                z.data());
  }

  Lanes<N> bound(const Table& r) {
    Table& flows = scratch_ = r;
    Lanes<N> energy = Lanes<N>::Zero();
    for (const Edge& branch : graph_.forest.branches) {
      energy += branch.weight * flows.col(branch.a) * flows.col(branch.a);
      flows.col(branch.b) += flows.col(branch.a);
    }
    return energy;
  }

  void weigh_nodes() {
    const std::vector<Node>& trees = graph_.forest.trees;
    const std::vector<double>& weights = groups_.node_weights;
    std::vector<double> totals(graph_.forest.tree_count);
    for (std::size_t a = 0; a < weights.size(); ++a) totals[trees[a]] += weights[a];
    shares_.assign(weights.size(), 1);
    inverse_weights_.assign(weights.size(), 0);
    for (std::size_t a = 0; a < weights.size(); ++a) {
      if (weights[a] == 0) continue;
      shares_[a] = weights[a] / totals[trees[a]];
      inverse_weights_[a] = 1 / weights[a];
    }
  }

  static Lanes<N> dots(const Table& a, const Table& b) {
    Lanes<N> sum = Lanes<N>::Zero();
    for (Index k = 0; k < a.cols(); ++k) sum += a.col(k) * b.col(k);
    return sum;
  }

  /// Whether it has finished. If not, the next stage should go on from b and r.
  bool iterate(Table& b, Table& r) {
    weigh_nodes();
    const double patience = graph_.tried_matrix ? patience_with_weights : patience_with_rows;
    const Index interval = graph_.tried_matrix ? 4 : 1;  // The steps over which a rate is judged.
    Table p = Table::Zero(N, b.cols());
    Table z;
    Table best = b;  // Past the rounding, steps along a null vector of S could do harm.
    Lanes<N> rho = Lanes<N>::Zero();
    Lanes<N> least = Lanes<N>::Constant(HUGE_VAL);
    Lanes<N> improved = Lanes<N>::Zero();  // The step at which `least` was found.
    double earlier = HUGE_VAL;
    for (Index step = 0; step < most_steps; ++step) {
      const auto now = static_cast<double>(step);
      balance<N>(graph_, shares_, r, scratch_);
      const Lanes<N> error = bound(r);
      precondition(r, z);
      const Lanes<N> previous = std::exchange(rho, dots(r, z));
      const Mask better = error < least;
      least = least.min(error);
      improved = better.select(now, improved);
      if (better.all()) best = b;
      for (Index j = 0; j < N && !better.all(); ++j) {
        if (better[j]) best.row(j) = b.row(j);
      }
      // What is left of the squares is a difference, and so unknown below their rounding.
      const Lanes<N> left = (squares_ - explained_).max(1e-6 * squares_);
      const Mask stalled = (now > 1.25 * improved + 8) &&
                           (rho.min(least) <= stalled_share * stalled_share * squares_);
      done_ = done_ || stalled || least * coupling_ <= target_ * left;
      if (done_.all()) return b.swap(best), true;

      if (step % interval == 0 && !graph_.factor) {
        const double worst = done_.select(0, rho / left).maxCoeff();
        const double gain =
            std::log(std::exchange(earlier, worst) / worst) / static_cast<double>(interval);
        const double needed = std::log(worst / target_);
        if (needed > 0 && gain * patience < needed) return false;
      }

      const Lanes<N> beta = (previous > 0 && !done_).select(rho / previous, 0);
      for (Index a = 0; a < p.cols(); ++a) p.col(a) = z.col(a) + beta * p.col(a);
      multiply(p, z);
      const Lanes<N> curvature = dots(p, z);
      done_ = done_ || !(curvature > 0);
      const Lanes<N> alpha = done_.select(0, rho / curvature);
      for (Index a = 0; a < p.cols(); ++a) {
        b.col(a) += alpha * p.col(a);
        r.col(a) -= alpha * z.col(a);
      }
      // A step removes alpha rho of the squared error. If that is more than the forest allowed for,
      // the effects nearly span each other.
      explained_ += alpha * rho;
      const Mask measured = !done_ && rho > stalled_share * stalled_share * squares_;
      coupling_ = measured.select(coupling_.max(alpha * rho / error), coupling_);
    }
    throw std::invalid_argument("the absorbed effects did not converge");
  }

  Graph& graph_;
  const Groups& groups_;
  LevelSums& sums_;
  const Execution& execution_;
  Index width_;
  Index first_;
  Index count_;
  Table given_;  ///< E'Wz.
  Table scratch_;
  std::vector<Table> parts_;
  std::vector<double> shares_;  ///< Each node's, of its tree's weight.
  std::vector<double> inverse_weights_;
  double target_ = std::pow(margin * accepted_share(groups_.rows()), 2);
  Lanes<N> squares_;
  Lanes<N> explained_;
  Lanes<N> coupling_ = Lanes<N>::Ones();
  Mask done_ = Mask::Constant(false);
};

}  // namespace

Effects solve_effects(Graph& graph, LevelSums sums, const Execution& execution) {
  const Groups& groups = graph.groups;
  const auto width = static_cast<Index>(sums.squares.size());
  std::vector<double> errors(width);
  for (Index first = 0; first < width && groups.others > 0;) {
    const auto solve = [&](auto lanes) {
      const Index count = std::min<Index>(lanes, width - first);
      const auto squares = Solver<lanes()>(graph, sums, first, count, execution).solve();
      for (Index j = 0; j < count; ++j) errors[first++] = std::sqrt(squares[j]);
    };
    const Index left = width - first;
    left <= 2   ? solve(std::integral_constant<int, 2>())
    : left <= 4 ? solve(std::integral_constant<int, 4>())
    : left <= 8 ? solve(std::integral_constant<int, 8>())
                : solve(std::integral_constant<int, 12>());
  }
  if (groups.others == 0) {
    double* means = sums.sums[0].data();
    for (const double inverse : groups.inverses) {
      for (Index j = 0; j < width; ++j) *means++ *= inverse;
    }
  }
  // A sum of m rows is rounded m times, by errors that add up as a random walk does.
  const double rows = static_cast<double>(groups.rows()) /
                      static_cast<double>(std::max<Index>(1, graph.present[graph.order[0]]));
  for (Index j = 0; j < width; ++j) {
    errors[j] += roundoff * (4 + std::sqrt(rows)) * std::sqrt(sums.squares[j]);
  }
  return {std::move(sums.sums), std::move(errors)};
}

}  // namespace gramian::detail
