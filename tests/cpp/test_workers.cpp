#include <doctest/doctest.h>

#include <atomic>
#include <cfenv>
#include <chrono>
#include <thread>
#include <vector>

#include "parallel.hpp"

namespace {

using gramian::Index;
using gramian::detail::parallel_for;

/// Calls work() on two threads, neither of which can do the other's share.
template <class Work>
void on_two_threads(Work work) {
  std::atomic<int> arrived{0};
  parallel_for(2, 2, {}, [&](Index, int) {
    for (++arrived; arrived < 2;) std::this_thread::yield();
    work();
  });
}

}  // namespace

TEST_CASE("every task runs once, in calls that are nested and concurrent") {
  constexpr int calls = 200;
  std::atomic<Index> total{0};
  const auto call = [&] {
    for (int k = 0; k < calls; ++k) {
      parallel_for(4, 3, {}, [&](Index i, int) {
        parallel_for(5, 2, {}, [&](Index j, int) { total += 5 * i + j; });
      });
    }
  };
  std::thread other(call);
  call();
  other.join();
  CHECK(total == 2 * calls * (19 * 20 / 2));
}

TEST_CASE("a worker comes whether it is awake, asleep or gone") {
  for (const int pause : {0, 0, 5, 150}) {
    std::this_thread::sleep_for(std::chrono::milliseconds(pause));
    std::atomic<int> done{0};
    on_two_threads([&] { ++done; });
    CHECK(done == 2);
  }
}

TEST_CASE("a worker rounds as its caller does") {
  for (const int mode : {FE_UPWARD, FE_TONEAREST}) {
    std::fesetround(mode);
    std::atomic<int> alike{0};
    on_two_threads([&] { alike += static_cast<int>(std::fegetround() == mode); });
    CHECK(alike == 2);
  }
}
