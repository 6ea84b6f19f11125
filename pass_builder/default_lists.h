#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pass_manager/pass_registry.h"

namespace tenon {

// A target's IR list.
std::vector<PassEntry> DefaultPasses(std::string_view target);

inline void DropUnregistered(std::vector<PassEntry>& list, const PassRegistry& registry) {
  for (PassEntry& entry : list) DropUnregistered(entry.group, registry);
  std::erase_if(
      list, [&](const PassEntry& entry) { return !entry.IsGroup() && !registry.Find(entry.name); });
}

// Without the final ir_graph_to_program_pass, which is never stored.
std::vector<std::string> DefaultAnalysisPasses();

}  // namespace tenon
