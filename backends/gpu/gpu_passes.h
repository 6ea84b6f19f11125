#pragma once

#include <string>
#include <vector>

#include "pass_manager/pass.h"

namespace tenon {

PassDef GpuPartitionPass(std::vector<std::string> host_nodes);
PassDef GpuLayoutPass();
PassDef GpuLibraryPass();

}  // namespace tenon
