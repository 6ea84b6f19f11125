#pragma once

namespace tenon {

class Registry;

// "cpu", with its passes.
void AddCpuTarget(Registry& registry);

}  // namespace tenon
