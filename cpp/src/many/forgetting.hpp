// Weights that halve with age, for windows.
//
// The moments of a range of rows are weighted as of the last row in it that counts. That row has
// its full weight, so no gap after it, however long, makes the moments underflow. Two ranges are
// merged by first scaling the earlier one by what is `kept` between their ends.
#pragma once

#include <cmath>
#include <vector>

#include "gramian/rolling.hpp"
#include "many/moments.hpp"

namespace gramian::detail {

class Forgetting {
 public:
  /// The batch's rows are in the order of the windows' positions. Throws BadValue.
  Forgetting(const Batch& batch, const Windows& windows);

  /// The factor that takes weights as of row `earlier` to weights as of row `later`.
  [[nodiscard]] double kept(Index earlier, Index later) const {
    return halved(last_counted(earlier), last_counted(later));
  }
  /// The factor that window i's weights still lack, if its last rows do not count.
  [[nodiscard]] double pending(Index i) const { return halved(last_counted(i), i); }

  /// Makes columns zero whose last non-zeros are so old that their squares would underflow.
  /// `moments` has `count` lanes in use.
  void clear_faded(Lane moments, Index count) const;

 private:
  [[nodiscard]] Index last_counted(Index i) const { return counted_.empty() ? i : counted_[i]; }
  [[nodiscard]] double halved(Index earlier, Index later) const {
    if (later <= earlier) return 1;
    const auto gap = static_cast<std::size_t>(later - earlier);
    return gap < by_gap_.size() ? by_gap_[gap] : std::exp2(-windows_.age(earlier, later));
  }

  const Windows& windows_;
  Index features_;
  Index size_;
  std::vector<double> by_gap_;  ///< The factors for short gaps, if ages count rows.
  std::vector<Index> counted_;  ///< Empty where all rows count.
  /// The columns that have a value in range. The others are too small by their own fault.
  std::vector<Index> in_range_;
};

}  // namespace gramian::detail
