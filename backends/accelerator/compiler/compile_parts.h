// Splits a model into parts that a vendor's compiler accepts.
#pragma once

#include <vector>

#include "analysis/job.h"
#include "backends/accelerator/parts.h"

namespace tenon {

struct CompiledParts {
  // In running order, each with what the compiler made of it.
  std::vector<PartModel> parts;
  CompilerRecord record;
};

// For a job whose stages have run, whose target is a profile, and that names a compiler. What the
// compiler refuses is added to the job's profile, and its model is legalised and placed again.
CompiledParts CompileParts(Job& job);

}  // namespace tenon
