// The user's own build of ONNX Runtime, which is loaded when it is first needed.
#pragma once

#include <string>
#include <vector>

#include "support/verdict.h"

namespace tenon {

struct OnnxRuntimeBuild {
  std::string path;
  // "1.24.1".
  std::string version;
};

// The first build that is new enough: in the folders of LD_LIBRARY_PATH, in the Python environment
// that has tenon, in those that VIRTUAL_ENV and CONDA_PREFIX name, or wherever else the loader
// looks. Its telemetry is off. Throws Unavailable, which says what to install.
const OnnxRuntimeBuild& LoadOnnxRuntime();

// The same as a question.
Verdict OnnxRuntimeLoads();

// Tells the search for engines where the running interpreter keeps its packages.
void SetPythonPath(std::vector<std::string> folders);

}  // namespace tenon
