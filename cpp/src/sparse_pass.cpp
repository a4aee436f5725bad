#include "sparse_pass.hpp"

#include <numeric>
#include <thread>

#include "exact_pass.hpp"
#include "pass.hpp"

namespace gramian::detail {
namespace {

/// Above this many sparse columns one thread does the work, since each would need its own sums.
constexpr Index threaded_columns = 2048;

struct Scattered {
  std::vector<DD> square;
  DDVector cross;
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
        Scattered sums{zeros<DD>(row_start(size)), DDVector(size * cols)};
        for_blocks(first, last, [&](Index start, Index rows) {
          block.read(start, rows, nullptr, Block::Scale::kept);
          kernel.to_panels(block.column(0), rows, batch.dense_cols());
          kernel.scatter(block.entries(), block.column(0), rows, cols, shift.data(),
                         block.weights(), sums.square.data(), sums.cross.to());
          if (execution.poll && std::this_thread::get_id() == caller) execution.poll();
        });
        return sums;
      },
      [&](Scattered& total, const Scattered& part) {
        for (Index k = 0; k < row_start(size); ++k)
          total.square[k] = total.square[k] + part.square[k];
        kernel.add(total.cross.to(), part.cross.from(), size * cols);
      });
}

/// Sparse columns that are nearly full, as a time stamp beside dummies is. Their mean may dwarf
/// their spread, so they need a shift: they are copied, and summed as dense ones.
struct FullColumns {
  std::vector<Index> places;
  std::vector<double> values;  ///< Column-major.
};

FullColumns copy_full_columns(const Batch& batch) {
  EntryReader reader(batch);
  const auto for_entries = [&](Index first, Index rows, auto action) {
    reader.read(first, rows);
    const Entries entries = reader.entries();
    for (Index i = 0; i < rows; ++i) {
      for (Index e = entries.starts[i]; e < entries.starts[i + 1]; ++e) {
        action(first + i, entries.columns[e], entries.values[e]);
      }
    }
  };
  // Most rows of the first block decide. Ones do not count: their sums are exact.
  const Index seen = std::min(block_rows, batch.rows);
  std::vector<Index> filled(batch.sparse_cols());
  for_entries(0, seen,
              [&](Index, Index j, double value) { filled[j] += static_cast<Index>(value != 1); });
  FullColumns full;
  std::vector<Index> start(batch.sparse_cols(), -1);
  for (Index j = 0; j < batch.sparse_cols(); ++j) {
    if (4 * filled[j] < 3 * seen) continue;
    start[j] = static_cast<Index>(full.places.size()) * batch.rows;
    full.places.push_back(batch.sparse_places[j]);
  }
  if (full.places.empty()) return full;
  full.values.resize(full.places.size() * batch.rows);
  for_blocks(0, batch.rows, [&](Index first, Index rows) {
    for_entries(first, rows, [&](Index i, Index j, double value) {
      if (start[j] >= 0) full.values[start[j] + i] = value;
    });
  });
  return full;
}

State add_sparse_columns(const Batch& batch, const State& dense, const Execution& execution) {
  std::vector<double> shift = dense.shift;
  shift.resize(round_up(size_of(dense), kernels().panel_width));
  const Scattered sums = scatter(batch, shift, execution);

  State state = zero_state(1 + batch.features + batch.targets);
  add_counts(state, dense);
  const std::vector<Index>& places = batch.dense_places;
  std::vector<bool> is_dense(size_of(state));
  for (Index i = 0; i < batch.dense_cols(); ++i) {
    is_dense[places[i]] = true;
    state.shift[places[i]] = shift[i];
    for (Index j = 0; j <= i; ++j) set_entry(state, places[i], places[j], entry(dense, i, j));
  }
  for (Index i = 0; i < batch.sparse_cols(); ++i) {
    const Index place = batch.sparse_places[i];
    if (is_dense[place]) continue;
    for (Index j = 0; j < batch.dense_cols(); ++j) {
      set_entry(state, place, places[j], sums.cross[i * static_cast<Index>(shift.size()) + j]);
    }
    for (Index j = 0; j <= i; ++j) {
      const Index other = batch.sparse_places[j];
      if (!is_dense[other]) set_entry(state, place, other, sums.square[packed(i, j)]);
    }
  }
  std::vector<Index> all(size_of(state));
  std::iota(all.begin(), all.end(), 0);
  refuse_bad_sums(batch, state, all, 0, 0);
  return state;
}

}  // namespace

State sum_with_sparse(const Batch& batch, const Execution& execution) {
  const FullColumns full = copy_full_columns(batch);
  const View copies =
      view(full.values.data(), batch.rows, static_cast<Index>(full.places.size()), 1, batch.rows);
  Batch widened = batch;
  if (copies.cols > 0) widened.dense.push_back({&copies, batch.dense_cols()});
  widened.dense_places.insert(widened.dense_places.end(), full.places.begin(), full.places.end());
  // Unless rows can be dropped for what the sparse columns hold, the dense pass need not read them.
  Batch dense = widened;
  if (batch.missing == Missing::raise) dense.sparse.clear();
  return add_sparse_columns(widened, sum_exactly(dense, execution), execution);
}

}  // namespace gramian::detail
