#include "backends/accelerator/accelerator.h"

namespace tenon {

Accelerator AcceleratorOf(const PassEnvironment& environment) {
  const auto* profile = environment.target.properties.Find<std::shared_ptr<const Profile>>();
  return profile ? Accelerator{*profile, environment.host_nodes} : Accelerator();
}

const Profile* ProfileOf(const Target& target) {
  const auto* profile = target.properties.Find<std::shared_ptr<const Profile>>();
  return profile ? profile->get() : nullptr;
}

}  // namespace tenon
