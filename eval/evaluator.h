#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "eval/kernel.h"
#include "support/verdict.h"

namespace tenon {

// Past either, evaluation throws: ResourceExhausted for size, ExecutionTimeout for steps.
struct EvalLimits {
  // Of any one tensor that is made.
  size_t max_bytes = std::numeric_limits<size_t>::max();
  // Nodes and nested graphs run, each loop iteration counted. Within a graph, a node counts once
  // more for each 64 KiB of its results.
  uint64_t max_steps = std::numeric_limits<uint64_t>::max();
};

// Runs nodes on reference kernels, or through their decompositions. Thread-safe.
class Evaluator {
 public:
  explicit Evaluator(std::shared_ptr<const KernelRegistry> kernels);

  const KernelRegistry& kernels() const { return *kernels_; }

  // Whether the node, and all that is nested in it, has a kernel or a decomposition.
  Verdict Supports(const Node& node) const;

  // `inputs` has one entry per operand. Errors name the node.
  // In this form, the node's nested graphs may capture constants only.
  std::vector<Datum> Run(const Node& node, std::span<const Datum> inputs,
                         const EvalLimits& limits = {}) const;
  std::vector<Datum> Run(const Node& node, std::span<const Datum> inputs,
                         const BodyRunner& run_body, const EvalLimits& limits = {}) const;

  // Runs a main graph. `inputs` has one entry per input; None stands for the input's default.
  std::vector<Datum> Run(const Graph& graph, std::vector<Datum> inputs,
                         const EvalLimits& limits = {}) const;

 private:
  std::shared_ptr<const KernelRegistry> kernels_;
};

}  // namespace tenon
