// Sharing the tasks of one call among threads.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "gramian/execution.hpp"
#include "gramian/view.hpp"

namespace gramian::detail {

/// The threads worth calling on for `tasks` tasks that take about `cycles` CPU cycles in all.
int threads_for(const Execution& execution, Index tasks, double cycles);

/// Calls work(task, thread) for each task in rising order, on `threads` threads of which number 0
/// is the caller. If tasks throw, the earliest one's exception reaches the caller. The caller polls
/// between its tasks, so each should take well under a second.
void parallel_for(Index tasks, int threads, const Execution& execution,
                  const std::function<void(Index, int)>& work);

/// Folds the results of tasks in the tasks' order, whichever finishes first.
template <class T>
class InOrder {
 public:
  /// `merge(total, part)` runs under a lock, on whichever thread delivers the next one due.
  template <class Merge>
  void deliver(Index task, T part, Merge merge) {
    const std::lock_guard<std::mutex> lock(mutex_);
    if (task != next_) {
      waiting_.emplace(task, std::move(part));
      return;
    }
    if (total_) {
      merge(*total_, part);
    } else {
      total_ = std::move(part);
    }
    for (++next_; !waiting_.empty() && waiting_.begin()->first == next_; ++next_) {
      merge(*total_, waiting_.begin()->second);
      waiting_.erase(waiting_.begin());
    }
  }

  /// Needs at least one delivery.
  T take() { return std::move(total_).value(); }  // NOLINT(bugprone-unchecked-optional-access)

 private:
  std::mutex mutex_;
  Index next_ = 0;
  std::map<Index, T> waiting_;
  std::optional<T> total_;
};

}  // namespace gramian::detail
