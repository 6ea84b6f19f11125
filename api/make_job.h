#pragma once

#include <memory>
#include <string>

#include "analysis/job.h"
#include "api/config.h"

namespace tenon {

// The built-in passes and operators, with the config's own.
std::shared_ptr<const Registry> MakeRegistry(const Config& config);

// A job that is ready for RunStages: every name in both lists has been checked. `default_target`
// is used if the config sets none.
Job MakeJob(const Config& config, const std::string& default_target);

// The model as the IR list would first see it: read, and cut as the config says.
std::unique_ptr<Model> ReadModel(const Config& config);

// For a graph that is neither written nor run: on a CPU or GPU, makes it the one that would run.
void PreviewProgram(Job& job);

}  // namespace tenon
