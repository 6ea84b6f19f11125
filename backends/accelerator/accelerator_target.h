#pragma once

namespace tenon {

class Registry;

// A target for each built-in profile and for each profile file, with the passes that they share.
void AddAcceleratorTargets(Registry& registry);

}  // namespace tenon
