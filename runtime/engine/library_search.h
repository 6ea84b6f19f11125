// Where the libraries of engines and of GPUs' makers are looked for.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "support/shared_library.h"

namespace tenon {

// The paths under `folder` that the shell's `pattern` matches, sorted.
std::vector<std::string> Glob(std::string_view folder, const std::string& pattern);

// What to ask the loader for, in order: each file called `name`, or that and a version, that lies
// in a folder of LD_LIBRARY_PATH or in a folder of a Python environment that matches `package`;
// then the bare name, for the loader to look for.
std::vector<std::string> LibraryCandidates(const std::string& name, const std::string& package);

struct EngineLibrary {
  // "ONNX Runtime".
  std::string title;
  // As LibraryCandidates takes them.
  std::string name;
  std::string package;
  // What pip installs it as.
  std::string distribution;
};

// Gives `start` each candidate that loads, until it does not throw. Throws Unavailable, with what
// to install, if none will do.
void StartFirst(const EngineLibrary& engine,
                const std::function<void(const SharedLibrary&)>& start);

}  // namespace tenon
