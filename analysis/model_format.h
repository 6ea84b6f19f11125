#pragma once

#include <cstdint>

#include "analysis/job.h"

namespace tenon {

enum class ModelFormat : std::uint8_t { kOnnx, kPaddle, kCaffe };

// By the names of the model and its weights. What is nothing else is taken for ONNX.
ModelFormat FormatOf(const Job& job);

}  // namespace tenon
