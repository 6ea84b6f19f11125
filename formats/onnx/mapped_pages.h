// Keeps a mapped model from staying resident beside the copies and rewrites of its weights.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "support/files.h"

namespace tenon::onnx_format {

// As MapFile. The functions below give the pages of these mappings, and of no other memory, back to
// the system. Such pages stay readable: the next read maps them again.
MappedFile MapWeights(const std::string& path);

// Whether a tensor may stay in `file`. Another program can change or cut a mapped file at any time,
// so only a job that borrows (support/job_files.h) does not copy out of one.
bool MayShare(const MappedFile& file);

// A pointer to `bytes` that keeps `file` mapped, and gives their pages back when it is released.
std::shared_ptr<const std::byte> ShareMapped(const MappedFile& file, std::string_view bytes);

// Hands `bytes` to `consume` piece by piece, and gives each piece's pages back.
void Stream(std::string_view bytes, const std::function<void(std::string_view)>& consume);

}  // namespace tenon::onnx_format
