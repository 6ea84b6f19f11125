#pragma once

#include "pass_manager/pass.h"

namespace tenon {

PassDef GpuBlockedProductPass();
PassDef GpuPartitionPass();
PassDef GpuLayoutPass();
PassDef GpuLibraryPass();

}  // namespace tenon
