// Control groups, as Linux shows them in files.
#include <filesystem>
#include <fstream>
#include <map>

#include "fixtures.hpp"
#include "machine.hpp"

namespace {

gramian::detail::GroupLimits limits_with(const std::map<std::string, std::string>& files) {
  namespace fs = std::filesystem;
  const fs::path root =
      fs::temp_directory_path() / ("gramian-" + std::to_string(std::random_device()()));
  for (const auto& [name, text] : files) {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  }
  const gramian::detail::GroupLimits limits = gramian::detail::group_limits(root.string());
  fs::remove_all(root);
  return limits;
}

}  // namespace

TEST_CASE("version 2 takes the tightest limit among a group's ancestors") {
  const auto limits = limits_with({
      {"proc/self/cgroup", "0::/jobs/7/step:1"},
      {"proc/self/mountinfo",
       "1 0 8:1 / / rw - ext4 /dev/sda rw\n"
       "2 1 0:9 / /groups rw shared:4 - cgroup2 cgroup2 rw,nsdelegate"},
      {"groups/jobs/cpu.max", "800000 100000"},
      {"groups/jobs/7/cpu.max", "250000 100000"},
      {"groups/jobs/7/memory.max", "max"},
      {"groups/jobs/7/step:1/cpu.max", "max 100000"},
      {"groups/jobs/7/step:1/memory.max", "5000"},
      {"groups/jobs/8/memory.max", "10"},
  });
  CHECK(limits.cpus == 3);
  CHECK(limits.bytes == 5000);
}

TEST_CASE("version 1 has a hierarchy for each controller, of which a container sees a part") {
  const auto limits = limits_with({
      {"proc/self/cgroup", "5:cpuset:/other\n4:memory:/box/inner\n3:cpu,cpuacct:/job\n0::/"},
      {"proc/self/mountinfo",
       "2 1 0:8 / /groups/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
       "3 1 0:9 /box /groups/memory rw - cgroup cgroup rw,memory"},
      {"groups/cpu/cpu.cfs_quota_us", "-1"},
      {"groups/cpu/cpu.cfs_period_us", "100000"},
      {"groups/cpu/job/cpu.cfs_quota_us", "100000"},
      {"groups/cpu/job/cpu.cfs_period_us", "50000"},
      {"groups/memory/memory.limit_in_bytes", "9000"},
      {"groups/memory/inner/memory.limit_in_bytes", "7000"},
  });
  CHECK(limits.cpus == 2);
  CHECK(limits.bytes == 7000);
}

TEST_CASE("a system without control groups has no limits") {
  CHECK(std::isinf(limits_with({}).cpus));
  CHECK(std::isinf(limits_with({}).bytes));
}
