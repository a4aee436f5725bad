#include "plain_pass.hpp"

#include "pass.hpp"

namespace gramian::detail {
namespace {

/// Above this many columns the dot tiles' sums outgrow the cache, and panels pay for their making.
constexpr Index dot_columns = 112;
/// Blocks summed in double before they move to double-double. More would add to the rounding.
constexpr Index blocks_per_drain = 32;
/// A residual with less than this share of its column's squares needs compensated arithmetic.
constexpr double plain_residual_share = 1e-7;
/// The shift is the mean of this many runs of `max_lanes` rows.
constexpr Index shift_runs = 8;
/// A trial reads runs of this many rows. Shorter ones would cover sorted data better, but slowly.
constexpr Index trial_run = 64;

/// Reads blocks of the shifted columns and their residuals.
class PlainReader {
 public:
  PlainReader(const Batch& batch, const std::vector<double>& shift,
              const std::vector<Residual>& residuals, double tile_steps)
      : size_(batch.dense_cols()),
        block_(batch, static_cast<Index>(residuals.size()), tile_steps),
        shift_(shift) {
    for (const Residual& residual : residuals) {
      compensated_ = compensated_ || residual.share < plain_residual_share;
    }
    for (const Residual& residual : residuals) {
      Combination terms{residual.index.data(),
                        residual.coef.data(),
                        static_cast<Index>(residual.index.size()),
                        {0, 0}};
      if (compensated_) unshift(terms);
      residuals_.push_back(terms);
    }
    shift_.resize(shift_.size() + residuals.size());
  }

  void read(Index first, Index rows) {
    if (compensated_) {
      block_.read(first, rows, nullptr, Block::Scale::roots_apart);
    } else {
      block_.read(first, rows, shift_.data(), Block::Scale::roots);
    }
    Index j = size_;
    for (const Combination& terms : residuals_) {
      kernels().combine(block_.column(0), rows, terms, compensated_, block_.column(j++),
                        block_.ahead());
    }
    if (compensated_) block_.shift_and_scale(shift_.data(), j);
  }

  Block& block() { return block_; }

 private:
  /// Shifting and weighting round the values, so a small residual is taken before them.
  void unshift(Combination& terms) const {
    if (terms.index[0] == 0) {
      terms.constant.high = terms.coef[0];
      terms = {terms.index + 1, terms.coef + 1, terms.terms - 1, terms.constant};
    }
    for (Index k = 0; k < terms.terms; ++k) {
      terms.constant = terms.constant - exact_product(terms.coef[k], shift_[terms.index[k]]);
    }
  }

  Index size_;
  Block block_;
  std::vector<double> shift_;
  std::vector<Combination> residuals_;
  bool compensated_ = false;
};

/// Gram rows [first, size) in double, between drains.
class Tiles {
 public:
  Tiles(Index first, Index size)
      : first_(first),
        size_(size),
        panels_(first == 0 && size > dot_columns),
        stride_(round_up(size, 2 * max_lanes) + max_lanes),
        sums_(panels_ ? stride_ * round_up(size, max_lanes) : entries() * kernels().lanes) {
    if (!panels_) std::fill_n(sums_.data(), entries() * kernels().lanes, 0.0);
  }

  [[nodiscard]] Index entries() const { return row_start(size_) - row_start(first_); }
  [[nodiscard]] double steps() const { return static_cast<double>(entries()) / 22; }

  /// Readies a block for `add`.
  void arrange(Block& block) const {
    if (panels_) kernels().to_panels(block.column(0), block.rows(), size_);
  }

  /// Must come before the first `add` to these Gram rows.
  void clear(Index first, Index last) const {
    for (Index i = first; panels_ && i < round_up(last, max_lanes); ++i) {
      std::fill_n(sums_.data() + i * stride_, round_up(i + 1, max_lanes), 0.0);
    }
  }

  void add(const Block& block, Index first, Index last, Lookahead& ahead) const {
    if (panels_) {
      kernels().panel_tiles(block.column(0), block.rows(), first, last, sums_.data(), stride_,
                            ahead);
    } else {
      kernels().dot_tiles(block.column(0), block.rows(), first, last, sums_.data(), ahead);
    }
  }

  void drain(Index first, Index last, DDVector& total) const {
    if (!panels_) return kernels().drain_lanes(sums_.data(), entries(), total.to());
    for (Index i = first; i < last; ++i) {
      kernels().drain(sums_.data() + i * stride_, i + 1, total.to(row_start(i)));
    }
  }

 private:
  Index first_;
  Index size_;
  bool panels_;
  Index stride_;
  Buffer sums_;
};

struct Partial {
  DDVector gram;
  State counts;
};

/// One thread's way through runs of rows, for Gram rows [first, size).
class Summer {
 public:
  Summer(const Batch& batch, const std::vector<double>& shift,
         const std::vector<Residual>& residuals, Index first)
      : first_(first),
        size_(batch.dense_cols() + static_cast<Index>(residuals.size())),
        tiles_(first, size_),
        reader_(batch, shift, residuals, tiles_.steps()) {
    tiles_.clear(first_, size_);
  }

  /// Sums `length` rows of every `period`, from `first` up to `last`.
  Partial sum(Index first, Index last, Index length = block_rows, Index period = block_rows) {
    Partial part{DDVector(tiles_.entries()), {}};
    Block& block = reader_.block();
    for (Index blocks = 1; first < last; first += period, ++blocks) {
      reader_.read(first, std::min(length, last - first));
      tiles_.arrange(block);
      tiles_.add(block, first_, size_, block.ahead());
      if (blocks % blocks_per_drain == 0 || first + period >= last) {
        tiles_.drain(first_, size_, part.gram);
      }
    }
    block.count_into(part.counts);
    return part;
  }

 private:
  Index first_;
  Index size_;
  Tiles tiles_;
  PlainReader reader_;
};

double cycles_per_row(Index entries, Index size) {
  return static_cast<double>(entries) / 16 + static_cast<double>(size);
}

Partial sum_apart(const Batch& batch, const std::vector<double>& shift,
                  const std::vector<Residual>& residuals, Index first, const Execution& execution) {
  const Index size = batch.dense_cols() + static_cast<Index>(residuals.size());
  const Index entries = row_start(size) - row_start(first);
  return sum_segments(
      Segments::for_sums(batch.rows, cycles_per_row(entries, size), size - first), execution,
      [&] { return Summer(batch, shift, residuals, first); },
      [](Summer& summer, Index from, Index to) { return summer.sum(from, to); },
      [&](Partial& total, const Partial& part) {
        kernels().add(total.gram.to(), part.gram.from(), entries);
        add_counts(total.counts, part.counts);
      });
}

Partial sum_shared(const Batch& batch, const std::vector<double>& shift,
                   const std::vector<Residual>& residuals, const Execution& execution) {
  const Index size = batch.dense_cols() + static_cast<Index>(residuals.size());
  const Tiles tiles(0, size);
  const int threads = threads_for(
      execution, size, cycles_per_row(tiles.entries(), size) * static_cast<double>(batch.rows));
  std::vector<PlainReader> readers;
  for (Index k = 0; k < round_blocks(batch.rows, threads); ++k) {
    readers.emplace_back(batch, shift, residuals, tiles.steps());
  }
  Partial total{DDVector(tiles.entries()), {}};
  for_rounds(
      batch.rows, size, threads, execution, readers,
      [&](PlainReader& reader, Index first, Index rows) {
        reader.read(first, rows);
        tiles.arrange(reader.block());
      },
      [&](PlainReader& reader, Index block, Index first, Index last, int) {
        Lookahead none{};
        if (block == 0) tiles.clear(first, last);
        tiles.add(reader.block(), first, last, none);
        if ((block + 1) % blocks_per_drain == 0 || (block + 1) * block_rows >= batch.rows) {
          tiles.drain(first, last, total.gram);
        }
        if (first == 0) reader.block().count_into(total.counts);
      });
  return total;
}

PlainSums split(Partial part, const std::vector<double>& shift) {
  PlainSums sums{std::move(part.counts), {}};
  const Index own = row_start(static_cast<Index>(shift.size()));
  sums.residual_rows.high.assign(part.gram.high.begin() + own, part.gram.high.end());
  sums.residual_rows.low.assign(part.gram.low.begin() + own, part.gram.low.end());
  sums.state.shift = shift;
  sums.state.rounding.resize(shift.size());
  sums.state.high = std::move(part.gram.high);
  sums.state.low = std::move(part.gram.low);
  sums.state.high.resize(own);
  sums.state.low.resize(own);
  return sums;
}

}  // namespace

std::vector<double> sample_shift(const Batch& batch) {
  const Index size = batch.dense_cols();
  std::vector<double> origin(size);
  std::vector<double> sums(size);
  Block block(batch);
  const Index period = std::max(max_lanes, batch.rows / shift_runs);
  for (Index first = period / 2; first < batch.rows; first += period) {
    block.read(first, std::min(max_lanes, batch.rows - first), nullptr, Block::Scale::kept);
    for (Index i = 0; i < block.rows(); ++i) {
      if (block.column(0)[i] == 0) continue;
      // Measured from a value of its own, a constant column's mean is exact.
      for (Index j = 1; j < size && sums[0] == 0; ++j) origin[j] = block.column(j)[i];
      for (Index j = 0; j < size; ++j) sums[j] += block.column(j)[i] - origin[j];
    }
  }
  for (Index j = 1; j < size && sums[0] > 0; ++j) origin[j] += sums[j] / sums[0];
  return origin;
}

PlainSums sum_sample(const Batch& batch, const std::vector<double>& shift, Index rows) {
  const Index period = batch.rows / ((rows + trial_run - 1) / trial_run);
  return split(Summer(batch, shift, {}, 0).sum(0, batch.rows, trial_run, period), shift);
}

PlainSums sum_plainly(const Batch& batch, const std::vector<double>& shift,
                      const std::vector<Residual>& residuals, const Execution& execution) {
  return split(batch.dense_cols() > shared_columns
                   ? sum_shared(batch, shift, residuals, execution)
                   : sum_apart(batch, shift, residuals, 0, execution),
               shift);
}

DDVector sum_residuals(const Batch& batch, const std::vector<double>& shift,
                       const std::vector<Residual>& residuals, const Execution& execution) {
  return sum_apart(batch, shift, residuals, batch.dense_cols(), execution).gram;
}

}  // namespace gramian::detail
