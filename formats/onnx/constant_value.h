// The forms in which a Constant node may spell its tensor.
#pragma once

#include "formats/onnx/tensor_reader.h"
#include "ir/attribute.h"

namespace tenon::onnx_format {

// What a Constant node with these attributes holds.
Tensor ConstantValue(const Attributes& attributes, const TensorReader& tensors);

}  // namespace tenon::onnx_format
