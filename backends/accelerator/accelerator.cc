#include "backends/accelerator/accelerator.h"

#include "backends/accelerator/placement.h"
#include "formats/npz/npz.h"
#include "support/files.h"

namespace tenon {

Accelerator AcceleratorOf(const std::string& target, const JobSettings& settings) {
  if (!NamesProfile(target)) return {};
  Accelerator accelerator = {LoadProfile(target), nullptr, settings.host_nodes};
  if (const std::string& path = settings.calibration; !path.empty()) {
    // It is read only if a limit needs it, but a wrong path is an error in any case.
    MapFile(path);
    accelerator.calibration = std::make_shared<Calibration>(path, [path] { return ReadNpz(path); });
  }
  return accelerator;
}

void AddAcceleratorPasses(PassRegistry& passes, const Accelerator& accelerator) {
  passes.Add(AcceleratorPartitionPass(accelerator));
}

}  // namespace tenon
