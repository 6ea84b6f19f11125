#include "runtime/lowering.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "eval/evaluator.h"
#include "ir/walk.h"
#include "ops/outline.h"
#include "rewrite/rewriter.h"
#include "runtime/reorders.h"
#include "support/error.h"

namespace tenon {
namespace {

bool IsShapeQuery(const Node& node) {
  return Has(node, Trait::kReadsShapeOnly) && (node.Is("Shape") || node.Is("Size"));
}

bool IsHalf(const Value* value) {
  return value && (value->dtype() == DType::kFloat16 || value->dtype() == DType::kBFloat16);
}

bool CanDecompose(const Node& node) {
  if (!Def(node).decomposition()) return false;
  std::vector<Operand> operands;
  for (const Value* input : node.inputs()) {
    operands.push_back(input ? Operand{&input->type(), input->constant()} : Operand{});
  }
  try {
    OutlineDecomposition(node, operands);
    return true;
  } catch (const Error&) {
    return false;
  }
}

// Each result is rounded back to its own type, so values overflow where the model says they do.
void ComputeInFloat32(Node& node, Rewriter& rewriter) {
  rewriter.Replace(node, [&] {
    Values inputs = node.inputs();
    for (Value*& input : inputs) {
      if (!IsHalf(input)) continue;
      const Layout layout = input->layout();
      input = input->constant()
                  ? rewriter.Constant(input->constant()->Cast(DType::kFloat32), input->name())
                  : rewriter.Emit("Cast", {input}, {{"to", DType::kFloat32}});
      rewriter.SetLayout(*input, layout);
    }
    Values results = rewriter.Clone(node, inputs).outputs();
    for (size_t index = 0; index < results.size(); ++index) {
      const Value& original = *node.output(index);
      rewriter.SetLayout(*results[index], original.layout());
      if (results[index]->dtype() == original.dtype() || !IsHalf(&original)) continue;
      results[index] = rewriter.Emit("Cast", {results[index]}, {{"to", original.dtype()}});
      rewriter.SetLayout(*results[index], original.layout());
    }
    return results;
  });
}

// No pass may fold these, since they tell other runtimes what to quantise. Here they would only
// have the same weights worked out and packed again on every run.
bool DequantizesWeights(const Node& node) {
  const auto fixed = [](const Value* input) { return !input || input->constant(); };
  return node.Is("DequantizeLinear") && !node.output()->IsOutput() &&
         std::all_of(node.inputs().begin(), node.inputs().end(), fixed);
}

void Fold(Node& node, Rewriter& rewriter, const Evaluator& evaluator) {
  std::vector<Datum> inputs;
  for (const Value* input : node.inputs()) inputs.push_back(input ? *input->constant() : Datum());
  const Tensor result = evaluator.Run(node, inputs)[0].tensor();
  rewriter.Replace(node, [&] { return Values{rewriter.Constant(result, node.output()->name())}; });
}

void Legalize(Node& node, Rewriter& rewriter, const Backend& backend, const Evaluator& evaluator) {
  if (DequantizesWeights(node)) return Fold(node, rewriter, evaluator);
  if (NeedsNoKernel(node) || (node.bodies().empty() && backend.Supports(node))) return;
  if (backend.ComputesInFloat32(node) &&
      std::any_of(node.inputs().begin(), node.inputs().end(), IsHalf)) {
    ComputeInFloat32(node, rewriter);
  } else if (CanDecompose(node)) {
    rewriter.Replace(node, [&] { return rewriter.Decompose(node); });
  }
}

// Each round judges the pieces that the one before made.
void LegalizeAll(Rewriter& rewriter, const Backend& backend, const Evaluator& evaluator) {
  constexpr int kMaxRounds = 64;
  const Model& model = rewriter.model();
  uint64_t first_new = 0;
  for (int round = 0; round < kMaxRounds && first_new < model.next_node_id(); ++round) {
    const uint64_t first_unjudged = std::exchange(first_new, model.next_node_id());
    rewriter.ForEachNode([&](Node& node) {
      if (node.id() >= first_unjudged) Legalize(node, rewriter, backend, evaluator);
    });
  }
}

Convention ConventionOf(const Node& node, Backends backends) {
  if (IsShapeQuery(node)) return {.input_layouts = {node.input(0)->layout()}};
  const Backend* backend = BackendFor(node, backends);
  return backend ? backend->ConventionFor(node, node.output()->layout()) : Convention{};
}

}  // namespace

bool NeedsNoKernel(const Node& node) { return IsShapeQuery(node) || Has(node, Trait::kReshapes); }

const Backend* BackendFor(const Node& node, Backends backends) {
  if (NeedsNoKernel(node) || !node.bodies().empty() || node.outputs().empty()) return nullptr;
  for (const auto& backend : backends) {
    if (backend->Supports(node)) return backend.get();
  }
  return nullptr;
}

void Lower(Model& model, Backends backends, const Evaluator& evaluator) {
  Rewriter rewriter(model);
  if (!backends.empty()) LegalizeAll(rewriter, *backends.front(), evaluator);
  ReorderInserter reorders(rewriter);
  rewriter.ForEachNode([&](Node& node) { reorders.Impose(node, ConventionOf(node, backends)); });
  reorders.ImposeOnOutputs(model.graph());
  rewriter.Finish();
}

}  // namespace tenon
