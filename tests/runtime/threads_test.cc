#include "runtime/threads.h"

#include <map>

#include "support/files.h"
#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

std::optional<int> QuotaWith(const std::string& membership,
                             const std::map<std::string, std::string>& files) {
  const TempDir root;
  const auto write = [&](const std::string& path, const std::string& text) {
    CreateDirectories(root / path.substr(0, path.rfind('/')));
    WriteFile(root / path, text);
  };
  write("proc/self/cgroup", membership);
  for (const auto& [path, text] : files) write("sys/fs/cgroup/" + path, text);
  return CpuQuota(root / "");
}

TEST_CASE("the tightest quota of a cgroup and those above it holds, in whole cores") {
  CHECK(QuotaWith("0::/pod/app\n", {{"pod/cpu.max", "250000 100000\n"},
                                    {"pod/app/cpu.max", "800000 100000\n"},
                                    {"other/cpu.max", "100000 100000\n"}}) == 2);
  CHECK(QuotaWith("0::/\n", {{"cpu.max", "50000 100000\n"}}) == 1);
  CHECK(QuotaWith("0::/\n", {{"cpu.max", "max 100000\n"}}) == std::nullopt);
  CHECK(QuotaWith("", {}) == std::nullopt);
}

TEST_CASE("a container's quota is found in version 1, where its group is mounted as the root") {
  const std::string membership = "5:cpuset:/x\n4:cpu,cpuacct:/docker/1f\n0::/\n";
  CHECK(QuotaWith(membership, {{"cpu/cpu.cfs_quota_us", "300000\n"},
                               {"cpu/cpu.cfs_period_us", "100000\n"}}) == 3);
  CHECK(QuotaWith(membership, {{"cpu/cpu.cfs_quota_us", "-1\n"},
                               {"cpu/cpu.cfs_period_us", "100000\n"}}) == std::nullopt);
}

}  // namespace
}  // namespace tenon::testing
