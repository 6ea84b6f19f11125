#include "runtime/device/weight_upload.h"

#include <llvm/ADT/STLExtras.h>

#include "ir/walk.h"
#include "runtime/lowering/reorders.h"
#include "runtime/partition/partition.h"
#include "runtime/plan/binding.h"

namespace tenon {
namespace {

// The form of a weight does not depend on the other operands' sizes, so any plausible ones will do.
TensorSpec StandInFor(const Value* value) {
  constexpr int64_t kAnySize = 64;
  if (!value) return {};
  TensorSpec spec{
      value->dtype(), {}, value->layout(), value->constant() ? *value->constant() : Tensor()};
  for (const Dim& size : *value->type().shape) {
    const Dim bound = size.Substitute([](const std::string&) { return Dim(kAnySize); });
    spec.shape.push_back(bound.IsNumber() && bound.number() >= 0 ? bound.number() : kAnySize);
  }
  return spec;
}

bool WillReadWeights(const Node& node, const Backend& backend) {
  const auto is_weight = [](const Value* input) { return input && input->constant(); };
  const auto is_data = [](const Value* input) { return input && !input->constant(); };
  const auto has_rank = [](const Value* input) { return !input || input->type().HasRank(); };
  if (llvm::none_of(node.inputs(), is_weight) || llvm::none_of(node.inputs(), is_data))
    return false;
  if (CostsNoLaunch(node) || IsOnHost(node) || !node.bodies().empty() || !node.output())
    return false;
  return llvm::all_of(node.inputs(), has_rank) && backend.Supports(node);
}

}  // namespace

void UploadWeights(const Model& model, const Backend& backend, WeightCache& weights) {
  for (const Node* node : AllNodes(model.graph())) {
    if (!WillReadWeights(*node, backend)) continue;
    std::vector<TensorSpec> inputs;
    for (const Value* input : node->inputs()) inputs.push_back(StandInFor(input));
    const Convention convention = backend.ConventionFor(*node, node->output()->layout());
    if (!Follows(*node, convention) || !AreKnown(convention.known_inputs, inputs)) continue;
    try {
      if (const auto outputs = InferSpecs(*node, inputs)) {
        backend.UploadWeights({*node, inputs, *outputs, /*threads=*/1, weights});
      }
    } catch (const Error& error) {
      // Anything else means that the node does not take the sizes that were made up for it.
      if (error.category() == ErrorCategory::kResourceExhausted) throw error.At(Describe(*node));
    }
  }
}

}  // namespace tenon
