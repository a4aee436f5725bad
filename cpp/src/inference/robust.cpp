#include "gramian/robust.hpp"

#include <algorithm>
#include <stdexcept>

#include "inference/keyed_sums.hpp"
#include "inference/robust_pass.hpp"
#include "inference/scores.hpp"

namespace gramian {
namespace detail {
namespace {

/// The middle of a sandwich, about the fit's shift.
class Middle {
 public:
  explicit Middle(const Basis& basis) : basis_(basis), sums_(row_start(basis.size())) {}

  void add(const State& gram, double factor) {
    if (size_of(gram) < basis_.size()) throw std::invalid_argument("the sums are another fit's");
    std::vector<double> shift = gram.shift;
    std::copy_n(basis_.sums.shift.begin(), basis_.size(), shift.begin());
    kernels().add_scaled(sums_.to(), {factor, 0}, gram_from(shifted(gram, shift)), sums_.size());
  }

  /// The whole sandwich, for the coefficients on the basis.
  void enclose(std::vector<double>& high, std::vector<double>& low,
               const Execution& execution) const {
    std::vector<Form> bread;
    for (const Form& column : basis_.columns) {
      const Index k = column.size() - 1;
      kernels().add_scaled(bread.emplace_back(k + 1).to(), basis_.inverse_squares[k], column.from(),
                           k + 1);
    }
    const auto middle = [&](const Form& form) { return multiply(sums_.from(), form); };
    DDVector sandwich = congruence(bread, middle, execution);
    high = std::move(sandwich.high);
    low = std::move(sandwich.low);
  }

 private:
  const Basis& basis_;
  DDVector sums_;
};

double cluster_factor(const Basis& basis, std::int64_t clusters) {
  const auto count = static_cast<double>(clusters);
  return clusters > 1 ? count / (count - 1) * (basis.n - 1) / basis.df_resid() : 0;
}

}  // namespace
}  // namespace detail

using namespace detail;

std::vector<std::uint8_t> alone_in_cell(const std::int64_t* first, const std::int64_t* second,
                                        Index rows) {
  KeyedSums cells;
  std::vector<Index> opened_by;
  std::vector<std::uint8_t> alone(rows);
  for (Index i = 0; i < rows; ++i) {
    const auto cell = static_cast<std::size_t>(row_of(cells, first[i], second[i], 0));
    if (cell == opened_by.size()) opened_by.push_back(i);
    alone[opened_by[cell]] = opened_by[cell] == i ? 1 : 0;
  }
  return alone;
}

RobustSums::RobustSums(RobustState state) : state_(std::move(state)) {
  state_.scores.cells.slots.clear();
  state_.scores.entries.slots.clear();
  if (state_.kind > Robust::two_way || !consistent(state_.scores)) {
    throw std::invalid_argument("the state is not that of robust sums");
  }
}

RobustSums& RobustSums::add(const Inference& fit, const Columns& x, const Columns& y,
                            const AddOptions& options, const Clusters& clusters) {
  const Batch batch(x, &y, options.weights, options.missing);
  require_columns(fit.basis(), batch);
  if (batch.rows == 0) return *this;
  const bool two_way = state_.kind == Robust::two_way;
  if ((clusters.first != nullptr) != clustered(state_.kind) ||
      (clusters.second != nullptr) != two_way || (clusters.alone != nullptr && !two_way)) {
    throw std::invalid_argument("there must be one column of labels for each way of clustering");
  }
  RobustState part = sum_robust(state_.kind, fit.basis(), batch, x, clusters, options.execution);
  state_.tally.rows == 0 ? void(state_ = std::move(part)) : merge_robust(state_, part);
  return *this;
}

RobustSums& RobustSums::merge(const RobustSums& other) {
  &other == this ? merge_robust(state_, RobustState(state_)) : merge_robust(state_, other.state_);
  return *this;
}

std::vector<Covariance> RobustSums::finish(const Inference& fit, const Execution& execution) const {
  const Basis& basis = fit.basis();
  verify_tally(basis, state_.tally);
  std::vector<Middle> middles(basis.sums.targets, Middle(basis));
  Covariance shared;
  double row_factor = state_.kind == Robust::hc1 ? basis.n / basis.df_resid() : 1;
  const auto add_scores = [&](const Scores& scores, double factor) {
    for (Index t = 0; t < basis.sums.targets; ++t) {
      middles[t].add(outer_products(scores, basis, t, execution), factor);
    }
  };
  const auto add_way = [&](const Scores& scores) {
    shared.clusters.push_back(rows_of(scores.cells));
    add_scores(scores, cluster_factor(basis, shared.clusters.back()));
  };
  if (state_.kind == Robust::one_way) add_way(state_.scores);
  if (state_.kind == Robust::two_way) {
    add_way(clusters_of(state_.scores, 0));
    add_way(clusters_of(state_.scores, 1));
    const Scores paired = state_.alone > 0 ? clusters_of(state_.scores, 2) : Scores{};
    const Scores& cells = state_.alone > 0 ? paired : state_.scores;
    row_factor = -cluster_factor(basis, rows_of(cells.cells) + state_.alone);
    add_scores(cells, row_factor);
  }
  if (!state_.pinned.empty()) {
    Middle pinned(basis);
    pinned.add(state_.pinned[0].state(), 1);
    pinned.enclose(shared.pinned_high, shared.pinned_low, execution);
  }
  std::vector<Covariance> covariances(middles.size(), shared);
  for (std::size_t t = 0; t < middles.size() && basis.df_resid() > 0; ++t) {
    if (t < state_.products.size()) middles[t].add(state_.products[t].state(), row_factor);
    middles[t].enclose(covariances[t].high, covariances[t].low, execution);
  }
  return covariances;
}

}  // namespace gramian
