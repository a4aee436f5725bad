#include "sums/sparse_pass.hpp"

#include <numeric>
#include <thread>

#include "rows/pass.hpp"
#include "sums/exact_pass.hpp"

namespace gramian::detail {
namespace {

/// Above this many sparse columns one thread does the work, since each would need its own sums.
constexpr Index threaded_columns = 2048;

struct Scattered {
  std::vector<DD> square;
  Buffer high;  ///< Of the products with the dense columns. Aligned, each row's are one store.
  Buffer low;

  Scattered(Index size, Index cols)
      : square(zeros<DD>(row_start(size))), high(size * cols), low(size * cols) {
    std::fill_n(high.data(), size * cols, 0.0);
    std::fill_n(low.data(), size * cols, 0.0);
  }
  [[nodiscard]] Span cross() const { return {high.data(), low.data()}; }
};

double entries_per_row(const Batch& batch) {
  double entries = 0;
  for (const Batch::SparsePart& source : batch.sparse) {
    const auto* sparse = std::get_if<Sparse>(source.part);
    entries += sparse != nullptr
                   ? static_cast<double>(sparse->values.rows) / static_cast<double>(batch.rows)
                   : 1;
  }
  return entries;
}

Scattered scatter(const Batch& batch, const std::vector<double>& shift,
                  const Execution& execution) {
  const Kernels& kernel = kernels();
  const Index size = batch.sparse_cols();
  const auto cols = static_cast<Index>(shift.size());
  const double entries = entries_per_row(batch);
  const double cycles = 10 + entries * (4 * entries + static_cast<double>(cols) + 10);
  // A segment must outweigh the merging of its sums many times over.
  const auto ample = static_cast<Index>((4e6 + 25 * static_cast<double>(size * size)) / cycles);
  const Segments segments =
      Segments::of_length(batch.rows, cycles, size > threaded_columns ? batch.rows : ample);
  const std::thread::id caller = std::this_thread::get_id();
  return sum_segments(
      segments, execution, [&] { return Block(batch, max_lanes); },
      [&](Block& block, Index first, Index last) {
        Scattered sums(size, cols);
        for_blocks(first, last, [&](Index start, Index rows) {
          block.read(start, rows, nullptr, Block::Scale::kept);
          kernel.to_panels(block.column(0), rows, batch.dense_cols());
          kernel.scatter(block.entries(), block.column(0), rows, cols, shift.data(),
                         block.weights(), sums.square.data(), sums.cross());
          if (execution.poll && std::this_thread::get_id() == caller) execution.poll();
        });
        return sums;
      },
      [&](Scattered& total, const Scattered& part) {
        for (Index k = 0; k < row_start(size); ++k)
          total.square[k] = total.square[k] + part.square[k];
        kernel.add(total.cross(), {part.high.data(), part.low.data()}, size * cols);
      });
}

State add_sparse_columns(const Batch& batch, const State& dense, const Execution& execution) {
  std::vector<double> shift = dense.shift;
  shift.resize(round_up(size_of(dense), kernels().panel_width));
  const Scattered sums = scatter(batch, shift, execution);

  State state = zero_state(1 + batch.features + batch.targets);
  add_counts(state, dense);
  const std::vector<Index>& places = batch.dense_places;
  for (Index i = 0; i < batch.dense_cols(); ++i) {
    state.shift[places[i]] = shift[i];
    for (Index j = 0; j <= i; ++j) set_entry(state, places[i], places[j], entry(dense, i, j));
  }
  for (Index i = 0; i < batch.sparse_cols(); ++i) {
    const Index place = batch.sparse_places[i];
    for (Index j = 0; j < batch.dense_cols(); ++j) {
      const Index k = i * static_cast<Index>(shift.size()) + j;
      set_entry(state, place, places[j], {sums.high.data()[k], sums.low.data()[k]});
    }
    for (Index j = 0; j <= i; ++j) {
      set_entry(state, place, batch.sparse_places[j], sums.square[packed(i, j)]);
    }
  }
  std::vector<Index> all(size_of(state));
  std::iota(all.begin(), all.end(), 0);
  refuse_bad_sums(batch, state, all, 0, 0);
  return state;
}

}  // namespace

State sum_with_sparse(const Batch& batch, const Execution& execution) {
  // Unless rows can be dropped for what the sparse columns hold, the dense pass need not read them.
  Batch dense = batch;
  if (batch.missing == Missing::raise) dense.sparse.clear();
  return add_sparse_columns(batch, sum_exactly(dense, execution), execution);
}

}  // namespace gramian::detail
