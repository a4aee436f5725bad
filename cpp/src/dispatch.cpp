// Choosing the kernels at run time.
#include <atomic>
#include <cstdlib>
#include <stdexcept>

#if defined(GRAMIAN_X86_64) && defined(_MSC_VER)
#include <intrin.h>
#endif

#include "gramian/execution.hpp"
#include "kernels/kernels.hpp"

namespace gramian {
namespace detail {

inline namespace baseline {
void define_kernels(Kernels& table);
}
inline namespace avx2 {
void define_kernels(Kernels& table);
}
inline namespace avx512 {
void define_kernels(Kernels& table);
}

namespace {

#ifdef GRAMIAN_X86_64
struct Features {
  bool avx2;
  bool avx512;
};

Features cpu_features() {
#ifdef _MSC_VER
  int basic[4];
  int extended[4];
  __cpuid(basic, 1);
  __cpuidex(extended, 7, 0);
  const auto has = [](unsigned long long bits, unsigned wanted) {
    return (bits & wanted) == wanted;
  };
  // FMA, XSAVE and AVX; then the registers that the system saves; then AVX2, and F, DQ, BW, VL.
  const unsigned long long saved = has(basic[2], 0x18001000) ? _xgetbv(0) : 0;
  return {has(saved, 0x06) && has(extended[1], 0x20),
          has(saved, 0xe6) && has(extended[1], 0xc0030020)};
#else
  __builtin_cpu_init();
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  return {avx2, avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                    __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")};
#endif
}
#endif

const std::vector<Kernels>& tables() {
  static const std::vector<Kernels> runnable = [] {
    std::vector<Kernels> found;
    baseline::define_kernels(found.emplace_back());
#ifdef GRAMIAN_X86_64
    const Features cpu = cpu_features();
    if (cpu.avx2) avx2::define_kernels(found.emplace_back());
    if (cpu.avx512) avx512::define_kernels(found.emplace_back());
#endif
    return found;
  }();
  return runnable;
}

const Kernels* named(const std::string& name, const std::string& asker) {
  std::string names;
  for (const Kernels& table : tables()) {
    if (name == table.name) return &table;
    names += (names.empty() ? "" : ", ") + std::string(table.name);
  }
  throw std::invalid_argument(asker + " asks for the kernel \"" + name +
                              "\", which is not available on this CPU; choose from " + names);
}

std::atomic<const Kernels*> chosen{nullptr};  // NOLINT(*-avoid-non-const-global-variables)

}  // namespace

const Kernels& kernels() {
  const Kernels* table = chosen.load(std::memory_order_acquire);
  if (table == nullptr) {
    const char* forced = std::getenv("GRAMIAN_KERNEL");  // NOLINT(concurrency-mt-unsafe)
    table = forced != nullptr && *forced != 0 ? named(forced, "GRAMIAN_KERNEL") : &tables().back();
    chosen.store(table, std::memory_order_release);
  }
  return *table;
}

}  // namespace detail

std::vector<std::string> available_kernels() {
  std::vector<std::string> names;
  for (const detail::Kernels& table : detail::tables()) names.emplace_back(table.name);
  return names;
}

std::string kernel() { return detail::kernels().name; }

void use_kernel(const std::string& name) { detail::chosen = detail::named(name, "use_kernel"); }

}  // namespace gramian
