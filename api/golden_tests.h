// Runs the models in a folder through their pipelines, against stored graphs.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tenon {

struct GoldenCase {
  // The model's path within the folder.
  std::string name;
  std::string model;
  // Empty for the defaults.
  std::string pipeline;
  std::string golden;
};

// Each NAME.onnx and NAME.onnxtxt at any depth, in order of name. Its pipeline is NAME.json, or
// else the nearest pipeline.json from its folder up to `folder`; its stored graph is NAME.golden.
// Throws NotFound if there is no model.
std::vector<GoldenCase> FindGoldenCases(const std::string& folder);

struct GoldenResult {
  enum class Status : std::uint8_t { kPassed, kUpdated, kDiffers, kMissing };

  Status status;
  // From the stored graph to the present one.
  std::string diff = {};
};

// With `update`, a graph that differs or is missing is stored.
GoldenResult RunGoldenCase(const GoldenCase& test, bool update);

}  // namespace tenon
