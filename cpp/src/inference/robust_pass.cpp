#include "inference/robust_pass.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <stdexcept>

#include "inference/scores.hpp"
#include "rows/pass.hpp"
#include "sums/weakness.hpp"

namespace gramian::detail {
namespace {

/// Weights held between working them out and summing with them. More take memory and fresh pages;
/// fewer start threads more often.
constexpr Index held_weights = 1 << 19;
/// Each segment's clusters are merged into the total, so segments are few. The bounds on their rows
/// keep small batches on one thread, and large ones quick to interrupt.
constexpr Index scored_segments = 8;
constexpr Index least_scored_rows = 1 << 15;
constexpr Index most_scored_rows = 1 << 21;
/// Reading the rows twice is a large part of the time only up to this many columns; and below this
/// many rows, an Accumulator's exact products cost next to nothing.
constexpr Index at_once_columns = 80;
constexpr Index at_once_rows = 1 << 14;
/// Rows whose products are summed in double. More would add to the rounding.
constexpr Index rows_per_drain = 32 * block_rows;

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

bool levered(Robust kind) { return kind == Robust::hc2 || kind == Robust::hc3; }

void merge_each(std::vector<Accumulator>& total, const std::vector<Accumulator>& part) {
  for (std::size_t k = 0; k < part.size(); ++k) {
    k < total.size() ? void(total[k].merge(part[k])) : total.push_back(part[k]);
  }
}

/// Whether plain sums keep the accuracy promise for the leading `size` columns.
bool strong(State sums, Index size, const Execution& execution) {
  sums.shift.resize(size);
  const std::optional<Remedy> remedy = find_remedy(sums, 0, Scope::whole, execution);
  return remedy && remedy->residuals.empty();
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
        rows_(batch.rows),
        targets_(batch.targets),
        empty_(empty_state(kind, basis, batch)),
        pass_(basis, batch, levered(kind), empty_.scores.compensated, execution),
        by_row_(!clustered(kind) || clusters.alone != nullptr),
        run_(by_row_ ? std::min(batch.rows, std::max(least_scored_rows, held_weights / targets_))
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

  /// The ordinary case in one reading: each block is weighted and multiplied while it is in the
  /// cache. Nothing if plain products turn out not to be enough.
  [[nodiscard]] std::optional<RobustState> sum_at_once() const {
    const Kernels& kernel = kernels();
    const Index size = basis_.size();
    const Index entries = row_start(size);
    const std::vector<double> no_shift(size + max_lanes);
    const auto sum = [&](Block& block, Index from, Index to) {
      Read read{empty_, false, DDVector(entries)};
      const Buffer own(2 * column_stride + entries * kernel.lanes);
      double* lanes = own.data() + 2 * column_stride;
      std::fill_n(lanes, entries * kernel.lanes, 0.0);
      for_blocks(from, to, [&](Index first, Index rows) {
        pass_.read(block, first, rows, read.sums.tally);
        read.pinned = weigh(block, own.data(), column_stride) || read.pinned;
        std::fill_n(own.data() + rows, max_lanes, 0.0);
        kernel.weigh(own.data(), rows, true, block.column(0), block.ahead());
        block.shift_and_scale(no_shift.data(), size);
        kernel.dot_tiles(block.column(0), rows, 0, size, lanes, block.ahead());
        if ((first + rows) % rows_per_drain == 0 || first + rows == to) {
          kernel.drain_lanes(lanes, entries, read.gram.to());
        }
      });
      return read;
    };
    const auto products = static_cast<double>(entries);
    Read read = sum_segments(
        Segments::for_sums(rows_, pass_.forms().cycles_per_row() + products / 16, size), execution_,
        [&] { return pass_.forms().block(); }, sum, merge_reads);

    State state = zero_state(size + 1);
    state.features = size - 1;
    state.targets = 1;
    state.rows = read.sums.tally.rows;
    std::copy_n(basis_.sums.shift.begin(), size, state.shift.begin());
    kernel.add(gram_to(state), read.gram.from(), entries);
    const bool finite = std::isfinite(std::accumulate(state.high.begin(), state.high.end(), 0.0));
    if (read.pinned || !finite || state.high[0] == 0 || !strong(state, size, execution_)) {
      return std::nullopt;
    }
    read.sums.products.emplace_back(std::move(state));
    return std::move(read.sums);
  }

 private:
  struct Read {
    RobustState sums;
    bool pinned;
    DDVector gram = {};
  };

  static void merge_reads(Read& total, const Read& part) {
    merge_robust(total.sums, part.sums);
    total.pinned = total.pinned || part.pinned;
    kernels().add(total.gram.to(), part.gram.from(), part.gram.size());
  }

  /// A run's weights for each target, and then those of its rows of leverage 1.
  [[nodiscard]] double* weights(Index k) const { return weights_.data() + k * run_; }

  [[nodiscard]] Read read_run(Index start, Index rows) const {
    const double cycles = pass_.forms().cycles_per_row();
    const Segments segments =
        clustered(empty_.kind)
            ? Segments::of_length(
                  rows, 3 * cycles,
                  std::clamp(rows / scored_segments, least_scored_rows, most_scored_rows))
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
              read.pinned = weigh(block, weights(0) + first, run_) || read.pinned;
            }
          });
          return read;
        },
        merge_reads);
  }

  [[nodiscard]] double inverse_sigma(Index target) const {
    const double sigma = basis_.sigma(target);
    return sigma > 0 ? 1 / sigma : 0;
  }

  /// Writes a block's weights, `stride` apart, and tells whether any of its rows has leverage 1.
  [[nodiscard]] bool weigh(const Block& block, double* weights, Index stride) const {
    const double* w = SecondPass::weights(block);
    const Index rows = block.rows();
    for (Index t = 0; t < targets_; ++t) {
      const double* residual = pass_.residuals(block, t);
      const double scale = inverse_sigma(t);
      const double* again = basis_.frequency ? block.column(0) : w;
      double* out = weights + t * stride;
      for (Index i = 0; i < rows; ++i) {
        out[i] = (w[i] * residual[i] * scale) * (again[i] * residual[i] * scale);
      }
    }
    bool any_pinned = false;
    for (Index i = 0; i < rows && levered(empty_.kind); ++i) {
      const double rest = w[i] > 0 ? 1 - pass_.leverage(block)[i] : 1;
      const bool pinned = rest < Leverage::least_rest;
      const double factor = pinned ? 0 : 1 / (empty_.kind == Robust::hc2 ? rest : rest * rest);
      for (Index t = 0; t < targets_; ++t) weights[t * stride + i] *= factor;
      weights[targets_ * stride + i] = pinned ? w[i] : 0;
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
  Index rows_;
  Index targets_;
  RobustState empty_;
  SecondPass pass_;
  bool by_row_;
  Index run_;
  Buffer weights_;
};

}  // namespace

RobustState sum_robust(Robust kind, const Basis& basis, const Batch& batch, const Columns& x,
                       const Clusters& clusters, const Execution& execution) {
  const Summer summer(kind, basis, batch, clusters, execution);
  if (!clustered(kind) && batch.targets == 1 && batch.sparse.empty() && basis.sigma(0) > 0 &&
      basis.size() <= at_once_columns && batch.rows >= at_once_rows &&
      strong(basis.sums, basis.size(), execution)) {
    if (std::optional<RobustState> sums = summer.sum_at_once()) return std::move(*sums);
  }
  return summer.sum(x);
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

}  // namespace gramian::detail
