#include "backends/accelerator/accelerator.h"

#include "backends/accelerator/placement.h"
#include "support/files.h"

namespace tenon {

Accelerator AcceleratorOf(const std::string& target, const JobSettings& settings) {
  if (!NamesProfile(target)) return {};
  // It is read only if a limit needs it, but a wrong path is an error in any case.
  if (!settings.calibration.empty()) MapFile(settings.calibration);
  return {LoadProfile(target), settings.host_nodes};
}

void AddAcceleratorPasses(PassRegistry& passes, const Accelerator& accelerator) {
  passes.Add(AcceleratorPartitionPass(accelerator));
}

}  // namespace tenon
