#include "runtime/delegate.h"

#include <algorithm>
#include <utility>

namespace tenon {
namespace {

// In no registry, since only a program holds it.
const OpDef& CallOp() {
  static const auto* const kCall = &(new OpDef("tenon.Delegated"))->With(Trait::kOpaque);
  return *kCall;
}

}  // namespace

Delegation::Delegation(Model& model, Backends backends, const Evaluator& evaluator, int threads)
    : rewriter_(model), backends_(backends), evaluator_(evaluator), threads_(threads) {}

bool Delegation::HasKernel(const Node& node) const {
  return IsDelegated(node) || CanEvaluate(node, evaluator_) ||
         (node.bodies().empty() &&
          std::ranges::any_of(backends_, [&](const auto& one) { return !!RunsOn(node, *one); }));
}

void Delegation::Replace(Node& node, DelegatedCall call, std::span<const Type> types) {
  rewriter_.Replace(node, [&] {
    const Node& made = rewriter_.EmitNode({.op = &CallOp(),
                                           .inputs = node.inputs(),
                                           .attributes = {{"call", calls_.size()}},
                                           .output_count = node.outputs().size()});
    for (size_t index = 0; index < types.size(); ++index) {
      if (Compatible(types[index], node.output(index)->type()))
        GraphBuilder::DeclareType(*made.output(index), types[index]);
    }
    return made.outputs();
  });
  calls_.push_back(std::move(call));
}

bool IsDelegated(const Node& node) { return &node.op() == &CallOp(); }

size_t CallIndex(const Node& node) { return node.Int("call"); }

}  // namespace tenon
