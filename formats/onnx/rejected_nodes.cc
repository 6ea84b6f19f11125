#include "formats/onnx/rejected_nodes.h"

#include <algorithm>

#include "formats/onnx/held_over.h"
#include "formats/onnx/standard.h"
#include "ops/rejection.h"
#include "support/make_error.h"

namespace tenon::onnx_format {

const OpDef* RejectedNodes::Find(const NodeProto& node) const {
  const auto found = defs_.find(&node);
  return found == defs_.end() ? nullptr : found->second;
}

const OpDef& RejectedNodes::Add(const NodeProto& node, const Callee& callee, const Error& cause) {
  const bool is_call = callee.def && FunctionOf(*callee.def);
  const bool is_verdict = cause.category() == ErrorCategory::kInvalidArgument ||
                          cause.category() == ErrorCategory::kUnimplemented;
  if (!is_verdict || (node.domain == "tenon" && !is_call)) throw Error(cause);

  // Nodes of one operator share an id, by which no pass knows them, but not a definition.
  OpDef& def = ops_.Add(Format("rejected node {}", defs_.size()));
  if (is_call) {
    def = *callee.def;
  } else if (callee.version != 0) {
    // As a held-over operator, a standard one is written only where it means what it meant.
    def = OpDef(Format("{}-rejected", HeldOverId(node.op_type, callee.version)));
  } else {
    def.id = Format("{}@rejected", callee.def ? callee.def->id : node.op_type);
    def.domain = node.domain;
    def.name = node.op_type;
  }
  defs_[&node] = &def;
  return Reject(AnyForm(def), cause);
}

void RejectedNodes::Note(const Node& node) {
  const auto is_computed = [&](const Value* input) {
    return input && !input->constant() &&
           (input->type().elements || computed_.contains(input->producer()));
  };
  if (!node.bodies().empty() || std::ranges::any_of(node.inputs(), is_computed)) {
    computed_.insert(&node);
  }
}

bool RejectedNodes::IsUnloadable(const Node& node, int64_t version) const {
  return FailsStandardChecks(node, version, /*with_shapes=*/!computed_.contains(&node));
}

}  // namespace tenon::onnx_format
