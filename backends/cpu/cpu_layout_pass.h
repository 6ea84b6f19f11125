#pragma once

#include "pass_manager/pass.h"

namespace tenon {

PassDef CpuLayoutPass();

}  // namespace tenon
