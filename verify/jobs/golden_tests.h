// Runs the models in a folder through their pipelines, against stored graphs.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "pass_builder/job_settings.h"
#include "verify/verified.h"

namespace tenon {

struct GoldenCase {
  // The model's path within the folder, or else the stored graph's.
  std::string name;
  // Empty for a stored graph that no model has.
  std::string model;
  // Empty for the defaults.
  std::string pipeline;
  std::string golden;
};

// Each ONNX, Paddle and Caffe model at any depth, in order of name, and each stored graph that is
// no model's. A model's pipeline is NAME.pipeline.json or NAME.json, or else the nearest
// pipeline.json from its folder up to `folder`. Its stored graph is NAME.golden; a Paddle or Caffe
// model that shares NAME with another keeps its extension there. Throws NotFound if there is no
// case.
std::vector<GoldenCase> FindGoldenCases(const std::string& folder);

// The cases that a pattern names, with or without the extension, by its folder, or with the shell's
// wildcards; all of them if there is no pattern. Throws NotFound for a pattern that names none.
std::vector<GoldenCase> SelectGoldenCases(std::vector<GoldenCase> cases,
                                          const std::vector<std::string>& patterns);

struct GoldenResult {
  enum class Status : std::uint8_t { kPassed, kUpdated, kDiffers, kMissing, kOrphaned, kWrong };

  Status status;
  // From the stored graph to the present one; or, if it is wrong, how the outputs changed. Its
  // first line is a summary.
  std::string diff = {};
  // Whether it was compared with a graph of format 1, which holds less.
  bool old_format = false;
  // Null unless it was verified.
  std::shared_ptr<const Verified> verified = {};
};

// With `update`, a graph that differs, is missing or has an old format is stored. None is deleted.
// A case is verified first if its settings ask for that, and a wrong one is never stored. `adjust`
// may change the settings of its pipeline file.
GoldenResult RunGoldenCase(const GoldenCase& test, bool update,
                           const std::function<void(JobSettings&)>& adjust = {});

}  // namespace tenon
