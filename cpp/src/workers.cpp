#include "workers.hpp"

#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#ifndef _WIN32
#include <pthread.h>
#include <sched.h>
#endif

namespace gramian::detail {
namespace {

/// A waiting thread stays awake this long. Longer would bridge more gaps, but take from other work.
constexpr std::chrono::microseconds awake_for{250};
/// A worker that has slept this long ends.
constexpr std::chrono::milliseconds asleep_for{100};

struct Offer {
  const std::function<void(int)>* job;
  int number;
  std::fenv_t rounding;  ///< The caller's, so that a result does not depend on who computes it.
};

/// Moves a thread off the caller's CPU, and leaves it as free as it was. In a virtual machine Linux
/// often starts or wakes it there although others are idle, and takes tens of milliseconds to
/// notice.
void send_elsewhere([[maybe_unused]] std::thread& thread) {
#if defined(__linux__) && !defined(__ANDROID__)
  cpu_set_t allowed;
  const pthread_t handle = thread.native_handle();
  const int here = sched_getcpu();
  if (here < 0 || pthread_getaffinity_np(handle, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(here, &others);
  if (pthread_setaffinity_np(handle, sizeof others, &others) != 0) return;
  pthread_setaffinity_np(handle, sizeof allowed, &allowed);
#endif
}

/// One thread, which is started when it is needed. One caller at a time may use it.
class Worker {
 public:
  Worker() = default;
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() {
    signal([&] { dismissed_ = true; });
    if (thread_.joinable()) thread_.join();
  }

  /// Throws if no thread can be started.
  void offer(const Offer& offer) {
    bool woken = false;
    signal([&] {
      woken = asleep_ || !alive_;
      asleep_ = false;
      if (!alive_) {
        if (thread_.joinable()) thread_.join();
        thread_ = std::thread([this] { serve(); });
        alive_ = true;
      }
      offer_ = offer;
      state_ = Stage::offered;
    });
    if (!woken) return;
    const std::lock_guard<std::mutex> lock(mutex_);  // It cannot end meanwhile.
    if (alive_) send_elsewhere(thread_);
  }

  /// Withdraws the offer, or waits for the work if it has been taken.
  void finish() {
    if (move_on(Stage::offered, Stage::idle)) return;
    const auto done = [&] { return state_ == Stage::idle; };
    if (comes_soon(done)) return;
    std::unique_lock<std::mutex> lock(mutex_);
    changed_.wait(lock, done);
  }

 private:
  enum class Stage : std::uint8_t { idle, offered, working };

  bool move_on(Stage from, Stage to) { return state_.compare_exchange_strong(from, to); }

  template <class Change>
  void signal(Change change) {
    {
      const std::lock_guard<std::mutex> lock(mutex_);
      change();
      ++signals_;
    }
    changed_.notify_all();
  }

  template <class Condition>
  static bool comes_soon(Condition condition) {
    const auto end = std::chrono::steady_clock::now() + awake_for;
    while (!condition()) {
      if (std::chrono::steady_clock::now() > end) return false;
      std::this_thread::yield();
    }
    return true;
  }

  void serve() {
    for (std::uint64_t seen = signals_; !dismissed_; seen = signals_) {
      if (move_on(Stage::offered, Stage::working)) {
        std::fesetenv(&offer_.rounding);
        (*offer_.job)(offer_.number);
        signal([&] { state_ = Stage::idle; });
        continue;
      }
      // Even an offer that came too late to take is a sign that another will follow.
      const auto called = [&] { return signals_ != seen; };
      if (comes_soon(called)) continue;
      std::unique_lock<std::mutex> lock(mutex_);
      asleep_ = true;
      alive_ = changed_.wait_for(lock, asleep_for, called);
      if (!alive_) return;
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<Stage> state_{Stage::idle};
  std::atomic<std::uint64_t> signals_{0};
  std::atomic<bool> dismissed_{false};
  bool alive_ = false;
  bool asleep_ = false;
  Offer offer_{};
  std::thread thread_;
};

/// The workers that no call is using. All end before a fork, so that the child, which gets no
/// thread but the one that forked, starts its own; and before this code is unloaded.
class Spares {
 public:
  static std::unique_ptr<Worker> take() {
    const std::lock_guard<std::mutex> lock(all().mutex_);
    auto& workers = all().workers_;
    if (workers.empty()) return std::make_unique<Worker>();
    std::unique_ptr<Worker> worker = std::move(workers.back());
    workers.pop_back();
    return worker;
  }

  static void give_back(std::unique_ptr<Worker> worker) {
    const std::lock_guard<std::mutex> lock(all().mutex_);
    if (all().keeping_) all().workers_.push_back(std::move(worker));
  }

  static void close() {
    const std::lock_guard<std::mutex> lock(all().mutex_);
    all().keeping_ = false;
    all().workers_.clear();
  }

 private:
  Spares() {
#ifndef _WIN32  // Windows cannot wait for a thread while it unloads a library, so none is kept.
    const auto before = [] {
      all().mutex_.lock();
      all().workers_.clear();
    };
    const auto after = [] { all().mutex_.unlock(); };
    keeping_ = pthread_atfork(before, after, after) == 0;
#endif
  }

  /// Never destroyed, since another thread may be in a call while the process exits.
  static Spares& all() {
    static Spares& spares = *new Spares;  // NOLINT(*-owning-memory)
    return spares;
  }

  std::mutex mutex_;
  std::vector<std::unique_ptr<Worker>> workers_;
  bool keeping_ = false;

  /// Makes the spares as the library loads, so that no fork can find them half made.
  static const struct Lifetime {
    Lifetime() noexcept { all(); }
    ~Lifetime() { close(); }
  } lifetime;
};

const Spares::Lifetime Spares::lifetime;

}  // namespace

void run_with_workers(int count, const std::function<void(int)>& job) {
  Offer offer{&job, 0, {}};
  std::fegetenv(&offer.rounding);
  std::vector<std::unique_ptr<Worker>> crew;
  try {
    while (++offer.number < count) crew.emplace_back(Spares::take())->offer(offer);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The threads that did start share the work.
  }
  job(0);
  for (const auto& worker : crew) worker->finish();
  // In reverse, so that the next call gives each the same number, and so the same cached rows.
  for (; !crew.empty(); crew.pop_back()) Spares::give_back(std::move(crew.back()));
}

}  // namespace gramian::detail
