#pragma once

#include <cstdint>
#include <string_view>

#include "ir/model.h"

namespace tenon {

// The model's hint, "always" or "never", on whether to use a GPU maker's libraries.
inline constexpr std::string_view kGpuLibraryHint = "gpu_library";

enum class LibraryUse : std::uint8_t { kWhereBetter, kAlways, kNever };

inline LibraryUse LibraryUseOf(const Node& node) {
  const Attribute* hint = node.graph().model().hints().Find(kGpuLibraryHint);
  if (!hint) return LibraryUse::kWhereBetter;
  return hint->AsString() == "never" ? LibraryUse::kNever : LibraryUse::kAlways;
}

}  // namespace tenon
