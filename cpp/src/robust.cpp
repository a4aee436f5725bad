// The middle of the sandwich is a Gram matrix like any other: of the rows weighted by their squared
// residuals, or of the clusters' scores. So an Accumulator sums it, and keeps its promise for it.
// Residuals are taken over sigma, which keeps these sums at the scale of the fit's own.
#include "gramian/robust.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "keyed_sums.hpp"
#include "pass.hpp"
#include "scores.hpp"

namespace gramian {
namespace detail {
namespace {

/// Weights held between working them out and summing with them. More take memory and fresh pages;
/// fewer start threads more often.
constexpr Index held_weights = 1 << 19;
/// Rows that make the merging of a segment's clusters cheap, if they are not very many.
constexpr Index scored_rows = 1 << 15;

View slice(View view, Index first, Index rows) {
  view.data = static_cast<const char*>(view.data) + first * view.row_stride;
  view.rows = rows;
  if (view.mask.data != nullptr) view.mask.data += first * view.mask.row_stride;
  view.validity.offset += first;
  return view;
}
Indicator slice(Indicator part, Index first, Index rows) {
  part.codes = slice(part.codes, first, rows);
  if (part.values) part.values = slice(*part.values, first, rows);
  return part;
}
Sparse slice(Sparse part, Index first, Index rows) {
  part.offsets = slice(part.offsets, first, rows + 1);
  return part;
}
Columns slice(const Columns& columns, Index first, Index rows) {
  Columns some(rows);
  for (const Part& part : columns.parts()) {
    std::visit([&](const auto& kind) { some.append(slice(kind, first, rows)); }, part);
  }
  return some;
}

bool clustered(Robust kind) { return kind == Robust::one_way || kind == Robust::two_way; }
bool levered(Robust kind) { return kind == Robust::hc2 || kind == Robust::hc3; }

void merge_each(std::vector<Accumulator>& total, const std::vector<Accumulator>& part) {
  for (std::size_t k = 0; k < part.size(); ++k) {
    k < total.size() ? void(total[k].merge(part[k])) : total.push_back(part[k]);
  }
}

void merge_robust(RobustState& total, const RobustState& part) {
  if (total.kind != part.kind) throw std::invalid_argument("cannot merge two kinds of errors");
  if (total.tally.rows > 0 && part.tally.rows > 0 &&
      total.tally.sums.size() != part.tally.sums.size()) {
    throw std::invalid_argument("cannot merge the errors of two fits");
  }
  merge_scores(total.scores, part.scores);
  merge_each(total.products, part.products);
  merge_each(total.pinned, part.pinned);
  add_tally(total.tally, part.tally);
  total.alone += part.alone;
}

RobustState empty_state(Robust kind, const Basis& basis, const Batch& batch) {
  RobustState state;
  state.kind = kind;
  if (clustered(kind)) state.scores = empty_scores(basis, batch);
  return state;
}

/// One batch on its way into a RobustState.
class Summer {
 public:
  Summer(Robust kind, const Basis& basis, const Batch& batch, const Clusters& clusters,
         const Execution& execution)
      : basis_(basis),
        clusters_(clusters),
        execution_(execution),
        targets_(batch.targets),
        empty_(empty_state(kind, basis, batch)),
        pass_(basis, batch, levered(kind), empty_.scores.compensated, execution),
        by_row_(!clustered(kind) || clusters.alone != nullptr),
        run_(by_row_ ? std::min(batch.rows, std::max(scored_rows, held_weights / targets_))
                     : batch.rows),
        weights_(by_row_ ? run_ * (targets_ + 1) : 0) {}

  RobustState sum(const Columns& x) const {
    RobustState total = empty_;
    for (Index first = 0; first < x.rows(); first += run_) {
      const Index rows = std::min(run_, x.rows() - first);
      Read read = read_run(first, rows);
      const auto products = [&](Index k) {
        return products_of(slice(x, first, rows),
                           {view(weights(k), rows), Missing::raise, execution_});
      };
      for (Index t = 0; t < targets_ && by_row_; ++t) read.sums.products.push_back(products(t));
      if (read.pinned) read.sums.pinned.push_back(products(targets_));
      first == 0 ? void(total = std::move(read.sums)) : merge_robust(total, read.sums);
    }
    return total;
  }

 private:
  struct Read {
    RobustState sums;
    bool pinned;
  };

  /// A run's weights for each target, and then those of its rows of leverage 1.
  [[nodiscard]] double* weights(Index k) const { return weights_.data() + k * run_; }

  [[nodiscard]] Read read_run(Index start, Index rows) const {
    const double cycles = pass_.forms().cycles_per_row();
    const Segments segments = clustered(empty_.kind)
                                  ? Segments::of_length(rows, 3 * cycles, scored_rows)
                                  : Segments::for_sums(rows, cycles, 0);
    return sum_segments(
        segments, execution_, [&] { return pass_.forms().block(); },
        [&](Block& block, Index from, Index to) {
          Read read{empty_, false};
          for_blocks(from, to, [&](Index first, Index count) {
            pass_.read(block, start + first, count, read.sums.tally);
            if (clustered(empty_.kind)) {
              score(block, start + first, first, read.sums);
            } else {
              read.pinned = weigh(block, first) || read.pinned;
            }
          });
          return read;
        },
        [](Read& total, const Read& part) {
          merge_robust(total.sums, part.sums);
          total.pinned = total.pinned || part.pinned;
        });
  }

  [[nodiscard]] double inverse_sigma(Index target) const {
    const double sigma = basis_.sigma(target);
    return sigma > 0 ? 1 / sigma : 0;
  }

  /// Writes a block's weights from `at` on, and tells whether any of its rows has leverage 1.
  [[nodiscard]] bool weigh(const Block& block, Index at) const {
    const double* w = SecondPass::weights(block);
    const Index rows = block.rows();
    for (Index t = 0; t < targets_; ++t) {
      const double* residual = pass_.residuals(block, t);
      const double scale = inverse_sigma(t);
      const double* again = basis_.frequency ? block.column(0) : w;
      double* out = weights(t) + at;
      for (Index i = 0; i < rows; ++i) {
        out[i] = (w[i] * residual[i] * scale) * (again[i] * residual[i] * scale);
      }
    }
    bool any_pinned = false;
    for (Index i = 0; i < rows && levered(empty_.kind); ++i) {
      const double rest = w[i] > 0 ? 1 - pass_.leverage(block)[i] : 1;
      const bool pinned = rest < Leverage::least_rest;
      const double factor = pinned ? 0 : 1 / (empty_.kind == Robust::hc2 ? rest : rest * rest);
      for (Index t = 0; t < targets_; ++t) weights(t)[at + i] *= factor;
      weights(targets_)[at + i] = pinned ? w[i] : 0;
      any_pinned = any_pinned || pinned;
    }
    return any_pinned;
  }

  void score(const Block& block, Index first, Index at, RobustState& sums) const {
    const double* w = SecondPass::weights(block);
    for (Index t = 0; t < targets_; ++t) {
      double* factor = pass_.residuals(block, t);
      const double scale = inverse_sigma(t);
      for (Index i = 0; i < block.rows(); ++i) factor[i] *= w[i] * scale;
      for (Index i = 0; i < block.rows() && by_row_; ++i) {
        const bool alone = clusters_.alone[first + i] != 0 && w[i] > 0;
        weights(t)[at + i] = alone ? factor[i] * factor[i] : 0;
        if (alone && t == 0) ++sums.alone;
      }
    }
    add_block(sums.scores, basis_, pass_, block, first, clusters_);
  }

  const Basis& basis_;
  const Clusters& clusters_;
  const Execution& execution_;
  Index targets_;
  RobustState empty_;
  SecondPass pass_;
  bool by_row_;
  Index run_;
  Buffer weights_;
};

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
  RobustState part = Summer(state_.kind, fit.basis(), batch, clusters, options.execution).sum(x);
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
