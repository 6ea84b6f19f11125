#pragma once

#include <memory>

namespace tenon {

class Backend;
class PassRegistry;

// Runs on any x86-64 processor, with the best instructions that it has. Its name is "cpu".
std::shared_ptr<const Backend> MakeCpuBackend();

void AddCpuPasses(PassRegistry& passes);

}  // namespace tenon
