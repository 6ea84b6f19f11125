#pragma once

#include <memory>
#include <string>
#include <vector>

#include "formats/profile/load_profile.h"
#include "pass_manager/pass.h"
#include "runtime/backend.h"

namespace tenon {

class Evaluator;

// What one job says of its accelerator.
struct Accelerator {
  // Null if the job's target is no profile. The passes then change nothing.
  std::shared_ptr<const Profile> profile = {};
  // Source names of the nodes that must stay on the host.
  std::vector<std::string> host_nodes = {};
};

// Its profile has only the opset that the job asks for, so that nodes are legalised to fit that.
Accelerator AcceleratorOf(const PassEnvironment& environment);

// Null unless the target is a profile.
const Profile* ProfileOf(const Target& target);

// The chip and then its host, both computed on `host` or else on `evaluator`. They trap any broken
// assumption with OutOfRange. The chip's name ends in " (simulated)".
std::vector<std::shared_ptr<const Backend>> MakeSimulatedBackends(
    const Accelerator& accelerator, std::shared_ptr<const Backend> host,
    std::shared_ptr<const Evaluator> evaluator);

}  // namespace tenon
