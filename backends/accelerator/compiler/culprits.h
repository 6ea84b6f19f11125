// Finds the nodes for whose sake a compiler refuses a part.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "backends/accelerator/compiler/vendor_compiler.h"
#include "backends/accelerator/parts.h"

namespace tenon::accelerator {

struct Culprit {
  // In one of the parts.
  const Node* node;
  CompilerRefusal refusal;
};

// `refused` is one of `parts`, and `words` is why. The result is never empty. It may hold nodes of
// the other parts, and need not hold all that are at fault. Throws External if the compiler takes
// nothing at all, or has stopped working.
std::vector<Culprit> FindCulprits(VendorCompiler& compiler, const Profile& profile,
                                  std::span<const PartModel> parts, const PartModel& refused,
                                  const std::string& words);

}  // namespace tenon::accelerator
