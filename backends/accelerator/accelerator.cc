#include "backends/accelerator/accelerator.h"

namespace tenon {

Accelerator AcceleratorOf(const PassEnvironment& environment) {
  const auto* profile = environment.target.properties.Find<std::shared_ptr<const Profile>>();
  if (!profile) return {};
  const auto* opset = environment.target.properties.Find<RequestedOpset>();
  if (!opset || opset->number < (*profile)->min_opset || opset->number > (*profile)->max_opset)
    return {*profile, environment.host_nodes};
  auto narrowed = std::make_shared<Profile>(**profile);
  narrowed->min_opset = narrowed->max_opset = opset->number;
  return {std::move(narrowed), environment.host_nodes};
}

const Profile* ProfileOf(const Target& target) {
  const auto* profile = target.properties.Find<std::shared_ptr<const Profile>>();
  return profile ? profile->get() : nullptr;
}

}  // namespace tenon
