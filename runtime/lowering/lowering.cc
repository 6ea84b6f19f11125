#include "runtime/lowering/lowering.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "eval/evaluator.h"
#include "ir/walk.h"
#include "ops/outline.h"
#include "rewrite/rewriter.h"
#include "runtime/delegate.h"
#include "runtime/lowering/reorders.h"
#include "runtime/partition/partition.h"
#include "support/error.h"

namespace tenon {
namespace {

// How deep decompositions may nest.
constexpr int kMaxRounds = 64;

bool IsShapeQuery(const Node& node) {
  return Has(node, Trait::kReadsShapeOnly) && (node.Is("Shape") || node.Is("Size"));
}

bool IsHalf(const Value* value) {
  return value && (value->dtype() == DType::kFloat16 || value->dtype() == DType::kBFloat16);
}

// Null if it has none.
std::unique_ptr<Model> DecompositionOf(const Node& node) {
  if (!Def(node).decomposition()) return nullptr;
  try {
    return OutlineDecomposition(node);
  } catch (const Error&) {
    return nullptr;
  }
}

bool RunsInPieces(const Node& node, const Backend& backend, int depth = 0) {
  const std::unique_ptr<Model> pieces = depth < kMaxRounds ? DecompositionOf(node) : nullptr;
  if (!pieces) return false;
  const std::vector<Node*> nodes = AllNodes(pieces->graph());
  return std::all_of(nodes.begin(), nodes.end(), [&](const Node* piece) {
    return CostsNoLaunch(*piece) || !piece->bodies().empty() || backend.Supports(*piece) ||
           RunsInPieces(*piece, backend, depth + 1);
  });
}

// The device is the first backend, if there is another to be the host.
Backends CandidatesFor(const Node& node, Backends backends) {
  return backends.size() > 1 && IsOnHost(node) ? backends.subspan(1) : backends;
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

// A device that partitioning has given such a node computes from the integers.
bool IsPlacedOnDevice(const Node& node, Backends backends) {
  return backends.size() > 1 && !node.placement().empty() && !IsOnHost(node) &&
         backends.front()->Supports(node);
}

void Fold(Node& node, Rewriter& rewriter, const Evaluator& evaluator) {
  std::vector<Datum> inputs;
  for (const Value* input : node.inputs()) inputs.push_back(input ? *input->constant() : Datum());
  const Tensor result = evaluator.Run(node, inputs)[0].tensor();
  rewriter.Replace(node, [&] { return Values{rewriter.Constant(result, node.output()->name())}; });
}

void Legalize(Node& node, Rewriter& rewriter, Backends backends, const Evaluator& evaluator) {
  if (DequantizesWeights(node) && !IsPlacedOnDevice(node, backends))
    return Fold(node, rewriter, evaluator);
  if (NeedsNoKernel(node) || IsDelegated(node)) return;
  for (const std::shared_ptr<const Backend>& backend : CandidatesFor(node, backends)) {
    if (node.bodies().empty() && backend->Supports(node)) return;
    if (backend->ComputesInFloat32(node) &&
        std::any_of(node.inputs().begin(), node.inputs().end(), IsHalf)) {
      return ComputeInFloat32(node, rewriter);
    }
    if (backend == backends.back() && evaluator.kernels().Prefers(node.op().id)) return;
    // Pieces on both sides would cost more than the whole on a later backend.
    if (backend == backends.back() ? DecompositionOf(node) != nullptr
                                   : RunsInPieces(node, *backend)) {
      rewriter.Replace(node, [&] { return rewriter.Decompose(node); });
      return;
    }
  }
}

// Each round judges the pieces that the one before made. They stay where the whole was placed.
void LegalizeAll(Rewriter& rewriter, Backends backends, const Evaluator& evaluator) {
  const Model& model = rewriter.model();
  uint64_t first_new = 0;
  for (int round = 0; round < kMaxRounds && first_new < model.next_node_id(); ++round) {
    const uint64_t first_unjudged = std::exchange(first_new, model.next_node_id());
    rewriter.ForEachNode([&](Node& node) {
      if (node.id() < first_unjudged) return;
      const uint64_t first_piece = model.next_node_id();
      Legalize(node, rewriter, backends, evaluator);
      if (model.next_node_id() == first_piece || node.placement().empty()) return;
      const std::vector<Node*> touched = rewriter.touched();
      rewriter.Rewrite(model.graph().returns(), [&] {
        for (Node* piece : touched) {
          if (piece->id() >= first_piece) rewriter.SetPlacement(*piece, node.placement());
        }
      });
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

bool CostsNoLaunch(const Node& node) {
  const auto follows_from_sizes = [](const Value* value) {
    if (!value || value->constant()) return true;
    const std::optional<Dims>& elements = value->type().elements;
    return elements && std::all_of(elements->begin(), elements->end(),
                                   [](const Dim& element) { return element.IsKnown(); });
  };
  return NeedsNoKernel(node) ||
         (node.bodies().empty() && !node.outputs().empty() &&
          std::all_of(node.outputs().begin(), node.outputs().end(), follows_from_sizes));
}

Verdict RunsOn(const Node& node, const Backend& backend) {
  const Verdict verdict = backend.Supports(node);
  return verdict || RunsInPieces(node, backend) ? Verdict(true) : verdict;
}

Verdict CanEvaluate(const Node& node, const Evaluator& evaluator) {
  if (node.bodies().empty() || Has(node, Trait::kOpaque)) return evaluator.Supports(node);
  return evaluator.kernels().Find(node.op().id) || evaluator.Supports(node);
}

const Backend* BackendFor(const Node& node, Backends backends) {
  if (IsDelegated(node)) return nullptr;
  if (NeedsNoKernel(node) || !node.bodies().empty() || node.outputs().empty()) return nullptr;
  for (const auto& backend : CandidatesFor(node, backends)) {
    if (backend->Supports(node)) return backend.get();
  }
  return nullptr;
}

void Lower(Model& model, Backends backends, const Evaluator& evaluator) {
  Rewriter rewriter(model);
  if (!backends.empty()) LegalizeAll(rewriter, backends, evaluator);
  ReorderInserter reorders(rewriter);
  rewriter.ForEachNode([&](Node& node) { reorders.Impose(node, ConventionOf(node, backends)); });
  reorders.ImposeOnOutputs(model.graph());
  rewriter.Finish();
}

}  // namespace tenon
