// Prints the bytes that this machine reads in a second, and its peak double-precision FLOP/s.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <thread>
#include <vector>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace {

#if defined(__AVX512F__)
constexpr int lanes = 8;
#elif defined(__AVX__)
constexpr int lanes = 4;
#else
constexpr int lanes = 2;
#endif
using Vec = double __attribute__((vector_size(8 * lanes)));

template <class Work>
double best_seconds(int threads, Work work) {
  double best = 1e9;
  for (int run = 0; run < 15; ++run) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::thread> crew;
    for (int t = 0; t < threads; ++t) crew.emplace_back(work, t);
    for (std::thread& member : crew) member.join();
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    best = std::min(best, took.count());
  }
  return best;
}

template <int Count>
void keep(const Vec (&sums)[Count]) {
  for (const Vec& sum : sums) {
    for (int lane = 0; lane < lanes; ++lane) [[maybe_unused]]
      const volatile double kept = sum[lane];
  }
}

double bandwidth(int threads) {
  constexpr long bytes = 1L << 29;
  constexpr int streams = 4;
  const long length = bytes / static_cast<long>(sizeof(Vec)) / threads / streams;
  const std::unique_ptr<Vec, decltype(&std::free)> memory(
      static_cast<Vec*>(std::aligned_alloc(1 << 21, bytes)), std::free);
#ifdef __linux__
  madvise(memory.get(), bytes, MADV_HUGEPAGE);  // As NumPy does for large arrays.
#endif
  std::fill_n(memory.get(), bytes / sizeof(Vec), Vec{} + 1);
  return bytes / best_seconds(threads, [&](int thread) {
           const Vec* values = memory.get() + thread * streams * length;
           Vec sums[streams] = {};
           for (long i = 0; i < length; ++i) {
             for (int s = 0; s < streams; ++s) sums[s] += values[s * length + i];
           }
           keep(sums);
         });
}

double flops(int threads) {
  constexpr long steps = 10'000'000;
  constexpr int chains = 12;
  const volatile double factor = 0.5;
  return 2.0 * lanes * chains * steps * threads / best_seconds(threads, [&](int) {
           const Vec a = Vec{} + factor;
           Vec sums[chains];
           for (int c = 0; c < chains; ++c) sums[c] = a + c;
           for (long i = 0; i < steps; ++i) {
             for (Vec& sum : sums) sum = sum * a + a;
           }
           keep(sums);
         });
}

}  // namespace

int main(int, char** arguments) {
  const int threads = std::atoi(arguments[1]);
  std::printf("%g %g\n", bandwidth(threads), flops(threads));
}
