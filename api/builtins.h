// All that tenon comes with. Registration is explicit, and depends on no job.
#pragma once

#include <memory>

#include "analysis/registry.h"

namespace tenon {

// The operators that belong to no one target, for a model that is built by hand.
std::shared_ptr<OpRegistry> BuiltinOps();

// A registry of its own, to add to.
std::shared_ptr<Registry> MakeBuiltins();
// One that is shared, since it never changes.
const std::shared_ptr<const Registry>& Builtins();

// Runs models on the CPU backend, with no passes.
ModelRunner BuiltinRunner(std::shared_ptr<const Evaluator> evaluator, int threads);

}  // namespace tenon
