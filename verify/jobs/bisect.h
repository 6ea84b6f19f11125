// Finds the rewrite of a job that changes the outputs, and writes a small case that shows it.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "api/config.h"
#include "verify/bisection.h"

namespace tenon {

struct BisectOptions {
  CheckOptions checks = {};
  // If set, this shell command is the judge, by its exit status. Each {} in it stands for the path
  // of an exported model; without one, the path is appended.
  std::string command = {};
  // Where to write the reproducer; empty for none.
  std::string folder = {};
};

struct Reproducer {
  // Paths. There are no inputs if a command is the judge.
  std::string model;
  std::string pipeline;
  std::string inputs;
  size_t nodes = 0;
};

struct BisectResult {
  Bisection bisection;
  // Only one that has been read back, and seen to fail in the same pass.
  std::optional<Reproducer> reproducer = {};
  // Why there is none, if one was asked for.
  std::string no_reproducer = {};
  // As in Verified; empty if a command is the judge.
  std::string judge = {};
  std::string why = {};
};

// Reads the model once. The default target is "onnx".
BisectResult Bisect(const Config& config, const BisectOptions& options);

}  // namespace tenon
