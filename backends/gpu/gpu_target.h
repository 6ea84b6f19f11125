#pragma once

namespace tenon {

class Registry;

// "cuda" and "opencl", with the operator and the passes that they share.
void AddGpuTargets(Registry& registry);

}  // namespace tenon
