#pragma once

#include "pass_manager/pass.h"

namespace tenon {

PassDef ContribLowerPass();

}  // namespace tenon
