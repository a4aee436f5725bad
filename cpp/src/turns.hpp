// Queues in which the tasks of one `parallel_for` take their turns at something shared.
#pragma once

#include <condition_variable>
#include <mutex>
#include <vector>

#include "gramian/view.hpp"

namespace gramian::detail {

/// Within a queue, numbers must rise with the tasks. As tasks start in order, the one that holds
/// the number before is then running or done.
class Turns {
 public:
  explicit Turns(Index queues) : serving_(queues) {}

  /// Passes the turn on when it goes, even if its task has failed.
  class Ticket {
   public:
    Ticket(Turns& turns, Index queue, Index number)
        : turns_(turns), serving_(turns.serving_[queue]), number_(number) {}
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket() {
      wait();
      const std::lock_guard<std::mutex> lock(turns_.mutex_);
      ++serving_;
      turns_.moved_.notify_all();
    }

    void wait() const {
      std::unique_lock<std::mutex> lock(turns_.mutex_);
      turns_.moved_.wait(lock, [&] { return serving_ == number_; });
    }

   private:
    Turns& turns_;
    Index& serving_;
    Index number_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable moved_;
  std::vector<Index> serving_;
};

}  // namespace gramian::detail
