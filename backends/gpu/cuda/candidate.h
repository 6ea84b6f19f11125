#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "runtime/backend.h"

namespace tenon::cuda {

// What a library must keep to on one node.
struct Terms {
  // The most scratch space that an algorithm may ask for.
  size_t workspace_limit;
  // Whether float32 operands may be rounded to TF32.
  bool allows_tf32;
  // Whether the node will be met again at other sizes.
  bool sizes_vary;
};

// One of a library's algorithms with its settings, in numbers that only that library reads. It
// means the same at every size and in every process, on equal devices and versions.
using Algorithm = Ints;

using KernelMaker = std::function<Kernel(const KernelRequest&)>;

// One way to put a node to a library. Its functions take the request that it was offered for, with
// any weight cache. They throw ResourceExhausted if memory is short, and External if the library
// refuses.
struct Candidate {
  // With the library's version.
  std::string name;
  // The algorithms that the library's heuristics favour, of those that keep to the terms.
  std::function<std::vector<Algorithm>()> search;
  // The algorithm may have been found at other sizes.
  std::function<Kernel(const KernelRequest&, const Algorithm&)> make;
  // The generated kernels that `make` puts around the library's call.
  std::vector<KernelMaker> helpers = {};
  // It costs more than another candidate, and is tried only if that one is no good.
  bool is_reserve = false;
};

using Candidates = std::vector<Candidate>;

}  // namespace tenon::cuda
