#include "backends/gpu/fusion/survey.h"

#include <algorithm>

#include "ir/walk.h"
#include "ops/op_def.h"
#include "runtime/partition/partition.h"
#include "runtime/program.h"

namespace tenon::gpu {

Survey::Survey(const Graph& graph) : nodes_(AllNodes(graph)) {
  llvm::DenseMap<const Graph*, size_t> host_nodes_so_far;
  for (const Node* node : nodes_) {
    const bool follows = node->bodies().empty() && IsDeterministic(*node) &&
                         std::ranges::all_of(node->inputs(), [&](const Value* input) {
                           return !input || IsKnown(*input);
                         });
    if (follows || node->Is("Shape") || node->Is("Size"))
      known_.insert(node->outputs().begin(), node->outputs().end());
    size_t& part = host_nodes_so_far[&node->graph()];
    if (IsOnHost(*node) && !IsShapeArithmetic(*node)) ++part;
    const size_t position = places_.size();
    places_[node] = {position, part};
  }
}

size_t Survey::PositionOf(const Node& node) const {
  return node.IsReturn() ? nodes_.size() : places_.lookup(&node).position;
}

bool Survey::InOnePart(const Node& a, const Node& b) const {
  return &a.graph() == &b.graph() && !IsOnHost(a) && !IsOnHost(b) &&
         places_.lookup(&a).part == places_.lookup(&b).part;
}

bool Survey::IsShapeArithmetic(const Node& node) const {
  return std::ranges::all_of(node.outputs(), [&](const Value* result) {
    const Dim count = result->type().ElementCount();
    return IsKnown(*result) && count.IsNumber() && count.number() <= kMaxFoldedElements;
  });
}

}  // namespace tenon::gpu
