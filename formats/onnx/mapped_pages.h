// Keeps a mapped model from staying resident beside the copies and rewrites of its weights.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "support/files.h"

namespace tenon::onnx_format {

// A pointer to `bytes` that keeps `file` mapped, and gives their pages back when it is released.
std::shared_ptr<const std::byte> ShareMapped(const MappedFile& file, std::string_view bytes);

// Copies `bytes`, which must lie in a mapped file, and gives their pages back as it goes.
void CopyMapped(std::string_view bytes, std::byte* destination);

}  // namespace tenon::onnx_format
