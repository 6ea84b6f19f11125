#pragma once

#include "paddle_tensor.h"

namespace paddle_infer {

// Throws Unimplemented for a type that Paddle's API has no name for.
DataType ToDataType(tenon::DType dtype);

}  // namespace paddle_infer
