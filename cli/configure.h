#pragma once

#include <array>
#include <memory>
#include <string>

#include "api/make_job.h"
#include "cli/arguments.h"

namespace tenon::cli {

void ApplySettings(const Arguments& arguments, JobSettings& settings);

// The pipeline file, then the flags. The target is `default_target` unless either sets one.
Config MakeConfig(const Arguments& arguments, const std::string& default_target);

// The job of that config, whose report passes print where the flags say.
Job MakeJob(const Arguments& arguments, const std::string& default_target);

// The model as read, or after the passes if a pipeline flag is given.
std::unique_ptr<Model> ModelToShow(const Arguments& arguments);

// Jobs that have read the two models of `diff` and `compare`. With inputs they are to be run: they
// need their weights, and take the inputs' sizes.
std::array<Job, 2> ReadBoth(Arguments arguments, const NamedTensors* fed);

}  // namespace tenon::cli
