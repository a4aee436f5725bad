// Row numbers sorted by label.
#pragma once

#include <memory>
#include <vector>

#include "gramian/execution.hpp"
#include "gramian/view.hpp"

namespace gramian::detail {

/// Each group's rows, in rising order, one group after another.
class Grouping {
 public:
  /// Throws std::invalid_argument unless `labels` is as groups.hpp describes, for `rows` rows.
  Grouping(const View& labels, Index rows, Index groups, const Execution& execution);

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
