// Binds one instruction to the sizes of its operands.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/program_state.h"

namespace tenon {

struct Binding {
  std::vector<TensorSpec> inputs;
  // They all have contents if binding could work them out; the kernel is then empty.
  std::vector<TensorSpec> outputs = {};
  Kernel kernel = {};
  std::string_view backend = {};
  // Where the kernel's buffers lie.
  bool on_device = false;
};

// Whether each of these operands has contents, or is left out.
bool AreKnown(const std::vector<size_t>& indices, const std::vector<TensorSpec>& specs);

// Empty unless the type rule gives each result a fixed shape.
std::optional<std::vector<TensorSpec>> InferSpecs(const Node& node,
                                                  const std::vector<TensorSpec>& inputs);

// Null if the results' shapes, or the kernel, depend on contents that `inputs` does not give.
std::shared_ptr<const Binding> Bind(const Instruction& instruction, std::vector<TensorSpec> inputs,
                                    const ProgramState& program);

// The binding with its kernel's stand-in replaced, if it has one; else the same.
std::shared_ptr<const Binding> Tuned(const Instruction& instruction,
                                     std::shared_ptr<const Binding> binding);

// Whether equal operands give them the same kernel, as the layers of a decoder have.
bool AreTwins(const Instruction& a, const Instruction& b);

// Runs a node on the evaluator. Operands and results are in the layouts they are annotated with.
std::vector<Datum> Evaluate(const Node& node, std::vector<Datum> inputs, const Evaluator& evaluator,
                            const BodyRunner& run_body = {});

}  // namespace tenon
