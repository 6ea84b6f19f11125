// Finds the fastest way to run one request, of those that give the generated kernel's results.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "backends/gpu/cuda/libraries.h"

namespace tenon::cuda {

inline constexpr const char* kGeneratedKernel = "the generated kernel";

struct Choice {
  // A candidate's.
  std::string name = kGeneratedKernel;
  Algorithm algorithm = {};
};

struct Outcome {
  Choice winner = {};
  // Whether a library had any algorithm to enter.
  bool was_contested = false;
  // Set if some could not be tried for want of memory.
  std::optional<Error> shortage = {};
};

// Logs what it finds. Throws ResourceExhausted if the operands do not fit, and Unavailable if a
// candidate stops the device.
Outcome HoldContest(const std::shared_ptr<const Context>& context, const KernelRequest& request,
                    const Offers& offers, const Kernel& generated);

}  // namespace tenon::cuda
