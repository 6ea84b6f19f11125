#pragma once

#include "pass_manager/pass.h"

namespace tenon {

PassDef ContribFusePass();
PassDef ContribLowerPass();
PassDef ResidualSumPass();

}  // namespace tenon
