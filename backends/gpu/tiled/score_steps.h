// The steps that attention applies to its scores, as text.
#pragma once

#include <span>
#include <string>

#include "backends/gpu/codegen/kernel_writer.h"
#include "backends/gpu/problems/attention.h"

namespace tenon::gpu {

// Gives the name of what `step` makes of a score, for the names of its operands' elements.
//
// A float16 mask of half the type's range or more stands for a huge one: it is the type's lowest
// value, or what mixed precision leaves of float32's. It swamps the score here as that would, so a
// query whose keys are all masked weighs them equally.
std::string ApplyStep(KernelWriter& writer, const AttentionProblem::Step& step,
                      const std::string& score, std::span<const std::string> operands);

}  // namespace tenon::gpu
