#pragma once

#include <memory>

namespace tenon {

class Backend;

// Runs on any processor, with the best instructions that it has. Its name is "cpu".
std::shared_ptr<const Backend> MakeCpuBackend();
bool IsCpuBackend(const Backend& backend);

}  // namespace tenon
