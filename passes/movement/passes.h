#pragma once

#include "pass_manager/pass.h"

namespace tenon::movement {

PassDef ReshapeChainPass();
PassDef ReshapeSinkPass();
PassDef ShapeArithmeticPass();
PassDef SiblingSlicesPass();
PassDef SliceConcatChainPass();
PassDef TransposeSinkPass();

}  // namespace tenon::movement
