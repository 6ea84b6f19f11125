// The passes of this family.
#pragma once

#include "pass_manager/pass.h"

namespace tenon {

PassDef ConvAffineFusePass();
PassDef ConvBnFusePass();
PassDef FcFusePass();
PassDef MatmulAffineFusePass();
PassDef PadFusePass();

}  // namespace tenon
