// The GPU's kernel generators, by operator.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "backends/gpu/codegen/kernel_writer.h"
#include "ops/fused/activation.h"
#include "runtime/backend.h"

namespace tenon::gpu {

// Writes the statements that dispose of one element of a node's first result, given its logical
// coordinates, which must be in range, and its value. It stores the element, or runs the nodes that
// were fused after this one and stores what they give. It has no barrier, and works in ForLanes.
using Epilogue = std::function<void(KernelWriter&, const Indices& at, const std::string& value)>;

// Every operand and result is a float of up to 32 bits, an integer or a boolean.
Verdict OnDeviceTypes(const Node& node);

struct GeneratorDef {
  // Throws Unimplemented for sizes that it cannot handle.
  std::function<GeneratedKernel(const KernelRequest&, const Epilogue&)> generate;
  std::function<Verdict(const Node&)> supports = OnDeviceTypes;
  // If empty, everything is plain.
  std::function<Convention(const Node&, Layout hint)> convention = {};
  // The first result leaves only through the epilogue, each element once, so nodes can be fused
  // after this one. The generator must then never touch `Output(0)`.
  bool takes_epilogue = false;
  // If not, a node with an operand of no elements goes to the evaluator.
  bool takes_empty_operands = false;
};

// The operator's id; or the key that those with a PointwiseFormula share.
std::string_view RecipeKey(const Node& node);

class GeneratorTable {
 public:
  GeneratorDef& operator[](const std::string& op) { return defs_[op]; }
  // Null if there is none.
  const GeneratorDef* Find(const Node& node) const;

  // As a Backend's.
  Verdict Supports(const Node& node) const;
  Convention ConventionFor(const Node& node, Layout hint) const;
  GeneratedKernel Generate(const KernelRequest& request) const;
  GeneratedKernel Generate(const KernelRequest& request, const Epilogue& epilogue) const;

 private:
  std::map<std::string, GeneratorDef, std::less<>> defs_;
};

// Pointwise operators, movement, reductions and tenon.Region. Call it last: it leaves alone the
// operators that the table has, and a region may start with those of them that take an epilogue.
void AddGeneralKernels(GeneratorTable& table);

// Gives the name of activation(x), for the name of a float.
std::string Activate(KernelWriter& writer, const Activation& activation, const std::string& x);

}  // namespace tenon::gpu
