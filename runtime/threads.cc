#include "runtime/threads.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/Threading.h>

#include <algorithm>
#include <fstream>

#include "support/make_error.h"

namespace tenon {
namespace {

// Version 2 has both numbers in one file. No limit is written as "max", or as -1.
std::optional<int> QuotaOfGroup(const std::string& folder) {
  int64_t quota = 0, period = 0;
  std::ifstream(folder + "/cpu.max") >> quota >> period;
  std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
  std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::clamp<int64_t>(quota / period, 1, INT32_MAX));
}

}  // namespace

std::optional<int> CpuQuota(const std::string& root) {
  std::optional<int> least;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // "0::/path" in version 2, and "4:cpu,cpuacct:/path" in version 1.
    auto [controllers, path] = llvm::StringRef(line).split(':').second.split(':');
    if (!controllers.empty() && !llvm::is_contained(llvm::split(controllers, ','), "cpu")) continue;
    const std::string mount =
        root + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    // A container may have its own group mounted as the root, whatever the path says.
    for (; !path.empty(); path = llvm::sys::path::parent_path(path)) {
      if (const auto quota = QuotaOfGroup(mount + path.str()))
        least = std::min(*quota, least.value_or(*quota));
    }
  }
  return least;
}

int ThreadCount(int wanted) {
  constexpr int kMaxThreads = 1024;
  if (wanted < 0 || wanted > kMaxThreads) {
    throw InvalidArgument("cannot run on {} threads", wanted)
        .WithHint(Format("Give 1 to {}, or 0 for one per core.", kMaxThreads));
  }
  if (wanted > 0) return wanted;
  const int cores =
      static_cast<int>(std::min(llvm::heavyweight_hardware_concurrency().compute_thread_count(),
                                llvm::hardware_concurrency().compute_thread_count()));
  return std::min(cores, CpuQuota().value_or(cores));
}

}  // namespace tenon
