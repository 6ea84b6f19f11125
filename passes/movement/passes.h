#pragma once

#include "pass_manager/pass.h"

namespace tenon::movement {

PassDef ImpossibleBranchPass();
PassDef MatmulScalePass();
PassDef ReductionFusePass();
PassDef ReshapeChainPass();
PassDef ReshapeSinkPass();
PassDef ScatterChainPass();
PassDef ShapeArithmeticPass();
PassDef SiblingSlicesPass();
PassDef SliceConcatChainPass();
PassDef SliceHoistPass();
PassDef TransposeSinkPass();

}  // namespace tenon::movement
