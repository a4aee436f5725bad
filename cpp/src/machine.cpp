#include "machine.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <memory>
#include <thread>

#ifdef _WIN32
#define NOMINMAX
#include <windows.h>
#else
#include <sys/resource.h>
#include <unistd.h>
#endif
#ifdef __linux__
#include <sched.h>
#include <sys/mman.h>
#endif

#include "gramian/execution.hpp"

namespace gramian {
namespace {

constexpr double unlimited = std::numeric_limits<double>::infinity();

/// The positive number at `position` in a control-group file. "max" and -1 mean no limit.
double control_value(const char* path, int position = 0) {
  std::ifstream file(path);
  double value = 0;
  for (int i = 0; i <= position; ++i) file >> value;
  return file && value > 0 ? value : unlimited;
}

double cpu_quota() {
  const auto ratio = [](double quota, double period) {
    return quota == unlimited || period == unlimited ? unlimited : std::ceil(quota / period);
  };
  return std::min(
      ratio(control_value("/sys/fs/cgroup/cpu.max"), control_value("/sys/fs/cgroup/cpu.max", 1)),
      ratio(control_value("/sys/fs/cgroup/cpu/cpu.cfs_quota_us"),
            control_value("/sys/fs/cgroup/cpu/cpu.cfs_period_us")));
}

double allowed_cpus() {
#ifdef __linux__
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) == 0) return CPU_COUNT(&set);
#endif
  return std::thread::hardware_concurrency();
}

}  // namespace

int default_threads() {
  static const double quota = cpu_quota();
  double threads = std::min(allowed_cpus(), quota);
  if (const char* text = std::getenv("OMP_NUM_THREADS")) {  // NOLINT(concurrency-mt-unsafe)
    const long asked = std::strtol(text, nullptr, 10);
    if (asked > 0) threads = std::min(threads, static_cast<double>(asked));
  }
  return std::max(1, static_cast<int>(threads));
}

std::string detail::gigabytes(double bytes) {
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "%.1f GB", bytes / 1e9);  // NOLINT(*-vararg,cert-*)
  return text.data();
}

void detail::prefer_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t huge_page = 1 << 21;
  if (bytes >= 2 * huge_page && std::align(huge_page, huge_page, start, bytes) != nullptr) {
    madvise(start, bytes / huge_page * huge_page, MADV_HUGEPAGE);
  }
#endif
}

double detail::memory_limit() {
#ifdef _WIN32
  MEMORYSTATUSEX status{sizeof status};
  return GlobalMemoryStatusEx(&status) ? static_cast<double>(status.ullTotalPhys) : unlimited;
#else
  static const double installed = std::min(
      {static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE)),
       control_value("/sys/fs/cgroup/memory.max"),
       control_value("/sys/fs/cgroup/memory/memory.limit_in_bytes")});
  rlimit address_space{};
  if (getrlimit(RLIMIT_AS, &address_space) != 0) return installed;
  return std::min(installed, static_cast<double>(address_space.rlim_cur));
#endif
}

}  // namespace gramian
