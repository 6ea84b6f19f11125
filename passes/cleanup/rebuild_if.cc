#include "passes/cleanup/rebuild_if.h"

#include <utility>

namespace tenon::cleanup {

Values RebuildIf(Rewriter& rewriter, const Node& node, Value* condition, bool swapped) {
  std::vector<size_t> kept;
  for (const Value* result : node.outputs()) {
    if (result->use_count() > 0) kept.push_back(result->index());
  }

  NodeSpec spec = {.op = &Def(node), .inputs = {condition}, .output_count = kept.size()};
  for (const std::unique_ptr<Graph>& branch : node.bodies()) {
    const bool is_then = (branch->role() == "then_branch") != swapped;
    spec.bodies.push_back(rewriter.NewBody(is_then ? "then_branch" : "else_branch"));
    GraphBuilder builder(*spec.bodies.back());
    builder.NameGraph(branch->name(), branch->carried());
    const Values all = builder.Inline(*branch, {});
    Values outputs;
    std::vector<Port> ports;
    for (const size_t index : kept) {
      outputs.push_back(all[index]);
      ports.push_back(branch->output_ports()[index]);
    }
    builder.SetOutputs(outputs, std::move(ports));
  }

  const Node& rebuilt = rewriter.EmitNode(std::move(spec));
  Values results(node.outputs().size());
  for (size_t i = 0; i < kept.size(); ++i) results[kept[i]] = rebuilt.output(i);
  return results;
}

}  // namespace tenon::cleanup
