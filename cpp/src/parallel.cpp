#include "parallel.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <exception>
#include <stdexcept>

#include "workers.hpp"

namespace gramian::detail {
namespace {

/// What calling on one more thread costs. With t of them, work takes work / t + t times this, which
/// is least where t = sqrt(work / this).
constexpr double cycles_per_thread = 2e4;

}  // namespace

int threads_for(const Execution& execution, Index tasks, double cycles) {
  if (execution.threads < 0) throw std::invalid_argument("threads must not be negative");
  const double useful = std::min(static_cast<double>(tasks), std::sqrt(cycles / cycles_per_thread));
  if (useful < 2) return 1;
  const double allowed = execution.threads > 0 ? execution.threads : default_threads();
  return static_cast<int>(std::min(useful, allowed));
}

void parallel_for(Index tasks, int threads, const Execution& execution,
                  const std::function<void(Index, int)>& work) {
  std::atomic<Index> next{0};
  std::mutex mutex;
  std::exception_ptr failure;
  Index failed_task = tasks;
  const auto run = [&](int thread) {
    Index task = 0;
    try {
      while ((task = next++) < tasks) {
        work(task, thread);
        if (thread == 0 && execution.poll) execution.poll();
      }
    } catch (...) {
      next = tasks;
      const std::lock_guard<std::mutex> lock(mutex);
      if (task < failed_task) {
        failed_task = task;
        failure = std::current_exception();
      }
    }
  };

  threads > 1 ? run_with_workers(threads, run) : run(0);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace gramian::detail
