#include "runtime/reorders.h"

#include <algorithm>
#include <vector>

#include "ir/walk.h"
#include "runtime/layout.h"

namespace tenon {

void ReorderInserter::Impose(Node& node, const Convention& convention) {
  const auto needed = [&](size_t index) {
    return index < convention.input_layouts.size() ? convention.input_layouts[index]
                                                   : Layout::kPlain;
  };
  std::vector<size_t> misplaced;
  for (size_t index = 0; index < node.inputs().size(); ++index) {
    const Value* input = node.input(index);
    if (input && input->layout() != needed(index)) misplaced.push_back(index);
  }
  const auto written = [&](const Value* result) {
    return CanHold(convention.output_layout, result->type()) ? convention.output_layout
                                                             : Layout::kPlain;
  };
  const auto annotated = [&](const Value* result) { return result->layout() == written(result); };
  if (misplaced.empty() && std::all_of(node.outputs().begin(), node.outputs().end(), annotated)) {
    return;
  }
  rewriter_.Rewrite(node, [&] {
    for (const size_t index : misplaced) {
      rewriter_.SetInput(node, index, InLayout(*node.input(index), needed(index)));
    }
    for (Value* result : node.outputs()) rewriter_.SetLayout(*result, written(result));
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
