#include "sums/far_columns.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "linalg/gram.hpp"
#include "rows/entries.hpp"
#include "rows/long_integers.hpp"
#include "rows/pass.hpp"
#include "sums/sum_batch.hpp"

namespace gramian::detail {
namespace {

/// A few heavy rows can put every column that they touch far from 0, however sparse it is. Copies
/// take time, so a matrix gets twice its entries a row, and this many more.
constexpr Index spare_copies = 16;
/// Values of added columns that are held at once, unless the Gram matrix is larger. Fewer would
/// merge sums more often.
constexpr Index held_values = 1 << 19;

std::vector<Index> far_features(const Batch& batch, const State& sums) {
  std::vector<Index> far;
  for (const auto& [part, first] : batch.sparse) {
    const auto* sparse = std::get_if<Sparse>(part);
    const Index cols = std::visit([](const auto& kind) { return kind.cols; }, *part);
    Index affordable = sparse != nullptr ? 2 * sparse->values.rows / batch.rows + spare_copies : 1;
    for (Index j = 0; j < cols && affordable > 0; ++j) {
      const Index place = batch.sparse_places[first + j];
      // An unweighted dummy's sums are counts, and so exact.
      const bool counted =
          batch.weights == nullptr && entry(sums, place, 0).high == entry(sums, place, place).high;
      if (!counted && far_from_shift(sums, place)) {
        far.push_back(place - 1);
        --affordable;
      }
    }
  }
  return far;
}

/// Makes column j the sum of itself and column k, whose shift must be 0.
void add_column(State& sums, Index j, Index k) {
  const DD shared = entry(sums, j, k);
  const Index columns = j > sums.features ? 1 + sums.features : size_of(sums);
  for (Index c = 0; c < columns; ++c) {
    if (c != j) set_entry(sums, j, c, entry(sums, j, c) + entry(sums, k, c));
  }
  set_entry(sums, j, j, entry(sums, j, j) + shared + entry(sums, j, k));
}

/// Writes the features `far` of some rows to the first columns of `copies`, which is column-major.
/// A missing value is left as 0: its row is dropped by way of the sparse part.
void copy_features(const Columns& x, const std::vector<Index>& far, std::vector<double>& copies) {
  const Batch batch(x, nullptr, std::nullopt, Missing::drop);
  std::vector<Index> copy_of(batch.features, -1);
  for (Index k = 0; k < static_cast<Index>(far.size()); ++k) copy_of[far[k]] = k;
  EntryReader reader(batch);
  for_blocks(0, batch.rows, [&](Index first, Index rows) {
    reader.read(first, rows);
    const Entries entries = reader.entries();
    for (Index i = 0; i < rows; ++i) {
      for (Index e = entries.starts[i]; e < entries.starts[i + 1]; ++e) {
        const Index k = copy_of[batch.sparse_places[entries.columns[e]] - 1];
        if (k >= 0) copies[k * batch.rows + first + i] = entries.values[e];
      }
    }
  });
}

}  // namespace

State sum_with_far_columns(const Columns& x, const Columns& y, const AddOptions& options,
                           bool compensated) {
  Batch batch(x, &y, options.weights, options.missing);
  batch.whole = options.whole;
  if (batch.rows == 0) return {};
  State sums = sum_batch(batch, options.execution, compensated);
  const std::vector<Index> far = far_features(batch, sums);
  const std::vector<LongColumn> longs = long_columns_in(batch, sums);
  const auto copied = static_cast<Index>(far.size());
  const Index added = copied + static_cast<Index>(longs.size());
  if (added == 0) return sums;

  const Index size = size_of(sums) + added;
  const Index run = std::max(held_values, size * size) / added;
  sums = {};  // Frees it for the second pass.
  for (Index first = 0; first < batch.rows; first += run) {
    const Index rows = std::min(run, batch.rows - first);
    Columns widened = slice(x, first, rows);
    std::vector<double> values(rows * added);
    if (copied > 0) copy_features(widened, far, values);
    for (Index k = copied; k < added; ++k) {
      longs[k - copied].add_remainders(first, rows, 1, &values[k * rows]);
    }
    widened.append(view(values.data(), rows, added, 1, rows));
    const Columns targets = slice(y, first, rows);
    std::optional<View> weights = options.weights;
    if (weights) weights = slice(*weights, first, rows);
    State part = sum_batch(Batch(widened, &targets, weights, options.missing), options.execution,
                           compensated);
    if (first == 0) {
      sums = std::move(part);
    } else {
      merge_states(sums, part);
    }
    if (options.execution.poll) options.execution.poll();
  }

  const Index first_added = 1 + batch.features;
  std::vector<double> shift = sums.shift;
  std::fill_n(shift.begin() + first_added + copied, longs.size(), 0.0);
  move_shift(sums, std::move(shift));
  for (Index k = copied; k < added; ++k) {
    const Index place = batch.dense_places[longs[k - copied].column];
    add_column(sums, place < first_added ? place : place + added, first_added + k);
  }
  std::vector<Index> source(batch.features);
  std::iota(source.begin(), source.end(), 0);
  for (Index k = 0; k < copied; ++k) {
    source[far[k]] = batch.features + k;
    sums.rounding[first_added + k] = sums.rounding[1 + far[k]];
  }
  return Accumulator(std::move(sums)).select(source).state();
}

}  // namespace gramian::detail
