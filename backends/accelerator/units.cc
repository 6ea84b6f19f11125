#include "backends/accelerator/units.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/STLExtras.h>

#include "backends/accelerator/qdq.h"

namespace tenon::accelerator {
namespace {

bool ServesOnly(const Node& dequantize, const Node& reader) {
  for (const Use& use : dequantize.output()->uses()) {
    if (&use.user() != &reader) return false;
  }
  return true;
}

// A Q that the chip lacks does not hold back the node before it.
QdqGroup WithItsQdq(const Profile& profile, const Node& node, const Evidence& evidence) {
  QdqGroup group = {.body = {&node}};
  for (const Value* input : node.inputs()) {
    const Node* dequantize = DequantizerOf(input);
    if (dequantize && !llvm::is_contained(group.dequantizes, dequantize))
      group.dequantizes.push_back(dequantize);
  }
  if (group.dequantizes.empty()) return group;
  for (const Value* result : node.outputs()) {
    const Node* quantize = QuantizerOf(*result);
    if (quantize && HasConstantScale(*quantize) && Judge(profile, *quantize, evidence).Fits())
      group.quantizes.push_back(quantize);
  }
  return group;
}

// Empty unless `node` is the last that computes in a whole group.
QdqGroup GroupEndingAt(const Node& node) {
  const QdqGroup group = GroupOf(node);
  const Node* last = group.body.empty() ? group.quantizes[0] : group.body.back();
  const auto is_fixed = [](const Node* qdq) { return HasConstantScale(*qdq); };
  return last == &node && !group.unquantized && llvm::all_of(group.quantizes, is_fixed)
             ? group
             : QdqGroup();
}

}  // namespace

void UnshareDequantizes(Rewriter& rewriter) {
  const Graph& graph = rewriter.model().graph();
  rewriter.ForEachNode([&](Node& node) {
    if (!node.Is(kDequantize) || &node.graph() != &graph) return;
    llvm::MapVector<Node*, std::vector<size_t>> operands_of;
    bool is_kept = false;
    for (const Use& use : node.output()->uses()) {
      if (use.user().IsReturn() || &use.user().graph() != &graph) {
        is_kept = true;
      } else {
        operands_of[&use.user()].push_back(use.index());
      }
    }
    for (const auto& entry :
         llvm::drop_begin(operands_of, is_kept || operands_of.empty() ? 0 : 1)) {
      rewriter.Rewrite(*entry.first, [&] {
        Value* own = rewriter.Clone(node, node.inputs()).output();
        for (const size_t index : entry.second) rewriter.SetInput(*entry.first, index, own);
      });
    }
  });
}

std::vector<std::vector<const Node*>> QuantizedUnits(const Profile& profile, const Graph& graph,
                                                     const Evidence& evidence) {
  std::vector<std::vector<const Node*>> units;
  for (const Node& node : graph.nodes()) {
    if (node.Is(kDequantize)) continue;
    QdqGroup group = profile.quantized ? GroupEndingAt(node) : WithItsQdq(profile, node, evidence);
    const std::vector<const Node*>& readers = group.body.empty() ? group.quantizes : group.body;
    std::erase_if(group.dequantizes, [&](const Node* dequantize) {
      return llvm::none_of(readers, [&](const Node* one) { return ServesOnly(*dequantize, *one); });
    });
    std::vector<const Node*> unit = group.Nodes();
    llvm::sort(unit, [](const Node* a, const Node* b) { return a->IsBefore(*b); });
    if (unit.size() > 1) units.push_back(std::move(unit));
  }
  return units;
}

}  // namespace tenon::accelerator
