// All that tenon comes with. Registration is explicit: each call makes a registry of its own.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "eval/kernel.h"
#include "ops/op_registry.h"
#include "pass_builder/job_settings.h"
#include "pass_manager/pass_registry.h"

namespace tenon {

class Backend;

std::shared_ptr<OpRegistry> BuiltinOps();
std::shared_ptr<KernelRegistry> BuiltinKernels();
PassRegistry BuiltinPasses();
// The same passes, of which some depend on the job's target and settings.
PassRegistry BuiltinPasses(const std::string& target, const JobSettings& settings);

// `opset` is the one that the result will be written at; 0 for the model's own.
Target BuiltinTarget(const std::string& name, int64_t opset);

// Runs models on the CPU backend, with no passes.
ModelRunner BuiltinRunner(std::shared_ptr<const Evaluator> evaluator, int threads);

// The backends that run a target's programs, in order of preference.
std::vector<std::shared_ptr<const Backend>> BackendsFor(std::string_view target);
std::vector<std::shared_ptr<const Backend>> BackendsFor(std::string_view target,
                                                        const JobSettings& settings,
                                                        const Logger& logger);

}  // namespace tenon
