// Finds a small model on which a command fails as it does on a large one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "api/config.h"
#include "eval/runner.h"
#include "support/shell.h"

namespace tenon {

struct ReduceOptions {
  // For a shell. Each {} stands for the path of a model; without one, the path is appended.
  std::string command;
  // It holds the smallest model so far, unless weights are to be replaced.
  std::string output;
  // If set, a regular expression that the command must print. See verify/reduce/failure.h.
  std::string pattern = {};
  // A run that takes longer has failed; 0 for no limit.
  int64_t seconds = 0;
  bool replace_weights = false;
  // If set, each model has its inputs beside it, in "<path>.npz".
  std::optional<NamedTensors> inputs = {};
  // If set, it is called with each model's path in the command's stead.
  std::function<ShellResult(const std::string&)> check = {};
  // Told what is under way, for a progress line. May be empty.
  std::function<void(const std::string&)> progress = {};
};

struct ReduceResult {
  size_t nodes_before = 0;
  size_t nodes = 0;
  size_t bytes = 0;
  size_t runs = 0;
  std::map<std::string, size_t> operators = {};
  // How the command fails on the result.
  std::string failure = {};
  // The weights that were to be replaced, but that the failure needs.
  std::vector<std::string> kept_weights = {};
};

// Throws PreconditionNotMet unless the command fails on the model as tenon writes it.
ReduceResult Reduce(const Config& config, const ReduceOptions& options);

}  // namespace tenon
