#include "sums/far_columns.hpp"

#include <numeric>

#include "linalg/gram.hpp"
#include "rows/entries.hpp"
#include "rows/pass.hpp"
#include "sums/sum_batch.hpp"

namespace gramian::detail {
namespace {

/// A few heavy rows can put every column that they touch far from 0, however sparse it is. Copies
/// take memory, so a matrix gets twice its entries a row, and this many more.
constexpr Index spare_copies = 16;

}  // namespace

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

Accumulator sum_with_dense_copies(const Batch& batch, const Columns& x, const Columns& y,
                                  const std::vector<Index>& far, const AddOptions& options) {
  const auto count = static_cast<Index>(far.size());
  std::vector<Index> source(batch.features);
  std::iota(source.begin(), source.end(), 0);
  for (Index k = 0; k < count; ++k) source[far[k]] = batch.features + k;

  // A missing value is left as 0 here: its row is dropped by way of the sparse part.
  std::vector<double> copies(batch.rows * count);
  EntryReader reader(batch);
  for_blocks(0, batch.rows, [&](Index first, Index rows) {
    reader.read(first, rows);
    const Entries entries = reader.entries();
    for (Index i = 0; i < rows; ++i) {
      for (Index e = entries.starts[i]; e < entries.starts[i + 1]; ++e) {
        const Index k = source[batch.sparse_places[entries.columns[e]] - 1] - batch.features;
        if (k >= 0) copies[(first + i) * count + k] = entries.values[e];
      }
    }
    if (options.execution.poll) options.execution.poll();
  });

  Columns widened = x;
  widened.append(view(copies.data(), batch.rows, count));
  State sums = sum_batch(Batch(widened, &y, options.weights, options.missing), options.execution);
  for (const Index feature : far) sums.rounding[1 + source[feature]] = sums.rounding[1 + feature];
  return Accumulator(std::move(sums)).select(source);
}

}  // namespace gramian::detail
