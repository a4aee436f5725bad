#include "inference/row_scores.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "inference/scores.hpp"
#include "rows/pass.hpp"
#include "sums/weakness.hpp"

namespace gramian::detail {
namespace {

/// Weights held between working them out and summing with them. More take memory and fresh pages;
/// fewer start threads more often.
constexpr Index held_weights = 1 << 19;
constexpr Index least_held_rows = 1 << 15;
/// Reading the rows twice is a large part of the time only up to this many columns; and below this
/// many rows, an Accumulator's exact products cost next to nothing.
constexpr Index at_once_columns = 80;
constexpr Index at_once_rows = 1 << 14;
/// Rows whose products are summed in double. More would add to the rounding.
constexpr Index rows_per_drain = 32 * block_rows;

/// Whether plain sums keep the accuracy promise for the leading `size` columns.
bool strong(State sums, Index size, const Execution& execution) {
  sums.shift.resize(size);
  const std::optional<Remedy> remedy = find_remedy(sums, 0, Scope::whole, execution);
  return remedy && remedy->residuals.empty();
}

class RowScores {
 public:
  RowScores(const Equations& fit, const Batch& batch, int power, const double* absorbed_leverage,
            const Execution& execution)
      : fit_(fit),
        power_(power),
        execution_(execution),
        pass_(fit, batch, power > 0, false, execution, absorbed_leverage) {}

  /// Works out the weights of a run of rows, and then has an Accumulator read the run again.
  [[nodiscard]] RobustState sum_in_runs(const Columns& x) const {
    const Index targets = fit_.targets();
    const Index run = std::min(x.rows(), std::max(least_held_rows, held_weights / targets));
    const Buffer weights(run * (targets + 1));
    RobustState total;
    for (Index start = 0; start < x.rows(); start += run) {
      const Index rows = std::min(run, x.rows() - start);
      Read read = for_each_segment(rows, 0, [&](Block& block, Index from, Index to) {
        Read part;
        for_blocks(from, to, [&](Index first, Index count) {
          weigh(block, start + first, count, weights.data() + first, run, part);
        });
        return part;
      });
      const auto products = [&](Index k) {
        return products_of(slice(x, start, rows),
                           {view(weights.data() + k * run, rows), Missing::raise, execution_});
      };
      for (Index t = 0; t < targets; ++t) read.sums.products.push_back(products(t));
      if (read.unit_leverage) read.sums.pinned.push_back(products(targets));
      start == 0 ? void(total = std::move(read.sums)) : merge_robust(total, read.sums);
    }
    return total;
  }

  /// The ordinary case in one reading: each block is weighted and multiplied while it is in the
  /// cache. Nothing if plain products turn out not to be enough.
  [[nodiscard]] std::optional<RobustState> sum_at_once(Index rows) const {
    const Kernels& kernel = kernels();
    const Index size = fit_.size();
    const Index entries = row_start(size);
    const std::vector<double> no_shift(size + max_lanes);
    Read read = for_each_segment(rows, size, [&](Block& block, Index from, Index to) {
      Read part{{}, false, DDVector(entries)};
      const Buffer own(2 * column_stride + entries * kernel.lanes);
      double* lanes = own.data() + 2 * column_stride;
      std::fill_n(lanes, entries * kernel.lanes, 0.0);
      for_blocks(from, to, [&](Index first, Index count) {
        weigh(block, first, count, own.data(), column_stride, part);
        std::fill_n(own.data() + count, max_lanes, 0.0);
        kernel.weigh(own.data(), count, true, block.column(0), block.ahead());
        block.shift_and_scale(no_shift.data(), size);
        kernel.dot_tiles(block.column(0), count, 0, size, lanes, block.ahead());
        if ((first + count) % rows_per_drain == 0 || first + count == to) {
          kernel.drain_lanes(lanes, entries, part.gram.to());
        }
      });
      return part;
    });

    State state = zero_state(size + 1);
    state.features = size - 1;
    state.targets = 1;
    state.rows = read.sums.tally.rows;
    std::copy_n(fit_.sums.shift.begin(), size, state.shift.begin());
    kernel.add(gram_to(state), read.gram.from(), entries);
    const bool finite = std::isfinite(std::accumulate(state.high.begin(), state.high.end(), 0.0));
    if (read.unit_leverage || !finite || state.high[0] == 0 || !strong(state, size, execution_)) {
      return std::nullopt;
    }
    read.sums.products.emplace_back(std::move(state));
    return std::move(read.sums);
  }

 private:
  struct Read {
    RobustState sums = {};
    bool unit_leverage = false;  ///< Whether any row has a leverage of 1.
    DDVector gram = {};
  };

  /// Merges sum(block, from, to) over the rows, where each call sums a Gram of `size` columns.
  template <class Sum>
  [[nodiscard]] Read for_each_segment(Index rows, Index size, const Sum& sum) const {
    const Evaluator& evaluator = pass_.evaluator();
    const double cycles = evaluator.cycles_per_row() + static_cast<double>(row_start(size)) / 16;
    const auto merge = [](Read& total, const Read& part) {
      add_tally(total.sums.tally, part.sums.tally);
      total.unit_leverage = total.unit_leverage || part.unit_leverage;
      kernels().add(total.gram.to(), part.gram.from(), part.gram.size());
    };
    return sum_segments(
        Segments::for_sums(rows, cycles, size), execution_, [&] { return evaluator.block(); }, sum,
        merge);
  }

  /// Reads a block and writes, `stride` apart, its rows' weights in each target's meat and then in
  /// the Gram matrix of the rows of leverage 1.
  void weigh(Block& block, Index first, Index rows, double* out, Index stride, Read& read) const {
    pass_.read(block, first, rows, read.sums.tally);
    const Index targets = fit_.targets();
    const double* w = SecondPass::weights(block);
    // The w repeats of a row are independent, and give w e^2.
    const double* again = fit_.frequency ? block.column(0) : w;
    for (Index t = 0; t < targets; ++t) {
      const double* e = pass_.residuals(block, t);
      const double scale = fit_.score_scale(t);
      double* own = out + t * stride;
      for (Index i = 0; i < rows; ++i) own[i] = (w[i] * e[i] * scale) * (again[i] * e[i] * scale);
    }
    for (Index i = 0; i < rows && power_ > 0; ++i) {
      const double rest = w[i] > 0 ? 1 - pass_.leverage(block)[i] : 1;
      const bool unit = rest < Leverage::unit_tolerance;
      const double factor = unit ? 0 : 1 / (power_ == 1 ? rest : rest * rest);
      for (Index t = 0; t < targets; ++t) out[t * stride + i] *= factor;
      out[targets * stride + i] = unit ? w[i] : 0;
      read.unit_leverage = read.unit_leverage || unit;
    }
  }

  const Equations& fit_;
  int power_;
  const Execution& execution_;
  SecondPass pass_;
};

}  // namespace

RobustState sum_row_scores(const Equations& fit, const Batch& batch, const Columns& x, int power,
                           const double* absorbed_leverage, const Execution& execution) {
  const RowScores scores(fit, batch, power, absorbed_leverage, execution);
  if (fit.targets() == 1 && batch.sparse.empty() && fit.sigma(0) > 0 &&
      fit.size() <= at_once_columns && batch.rows >= at_once_rows &&
      strong(fit.sums, fit.size(), execution)) {
    if (std::optional<RobustState> sums = scores.sum_at_once(batch.rows)) return std::move(*sums);
  }
  return scores.sum_in_runs(x);
}

}  // namespace gramian::detail
