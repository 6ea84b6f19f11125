#pragma once

#include <cstdint>
#include <string>

namespace tenon {

enum class ModelFormat : std::uint8_t { kOnnx, kPaddle, kCaffe };

// By the path's name, and by whether it is a folder. What is nothing else is taken for ONNX.
ModelFormat FormatOf(const std::string& path);

}  // namespace tenon
