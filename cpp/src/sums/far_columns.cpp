#include "sums/far_columns.hpp"

#include <numeric>

#include "linalg/gram.hpp"
#include "rows/entries.hpp"
#include "rows/pass.hpp"
#include "sums/sum_batch.hpp"

namespace gramian::detail {
namespace {

/// A column is far if its mean holds more than this share of its squares. Up to there it loses
/// eight bits of double-double at most, which is not worth a second pass.
constexpr double far_mean_share = 1 - 0x1p-8;

}  // namespace

std::vector<Index> far_features(const Batch& batch, const State& sums) {
  std::vector<Index> far;
  for (const auto& [part, first] : batch.sparse) {
    const auto* sparse = std::get_if<Sparse>(part);
    if (sparse == nullptr || sums.rows == 0) continue;
    // One heavy row can make a column of mostly zeros look far. Copies must follow the non-zeros.
    Index affordable = 2 * sparse->values.rows / batch.rows;
    for (Index j = 0; j < sparse->cols && affordable > 0; ++j) {
      const Index place = batch.sparse_places[first + j];
      const double sum = entry(sums, place, 0).high;
      const double squares = entry(sums, place, place).high;
      const bool dummy = sum == squares;
      if (!dummy && sum / sums.high[0] * sum > far_mean_share * squares) {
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
