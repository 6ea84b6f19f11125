#include "backends/accelerator/accelerator.h"

#include "support/errors.h"

namespace tenon {

void AddAcceleratorPasses(PassRegistry&, const Accelerator&) {}
std::shared_ptr<const Backend> MakeSimulatedBackend(const Accelerator&,
                                                    std::shared_ptr<const Backend>) {
  throw Unimplemented("not built yet");
}

}  // namespace tenon
