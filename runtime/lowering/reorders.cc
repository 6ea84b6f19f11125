#include "runtime/lowering/reorders.h"

#include <algorithm>

#include "ir/walk.h"
#include "runtime/lowering/layout.h"

namespace tenon {
namespace {

Layout ReadLayout(const Convention& convention, size_t input) {
  return input < convention.input_layouts.size() ? convention.input_layouts[input] : Layout::kPlain;
}

Layout WrittenLayout(const Convention& convention, const Value& result) {
  return CanHold(convention.output_layout, result.type()) ? convention.output_layout
                                                          : Layout::kPlain;
}

bool IsMisplaced(const Node& node, size_t input, const Convention& convention) {
  return node.input(input) && node.input(input)->layout() != ReadLayout(convention, input);
}

}  // namespace

bool Follows(const Node& node, const Convention& convention) {
  for (size_t input = 0; input < node.inputs().size(); ++input) {
    if (IsMisplaced(node, input, convention)) return false;
  }
  return std::all_of(node.outputs().begin(), node.outputs().end(), [&](const Value* result) {
    return result->layout() == WrittenLayout(convention, *result);
  });
}

void ReorderInserter::Impose(Node& node, const Convention& convention) {
  if (Follows(node, convention)) return;
  rewriter_.Rewrite(node, [&] {
    for (size_t input = 0; input < node.inputs().size(); ++input) {
      if (!IsMisplaced(node, input, convention)) continue;
      rewriter_.SetInput(node, input, InLayout(*node.input(input), ReadLayout(convention, input)));
    }
    for (Value* result : node.outputs())
      rewriter_.SetLayout(*result, WrittenLayout(convention, *result));
  });
}

void ReorderInserter::ImposeOnOutputs(const Graph& graph) {
  for (const Node* node : AllNodes(graph)) {
    for (const auto& body : node->bodies()) Impose(body->returns(), {});
  }
  Impose(graph.returns(), {});
}

Value* ReorderInserter::InLayout(Value& value, Layout layout) {
  const Node* earlier = value.ProducedBy("tenon.Reorder");
  if (earlier && earlier->input(0)->layout() == layout) return earlier->input(0);
  Value*& reordered = made_[{&rewriter_.graph(), &value, layout}];
  if (!reordered || reordered->producer()->erased()) {
    reordered = rewriter_.Emit("tenon.Reorder", {&value});
    rewriter_.SetLayout(*reordered, layout);
  }
  return reordered;
}

}  // namespace tenon
