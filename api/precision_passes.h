#pragma once

#include "analysis/target_def.h"
#include "pass_builder/job_settings.h"
#include "pass_builder/pass_builder.h"

namespace tenon {

// A precision is a request for the passes that bring it about. This lists those that the user has
// neither listed nor deleted, where the target wants them, and gives them the settings.
void ListPrecisionPasses(const JobSettings& settings, const TargetDef& target,
                         PassBuilder& builder);

}  // namespace tenon
