#include "many/forgetting.hpp"

#include <algorithm>
#include <numeric>

#include "linalg/gram.hpp"

namespace gramian::detail {

Forgetting::Forgetting(const Batch& batch, const Windows& windows)
    : windows_(windows), features_(batch.features), size_(batch.features + batch.targets) {
  for (Index gap = 0; windows.ages_by_rows() && gap <= std::min(batch.rows, 2 * block_rows);
       ++gap) {
    by_gap_.push_back(std::exp2(-windows.age(0, gap)));
  }
  const bool all_count = batch.weights == nullptr && batch.missing == Missing::raise;
  counted_.resize(all_count ? 0 : batch.rows);
  std::vector<Index> unseen(size_);
  std::iota(unseen.begin(), unseen.end(), 0);
  RowReader reader(batch);
  for (Index first = 0; first < batch.rows && !(all_count && unseen.empty()); first += block_rows) {
    const Index rows = std::min(block_rows, batch.rows - first);
    reader.read(first);
    const double* weights = reader.column(0);
    for (Index i = first; i < first + rows && !all_count; ++i) {
      counted_[i] = weights[i - first] > 0 || i == windows.series().first(i) ? i : counted_[i - 1];
    }
    const auto seen = std::partition(unseen.begin(), unseen.end(), [&](Index j) {
      const double* values = reader.column(1 + j);
      for (Index i = 0; i < rows; ++i) {
        if (weights[i] * values[i] * values[i] > smallest_squares) return false;
      }
      return true;
    });
    in_range_.insert(in_range_.end(), seen, unseen.end());
    unseen.erase(seen, unseen.end());
  }
}

void Forgetting::clear_faded(Lane moments, Index count) const {
  for (const Index j : in_range_) {
    const double* squares = &moments[moment::gram({features_, size_}, j, j)];
    for (Index lane = 0; lane < count; ++lane) {
      if (!(squares[lane] < faded_squares)) continue;
      const Lane own{moments.data + lane, moments.stride};
      const auto clear = [&](Index at) { own[at] = own[at + 1] = 0; };
      const double mean = own[moment::mean(j)];
      if (!(squares[lane] + own[moment::weight] * mean * mean < faded_squares)) continue;
      clear(moment::mean(j));
      clear(moment::gram({features_, size_}, j, j));
      for (Index k = 0; k < (j < features_ ? size_ : features_); ++k) {
        clear(moment::gram({features_, size_}, std::max(j, k), std::min(j, k)));
      }
    }
  }
}

}  // namespace gramian::detail
