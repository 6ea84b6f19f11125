#pragma once

#include <optional>
#include <string>

namespace tenon {

// `wanted`, or for 0 one per core that the process may use. Throws InvalidArgument for a number
// that makes no sense.
int ThreadCount(int wanted);

// The whole cores' worth of time, and at least one, that the process's cgroup and those above it
// allow. `root` stands for "/".
std::optional<int> CpuQuota(const std::string& root = "");

}  // namespace tenon
