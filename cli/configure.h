#pragma once

#include <memory>
#include <string>

#include "api/make_job.h"
#include "cli/arguments.h"

namespace tenon::cli {

// The pipeline file, then the flags. The target is `default_target` unless either sets one.
Config MakeConfig(const Arguments& arguments, const std::string& default_target);

// The job of that config, whose report passes print where the flags say.
Job MakeJob(const Arguments& arguments, const std::string& default_target);

// The model as read, or after the passes if a pipeline flag is given.
std::unique_ptr<Model> ModelToShow(const Arguments& arguments);

}  // namespace tenon::cli
