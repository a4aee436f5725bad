// Each kind of covariance is a small type: `sum` reads a batch's scores, and `add_to` turns the
// sums of all batches into the meat. See equations.hpp for the sandwich.
#include "gramian/robust.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <variant>

#include "inference/basis.hpp"
#include "inference/keyed_sums.hpp"
#include "inference/row_scores.hpp"
#include "inference/scores.hpp"

namespace gramian {
namespace detail {
namespace {

/// One target's meat, about the fit's shift.
struct Meat {
  void add(const State& gram, double factor) {
    if (size_of(gram) < fit.size()) throw std::invalid_argument("the sums are another fit's");
    std::vector<double> shift = gram.shift;
    std::copy_n(fit.sums.shift.begin(), fit.size(), shift.begin());
    kernels().add_scaled(sums.to(), {factor, 0}, gram_from(shifted(gram, shift)), sums.size());
  }

  /// Adds the scores of `count` clusters, and returns their small-sample factor.
  double add(const Scores& scores, Index count, double sign) {
    const auto g = static_cast<double>(count);
    const double df = fit.df_of(target).residual() + fit.df.nested;
    const double factor = count > 1 ? sign * g / (g - 1) * (fit.df.n - 1) / df : 0;
    add(outer_products(scores, fit.sums, target, execution), factor);
    return factor;
  }

  /// Writes B M B'.
  void sandwich(std::vector<double>& high, std::vector<double>& low) const {
    DDVector product = detail::sandwich(fit.bread, sums, execution);
    high = std::move(product.high);
    low = std::move(product.low);
  }

  const Equations& fit;
  const Execution& execution;
  Index target;
  DDVector sums = DDVector(row_start(fit.size()));
};

struct Reading {
  const Equations& fit;
  const Batch& batch;
  const Columns& x;
  const Clusters& clusters;
  const double* absorbed_leverage;
  const Execution& execution;
};

/// `add_to` returns the number of clusters in each way.
using Counts = std::vector<std::int64_t>;

struct Independent {
  static constexpr int ways = 0;
  int leverage_power;
  bool corrected;  ///< By n / (n - k).

  [[nodiscard]] RobustState sum(const Reading& in) const {
    return sum_row_scores(in.fit, in.batch, in.x, leverage_power, in.absorbed_leverage,
                          in.execution);
  }
  Counts add_to(std::vector<Meat>& meats, const RobustState& state) const {
    for (Meat& meat : meats) {
      const DegreesOfFreedom df = meat.fit.df_of(meat.target);
      meat.add(state.products.at(meat.target).state(), corrected ? df.n / df.residual() : 1);
    }
    return {};
  }
};

struct OneWay {
  static constexpr int ways = 1;

  static RobustState sum(const Reading& in) {
    return sum_cluster_scores(in.fit, in.batch, in.x, in.clusters, in.execution);
  }
  static Counts add_to(std::vector<Meat>& meats, const Scores& clusters) {
    for (Meat& meat : meats) meat.add(clusters, rows_of(clusters.cells), 1);
    return {rows_of(clusters.cells)};
  }
  static Counts add_to(std::vector<Meat>& meats, const RobustState& state) {
    return add_to(meats, state.scores);
  }
};

/// M = M(first) + M(second) - M(pairs). Pairs of a single row are summed as independent rows are.
struct TwoWay {
  static constexpr int ways = 2;

  static RobustState sum(const Reading& in) { return OneWay::sum(in); }
  static Counts add_to(std::vector<Meat>& meats, const RobustState& state) {
    Counts counts{OneWay::add_to(meats, clusters_of(state.scores, 0))[0],
                  OneWay::add_to(meats, clusters_of(state.scores, 1))[0]};
    const Scores shared = state.alone > 0 ? clusters_of(state.scores, 2) : Scores{};
    const Scores& pairs = state.alone > 0 ? shared : state.scores;
    for (Meat& meat : meats) {
      const double factor = meat.add(pairs, rows_of(pairs.cells) + state.alone, -1);
      if (state.alone > 0) meat.add(state.products.at(meat.target).state(), factor);
    }
    return counts;
  }
};

/// In the order of `Robust`.
constexpr std::array<std::variant<Independent, OneWay, TwoWay>, 6> kinds{Independent{0, false},
                                                                         Independent{0, true},
                                                                         Independent{1, false},
                                                                         Independent{2, false},
                                                                         OneWay{},
                                                                         TwoWay{}};

template <class Job>
auto with_kind(Robust kind, const Job& job) {
  return std::visit(job, kinds.at(static_cast<std::size_t>(kind)));
}

}  // namespace

DDVector sandwich(const Bread& bread, const DDVector& meat, const Execution& execution) {
  std::vector<DDVector> rows;
  for (Index k = 0; k < bread.inverse_squares.size(); ++k) {
    const LinearCombination& q = bread.columns[k];
    kernels().add_scaled(rows.emplace_back(q.size()).to(), bread.inverse_squares[k], q.from(),
                         q.size());
  }
  return congruence(
      rows, [&](const DDVector& row) { return multiply(meat.from(), row); }, execution);
}

}  // namespace detail

using namespace detail;

std::vector<std::uint8_t> alone_in_cell(const std::int64_t* first, const std::int64_t* second,
                                        Index rows) {
  KeyedSums cells;
  std::vector<Index> opened_by;
  std::vector<std::uint8_t> alone(rows);
  for (Index i = 0; i < rows; ++i) {
    fetch_ahead(cells, i, rows, [&](Index k) { return std::pair(first[k], second[k]); });
    const auto cell = static_cast<std::size_t>(row_of(cells, first[i], second[i], 0));
    if (cell == opened_by.size()) opened_by.push_back(i);
    alone[opened_by[cell]] = opened_by[cell] == i ? 1 : 0;
  }
  return alone;
}

RobustSums::RobustSums(RobustState state) : state_(std::move(state)) {
  for (KeyedSums* table : {&state_.scores.cells, &state_.scores.entries}) {
    *table = {std::move(table->keys), std::move(table->sums)};
  }
  if (static_cast<std::size_t>(state_.kind) >= kinds.size() || !consistent(state_.scores)) {
    throw std::invalid_argument("the state is not that of robust sums");
  }
}

RobustSums& RobustSums::add(Estimator estimator, const Columns& x, const Columns& y,
                            const AddOptions& options, const Clusters& clusters,
                            const double* absorbed_leverage) {
  const Equations& fit = estimator.equations;
  const Batch batch(x, &y, options.weights, options.missing);
  require_columns(fit, batch);
  if (batch.rows == 0) return *this;
  RobustState part = with_kind(state_.kind, [&](const auto& kind) {
    if ((clusters.first != nullptr) != (kind.ways > 0) ||
        (clusters.second != nullptr) != (kind.ways > 1) ||
        (clusters.alone != nullptr && kind.ways < 2)) {
      throw std::invalid_argument("there must be one column of labels for each way of clustering");
    }
    return kind.sum({fit, batch, x, clusters, absorbed_leverage, options.execution});
  });
  part.kind = state_.kind;
  state_.tally.rows == 0 ? void(state_ = std::move(part)) : merge_robust(state_, part);
  return *this;
}

RobustSums& RobustSums::merge(const RobustSums& other, const Relabelling& labels) {
  &other == this ? merge_robust(state_, RobustState(state_), labels)
                 : merge_robust(state_, other.state_, labels);
  return *this;
}

std::vector<Covariance> RobustSums::finish(Estimator estimator, const Execution& execution) const {
  const Equations& fit = estimator.equations;
  verify_tally(fit, state_.tally);
  std::vector<Meat> meats;
  meats.reserve(fit.targets());
  for (Index t = 0; t < fit.targets(); ++t) meats.push_back({fit, execution, t});
  Covariance shared;
  shared.clusters =
      with_kind(state_.kind, [&](const auto& kind) { return kind.add_to(meats, state_); });
  for (const Accumulator& rows : state_.pinned) {
    Meat unit_leverage{fit, execution, 0};
    unit_leverage.add(rows.state(), 1);
    unit_leverage.sandwich(shared.pinned_high, shared.pinned_low);
  }
  std::vector<Covariance> covariances(meats.size(), shared);
  for (Index t = 0; t < fit.targets(); ++t) {
    if (fit.df_of(t).residual() > 0) meats[t].sandwich(covariances[t].high, covariances[t].low);
  }
  return covariances;
}

}  // namespace gramian
