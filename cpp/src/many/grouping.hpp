// Each row's group, and the rows' numbers sorted by it.
#pragma once

#include <memory>
#include <vector>

#include "gramian/execution.hpp"
#include "gramian/view.hpp"

namespace gramian::detail {

/// Throws std::invalid_argument on finding that the labels are not as groups.hpp describes.
class GroupNumbers {
 public:
  GroupNumbers(const View& labels, Index rows, Index groups);

  [[nodiscard]] Index rows() const { return view_.rows; }
  [[nodiscard]] Index groups() const { return groups_; }
  /// Writes the labels of at most a block of rows, with `groups()` for a row that is in none.
  void read(Index first, Index count, Index* out) const;

 private:
  View view_;
  Index groups_;
};

/// Each group's rows, in rising order, one group after another.
class Grouping {
 public:
  Grouping(const GroupNumbers& labels, const Execution& execution);

  [[nodiscard]] Index groups() const { return static_cast<Index>(starts_.size()) - 1; }
  /// The rows in all groups before this one, which may be `groups()`.
  [[nodiscard]] Index start(Index group) const { return starts_[group]; }
  [[nodiscard]] Index size(Index group) const { return start(group + 1) - start(group); }
  [[nodiscard]] const Index* rows(Index group) const { return order_.get() + start(group); }

 private:
  std::vector<Index> starts_;
  std::unique_ptr<Index[]> order_;  // NOLINT(*-avoid-c-arrays): a vector would write it twice.
};

}  // namespace gramian::detail
