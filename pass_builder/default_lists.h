#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pass_manager/options.h"

namespace tenon {

// A target's IR list. Throws NotFound, with the nearest name.
std::vector<PassEntry> DefaultPasses(std::string_view target);

// Without the final ir_graph_to_program_pass, which is never stored.
std::vector<std::string> DefaultAnalysisPasses();

// The analysis list `stages` when its target changes: a GPU's has a stage that uploads the weights.
std::vector<std::string> StagesFor(std::string_view target, std::string_view old_target,
                                   std::vector<std::string> stages);

}  // namespace tenon
