// Preconditioned conjugate gradients, for several columns at once. With r the residual, the error
// in the fitted effects has the squared length r' pinv(S) r. Where S has one block, a forest bounds
// that. Otherwise, with P the preconditioner, it is at most r' inv(P) r / l, for the least
// eigenvalue l > 0 of inv(P) S.
//
// One more lane, the *trial*, bounds l. It solves S e = 0 from a random e, so its error is known.
// The steps multiply e's part along each eigenvector by p(l), for a polynomial with p(0) = 1 and
// positive roots. No part starts below `vanished` but by about that chance. So once e is half that
// short, all p(l) < 1/2, and l > 1 / (2 |p'(0)|). If e stays long, S has a null vector that is not
// yet known, or a link so weak that the steps have not met it; exact elimination tells which.
#include <cmath>
#include <stdexcept>
#include <utility>

#include "absorb/reduced_system.hpp"
#include "gramian/keys.hpp"

namespace gramian::detail {
namespace {

constexpr double roundoff = 0x1p-53;
/// The error to aim for, as a share of the one that passes beside the demeaned column's length.
constexpr double margin = 0.04;
/// A residual within this share of the column's length that stops falling is only rounding.
constexpr double stalled_share = 1e-11;
/// A larger one is given up after this many more steps, and its bound then shows the failure.
constexpr double hopeless_steps = 1000;
/// Stages 1 and 2 end once their rate would take more steps than this, which is about what the
/// next stage costs. Stage 3 ends after as many as stage 2 may take.
constexpr double patience_with_rows = 24;
constexpr double patience_with_weights = 120;
/// Stage 4 has none after it, and refuses the effects after these.
constexpr Index most_steps = 1500;
/// Only rounding can take r' inv(P) r so far beyond a column's squares.
constexpr double diverged_share = 1e4;
constexpr double vanished = 2e-6;
/// The trial's error is looked at once its r' inv(P) r has fallen to this share.
constexpr double promising_share = 1e-10;
/// How often a trial goes on from what is left of it. After that, l is beneath the rounding.
constexpr int most_restarts = 4;

/// Solves for `count` columns of the sums, in place. The trial takes the lane after them.
template <int N>
class Solver {
 public:
  using Lanes = typename ReducedSystem<N>::Lanes;

  Solver(Graph& graph, LevelSums& sums, Index first, Index count, const Execution& execution)
      : graph_(graph),
        execution_(execution),
        system_(graph, sums, first, count, execution),
        trial_(count),
        trying_(graph.coupled()),
        b_(Table::Zero(N, graph.groups.node_count())) {
    std::copy_n(&sums.squares[first], count, squares_.data());
  }

  /// Returns the bounds on the squared errors.
  Lanes solve() {
    if (trying_) draw_trial();
    explained_ = system_.residual(b_, r_);
    for (int restarts = 0;;) {
      if (!iterate()) {
        prepare_more(graph_, execution_);
        if (graph_.stage == Stage::matrix || !graph_.coupled()) continue;
        draw_trial();
      } else if (!trying_ || explain_trial()) {
        break;
      } else if (++restarts <= most_restarts) {
        plateau_ += static_cast<double>(steps_);
        b_.row(trial_) = Row::Map(trial_error().data(), b_.cols());
      } else if (graph_.stage != Stage::coupling) {
        // Rounding may have spoilt the null space's basis, which a whole factor does without.
        while (graph_.stage != Stage::coupling) prepare_more(graph_, execution_);
        draw_trial();
        restarts = 0;
      } else {
        slope_ = 1 / roundoff;
        break;
      }
      system_.residual(b_, r_);
      squares_[trial_] = 0;
    }
    graph_.tested_rank = true;
    // The bound that counts is that of the true residual, from which the iteration's drifts.
    system_.residual(b_, r_, true);
    Table z;
    return measure(z).second * factor();
  }

 private:
  using Table = typename ReducedSystem<N>::Table;
  using Row = Eigen::Array<double, 1, Eigen::Dynamic>;
  using Mask = Eigen::Array<bool, N, 1>;

  void draw_trial() {
    const Groups& groups = graph_.groups;
    for (const Index k : graph_.solved) {
      for (Index a = groups.first_nodes[k]; a < groups.first_nodes[k + 1]; ++a) {
        const double lot = 0x1p-52 * static_cast<double>(hash_word(2, a + 1) >> 11U) - 1;
        b_(trial_, a) =
            (graph_.moving.empty() ? groups.node_weights[a] > 0 : graph_.moving[a]) ? lot : 0;
      }
    }
    trying_ = true;
    slope_ = 0;
  }

  [[nodiscard]] std::vector<double> trial_error() const {
    std::vector<double> error(b_.cols());
    Row::Map(error.data(), b_.cols()) = b_.row(trial_);
    if (graph_.moving.empty()) remove_null_part(graph_, error);
    return error;
  }

  [[nodiscard]] bool trial_vanished() const {
    return Row::Map(trial_error().data(), b_.cols()).matrix().norm() <= vanished / 2;
  }

  /// Whether what is left of the trial is a null vector. Where elimination is too much work, it is
  /// taken for one.
  bool explain_trial() {
    if (!std::exchange(graph_.tried_elimination, true))
      graph_.null_space = eliminate(graph_, execution_);
    return !graph_.null_space || trial_vanished();
  }

  /// Writes z = inv(P) r. Returns r'z, and what bounds the squared error once times `factor`.
  std::pair<Lanes, Lanes> measure(Table& z) {
    system_.balance(r_);
    system_.precondition(r_, z);
    const Lanes rho = dots(r_, z);
    return {rho, graph_.forest ? system_.energy(*graph_.forest, r_) : rho};
  }
  [[nodiscard]] double factor() const {
    return graph_.coupled() ? std::min(2 * slope_, 1 / roundoff) : 1;
  }

  static Lanes dots(const Table& a, const Table& b) {
    Lanes sum = Lanes::Zero();
    for (Index k = 0; k < a.cols(); ++k) sum += a.col(k) * b.col(k);
    return sum;
  }

  /// Whether it has finished. If not, the next stage should go on from b and r.
  bool iterate() {
    const bool sweeping = graph_.stage == Stage::rows;
    const double patience = sweeping ? patience_with_rows : patience_with_weights;
    const Index interval = sweeping ? 1 : 4;  // The steps over which a rate is judged.
    constexpr double floor = stalled_share * stalled_share;
    Table p = Table::Zero(N, b_.cols());
    Table z;
    Table best = b_;  // Past the rounding, steps along a null vector of S could do harm.
    Mask done = Mask::Constant(false);
    Lanes previous = Lanes::Zero();
    Lanes least = Lanes::Constant(HUGE_VAL);
    Lanes improved = Lanes::Zero();  // The step at which `least` last fell by half,
    Lanes halved = least;            // and its value then.
    double earlier = HUGE_VAL;
    double slope_of_step = 0;
    for (steps_ = 0;; ++steps_) {
      const auto now = static_cast<double>(steps_);
      const auto [rho, error] = measure(z);
      const Mask better = error < least;
      least = least.min(error);
      improved = (least < halved / 2).select(now, improved);
      halved = (improved == now).select(least, halved);
      const bool every = (better || rho == 0).all();
      if (every) best = b_;
      for (Index j = 0; j < N && !every; ++j) {
        if (better[j]) best.row(j) = b_.row(j);
      }
      if (trying_ && squares_[trial_] == 0) squares_[trial_] = rho[trial_], explained_[trial_] = 0;
      if (trying_ && !done[trial_] && rho[trial_] <= promising_share * squares_[trial_]) {
        trying_ = !trial_vanished();
        done[trial_] = rho[trial_] <= floor * squares_[trial_];
      }
      if (graph_.coupled() && !trying_) done[trial_] = true;
      // What is left of the squares is a difference, and so unknown below their rounding.
      const Lanes left = (squares_ - explained_).max(1e-6 * squares_);
      const Mask stalled = now > 4 * improved + hopeless_steps ||
                           (now > 1.25 * improved + plateau_ && rho.min(least) <= floor * squares_);
      done = done || stalled || !(rho > 0);
      if (graph_.stage == Stage::coupling) done = done || rho > diverged_share * squares_;
      if (!trying_ || done[trial_]) done = done || least * factor() <= target_ * left;
      if (done.all()) return b_.swap(best), true;

      if (graph_.stage == Stage::coupling && steps_ == most_steps) refuse_effects();
      if (graph_.stage == Stage::blocks && graph_.coupled() && now >= patience) return false;
      if (steps_ % interval == 0 && graph_.factors.empty()) {
        const double worst = done.select(0, rho / left).maxCoeff();
        const double gain =
            std::log(std::exchange(earlier, worst) / worst) / static_cast<double>(interval);
        const double needed = std::log(worst / target_);
        if (needed > 0 && gain * patience < needed) return false;
      }

      const Lanes beta = (previous > 0 && !done).select(rho / previous, 0);
      previous = rho;
      for (Index a = 0; a < p.cols(); ++a) p.col(a) = z.col(a) + beta * p.col(a);
      system_.multiply(p, z);
      const Lanes curvature = dots(p, z);
      done = done || !(curvature > 0);
      const Lanes alpha = done.select(0, rho / curvature);
      for (Index a = 0; a < p.cols(); ++a) {
        b_.col(a) += alpha * p.col(a);
        r_.col(a) -= alpha * z.col(a);
      }
      explained_ += alpha * rho;
      if (!trying_) continue;
      explained_[trial_] = 0;
      slope_of_step = 1 + beta[trial_] * slope_of_step;
      slope_ += alpha[trial_] * slope_of_step;
    }
  }

  Graph& graph_;
  const Execution& execution_;
  ReducedSystem<N> system_;
  Index trial_;
  bool trying_;       ///< Whether there is a trial that has yet to vanish.
  double slope_ = 0;  ///< |p'(0)|.
  Index steps_ = 0;
  /// The steps without gain that a small residual may take. A weak link that is yet to be met adds
  /// about those of a whole solve.
  double plateau_ = 8;
  Table b_;
  Table r_;
  double target_ = std::pow(margin * accepted_share(graph_.groups.rows()), 2);
  Lanes squares_ = Lanes::Zero();  ///< The trial has its first r' inv(P) r here.
  Lanes explained_;
};

}  // namespace

void refuse_effects() {
  throw std::invalid_argument(
      "the effects cannot be solved for accurately. Some may very nearly span each other, as age, "
      "year and birth can; leave one of those out. Or their levels are linked only by rows of "
      "almost no weight; leave those rows out");
}

Effects solve_effects(Graph& graph, LevelSums sums, const Execution& execution) {
  const Groups& groups = graph.groups;
  const auto width = static_cast<Index>(sums.squares.size());
  std::vector<double> errors(width);
  const Index trials = graph.coupled() ? 1 : 0;
  if (!graph.coupled() && !graph.forest) graph.forest = spanning_forest(graph);
  for (Index first = 0; first < width && groups.others > 0;) {
    const auto solve = [&](auto lanes) {
      const Index count = std::min<Index>(lanes - trials, width - first);
      const auto squares = Solver<lanes()>(graph, sums, first, count, execution).solve();
      for (Index j = 0; j < count; ++j) errors[first++] = std::sqrt(squares[j]);
    };
    const Index left = width - first + trials;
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
