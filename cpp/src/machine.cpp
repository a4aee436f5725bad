#include "machine.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <memory>
#include <new>
#include <sstream>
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

#ifdef __GLIBC__
/// Until it has seen a large block freed, glibc hands all but 128 kB back to the system after each
/// call; see mallopt(3). Faulting those pages in again would double the time of a mid-sized fit.
[[maybe_unused]] const bool large_block_freed = []() noexcept {
  char* volatile block = new (std::nothrow) char[8 << 20];
  delete[] block;
  return true;
}();
#endif

/// The positive number at `position` in a control-group file. "max" and -1 mean no limit.
double control_value(const std::string& path, int position = 0) {
  std::ifstream file(path);
  double value = 0;
  for (int i = 0; i <= position; ++i) file >> value;
  return file && value > 0 ? value : unlimited;
}

/// Lowers `limits` to those of the group in `folder`.
void tighten(detail::GroupLimits& limits, const std::string& folder) {
  const auto take_quota = [&](double quota, double period) {
    if (period != unlimited) limits.cpus = std::min(limits.cpus, std::ceil(quota / period));
  };
  take_quota(control_value(folder + "/cpu.max"), control_value(folder + "/cpu.max", 1));
  take_quota(control_value(folder + "/cpu.cfs_quota_us"),
             control_value(folder + "/cpu.cfs_period_us"));
  limits.bytes = std::min({limits.bytes, control_value(folder + "/memory.max"),
                           control_value(folder + "/memory.limit_in_bytes")});
}

/// The path of this process's group in the hierarchy that is mounted with this type and options.
/// A line of `file` reads "id:controllers:path", and version 2 names no controllers.
std::string own_group(const std::string& file, const std::string& type,
                      const std::string& options) {
  std::ifstream lines(file);
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(lines, id, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, path)) {
    const bool listed = ("," + options + ",").find("," + controllers + ",") != std::string::npos;
    if (type == "cgroup2" ? controllers.empty() : listed) return path;
  }
  return "";
}

const detail::GroupLimits& own_limits() {
  static const detail::GroupLimits limits = detail::group_limits();
  return limits;
}

double allowed_cpus() {
#ifdef __linux__
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) == 0) return CPU_COUNT(&set);
#endif
  return std::thread::hardware_concurrency();
}

}  // namespace

detail::GroupLimits detail::group_limits(const std::string& root) {
  GroupLimits limits{unlimited, unlimited};
  std::ifstream mounts(root + "/proc/self/mountinfo");
  // A line reads "id parent device top folder ... - type source options"; see proc(5).
  for (std::string line; std::getline(mounts, line);) {
    const std::size_t dash = line.find(" - cgroup");
    if (dash == std::string::npos) continue;
    std::string skipped, top, folder, type, options;  // NOLINT(readability-isolate-declaration)
    std::istringstream(line) >> skipped >> skipped >> skipped >> top >> folder;
    std::istringstream(line.substr(dash)) >> skipped >> type >> skipped >> options;
    // A container may see only the groups from `top` down.
    std::string path = own_group(root + "/proc/self/cgroup", type, options) + '/';
    if (top != "/") top += '/';
    path = path.rfind(top, 0) == 0 ? path.substr(top.size() - 1) : "/";
    folder.insert(0, root);
    for (std::size_t end = 0; end != std::string::npos; end = path.find('/', end + 1)) {
      tighten(limits, folder + path.substr(0, end));
    }
  }
  return limits;
}

int default_threads() {
  double threads = std::min(allowed_cpus(), own_limits().cpus);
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
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE)),
      own_limits().bytes);
  rlimit address_space{};
  if (getrlimit(RLIMIT_AS, &address_space) != 0) return installed;
  return std::min(installed, static_cast<double>(address_space.rlim_cur));
#endif
}

}  // namespace gramian
