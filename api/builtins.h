// All that tenon comes with. Registration is explicit, and depends on no job.
#pragma once

#include <memory>

#include "analysis/registry.h"

namespace tenon {

// A registry of its own, to add to.
std::shared_ptr<Registry> MakeBuiltins();
// One that is shared, since it never changes.
const std::shared_ptr<const Registry>& Builtins();

// Runs models on the CPU backend, with no passes.
ModelRunner BuiltinRunner(std::shared_ptr<const Evaluator> evaluator, int threads);

}  // namespace tenon
