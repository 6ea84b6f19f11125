#pragma once

#include "pass_manager/pass.h"

namespace tenon {

PassDef GraphVizPass();

}  // namespace tenon
