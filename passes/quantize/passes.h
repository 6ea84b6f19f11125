#pragma once

#include "pass_manager/pass.h"

namespace tenon::quantize {

PassDef DynamicQuantizePass();
PassDef Int4QuantizePass();
PassDef OutlierRescalePass();
PassDef StaticQuantizePass();

}  // namespace tenon::quantize
