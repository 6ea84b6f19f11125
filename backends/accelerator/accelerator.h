#pragma once

#include <memory>
#include <string>
#include <vector>
#include "formats/profile/profiles.h"
#include "pass_manager/pass_registry.h"
#include "runtime/backend.h"

namespace tenon {

// What one job says of its accelerator.
struct Accelerator {
  // Null if the job's target is no profile. The passes then change nothing.
  std::shared_ptr<const Profile> profile = {};
  // An `.npz` file of typical inputs; may be empty.
  std::string calibration = {};
  // Source names of the nodes that must stay on the host.
  std::vector<std::string> host_nodes = {};
};

void AddAcceleratorPasses(PassRegistry& passes, const Accelerator& accelerator);

// Computes as the chip would, on `host`, and traps any breach of a limit.
std::shared_ptr<const Backend> MakeSimulatedBackend(const Accelerator& accelerator,
                                                    std::shared_ptr<const Backend> host);

}  // namespace tenon
