#pragma once

#include "pass_manager/pass.h"

namespace tenon {

PassDef CpuBlockedProductPass();
PassDef CpuConcatSplitPass();
PassDef CpuExpandDepthwiseFusePass();
PassDef CpuFloat16Pass();
PassDef CpuGateWeightsPass();
PassDef CpuIntegerProductPass();
PassDef CpuLayoutPass();
PassDef CpuQuantizedActivationPass();
PassDef CpuQuantizedProductPass();
PassDef CpuWinogradPass();

}  // namespace tenon
