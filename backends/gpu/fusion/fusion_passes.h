#pragma once

namespace tenon {

class Registry;

// tenon.Region, and the passes that make it.
void AddGpuFusion(Registry& registry);

}  // namespace tenon
