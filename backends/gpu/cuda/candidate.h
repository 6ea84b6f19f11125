#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "runtime/backend.h"

namespace tenon::cuda {

// The most scratch space that a library's algorithm may ask for.
inline constexpr size_t kMaxWorkspaceBytes = size_t{32} << 20;

// One way to run a node.
struct Candidate {
  // With the library's version. For equal requests on equal devices, it is always the same way.
  std::string name;
  // For the request that it was offered for, with any weight cache. Throws if the library refuses.
  std::function<Kernel(const KernelRequest&)> make;
};

using Candidates = std::vector<Candidate>;

}  // namespace tenon::cuda
