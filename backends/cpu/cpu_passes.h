#pragma once

#include "pass_manager/pass.h"

namespace tenon {

PassDef CpuIntegerProductPass();
PassDef CpuLayoutPass();
PassDef CpuWinogradPass();
PassDef OneDnnPlacementPass();

}  // namespace tenon
