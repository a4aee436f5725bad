// Choosing the kernels at run time.
#include <array>
#include <atomic>
#include <cstdlib>
#include <limits>
#include <stdexcept>

#if defined(GRAMIAN_X86_64) && defined(_MSC_VER)
#include <intrin.h>
#elif defined(GRAMIAN_X86_64)
#include <cpuid.h>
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

/// Whether additions run beside two fused multiply-adds: on AMD's Zen 3 (family 25) and later. The
/// model decides, and never a timing, so that a machine's results repeat.
bool has_spare_adders() {
  std::array<int, 4> vendor{};
  std::array<int, 4> model{};
#ifdef _MSC_VER
  __cpuid(vendor.data(), 0);
  __cpuid(model.data(), 1);
#else
  __cpuid(0, vendor[0], vendor[1], vendor[2], vendor[3]);
  __cpuid(1, model[0], model[1], model[2], model[3]);
#endif
  constexpr int amd = 0x68747541;  // "Auth", of "AuthenticAMD".
  return vendor[1] == amd && (model[0] >> 8 & 0xf) + (model[0] >> 20 & 0xff) >= 25;
}
#endif

/// An instruction set's kernels with each kind of panel tile.
struct Choice {
  Choice(void (*define)(Kernels&), bool spare_adders) {
    define(preferred);
    plain = winograd = preferred;
    plain.winograd_columns = std::numeric_limits<Index>::max();
    winograd.winograd_columns = 0;
    if (!spare_adders) preferred = plain;
  }

  Kernels preferred{};
  Kernels plain{};
  Kernels winograd{};
};

const std::vector<Choice>& choices() {
  static const std::vector<Choice> runnable = [] {
    std::vector<Choice> found{{baseline::define_kernels, false}};
#ifdef GRAMIAN_X86_64
    const Features cpu = cpu_features();
    if (cpu.avx2) found.emplace_back(avx2::define_kernels, has_spare_adders());
    if (cpu.avx512) found.emplace_back(avx512::define_kernels, has_spare_adders());
#endif
    return found;
  }();
  return runnable;
}

const Kernels* named(const std::string& name, const std::string& asker) {
  std::string names;
  for (const Choice& choice : choices()) {
    const std::string own = choice.plain.name;
    if (name == own) return &choice.preferred;
    if (name == own + "-plain") return &choice.plain;
    if (name == own + "-winograd") return &choice.winograd;
    names += (names.empty() ? "" : ", ") + own;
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
    table = forced != nullptr && *forced != 0 ? named(forced, "GRAMIAN_KERNEL")
                                              : &choices().back().preferred;
    chosen.store(table, std::memory_order_release);
  }
  return *table;
}

}  // namespace detail

std::vector<std::string> available_kernels() {
  std::vector<std::string> names;
  for (const detail::Choice& choice : detail::choices()) names.emplace_back(choice.plain.name);
  return names;
}

std::string kernel() { return detail::kernels().name; }

void use_kernel(const std::string& name) { detail::chosen = detail::named(name, "use_kernel"); }

}  // namespace gramian
