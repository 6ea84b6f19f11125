// The two ways in which a program comes to call an engine.
#pragma once

#include <memory>

#include "runtime/delegate.h"

namespace tenon {

struct Job;

// Hands each `tenon.Engine` to its engine, and a profile's parts to the profile's.
std::shared_ptr<const Delegate> MakePartDelegate(const Job& job);

// Hands ONNX Runtime the nodes for which tenon has no kernel, and reports each.
std::shared_ptr<const Delegate> MakeMissingKernelDelegate(const Job& job);

}  // namespace tenon
