#pragma once

#include <llvm/ADT/DenseMap.h>

#include <string>

#include "eval/runner.h"

namespace tenon::precision {

// The largest finite magnitude of each float32 input and result of the main graph.
using Peaks = llvm::DenseMap<const Value*, float>;

// Runs the model on each sample in the .npz file at `path`. Errors name the file.
Peaks Calibrate(const Model& model, const ModelRunner& runner, const std::string& path);

}  // namespace tenon::precision
