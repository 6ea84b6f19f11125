#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tenon::cli {

enum ExitStatus : std::uint8_t {
  kDone = 0,
  kBadInput = 1,
  kBadCommandLine = 2,
  // A comparison or a check found a fault or a difference.
  kFaultFound = 3,
};

// The command line, as typed. Each command accepts only the flags that it uses.
struct Arguments {
  std::string command;
  // For `test`, the folder.
  std::string model;
  std::string other_model;
  std::string output;

  // The pipeline.
  std::string target;
  std::string pipeline;
  std::vector<std::string> passes;
  std::vector<std::string> skip;
  bool no_passes = false;
  // What was given for each of AllSettings(), by its key.
  std::map<std::string, std::vector<std::string>> settings;

  // Running and comparing.
  std::vector<std::string> data;
  int runs = 0;
  std::string check;

  // What is shown.
  std::string report;
  std::string only_pass;
  std::string only_node;
  std::vector<std::string> only_cases;
  bool all = false;
  bool update = false;
  bool json = false;
  bool quiet = false;
  bool verbose = false;

  // Reducing.
  std::string match;
  int timeout = 0;
  bool replace_weights = false;
};

// Empty if there is nothing more to do, after --help or a bad command line; `status` then says
// which.
std::optional<Arguments> ParseArguments(int argc, char** argv, int& status);

}  // namespace tenon::cli
