#include "formats/onnx/rejected_nodes.h"

#include "formats/onnx/held_over.h"
#include "ops/rejection.h"
#include "support/errors.h"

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
  } else {
    // As a held-over operator, a standard one is written only where it means what it meant.
    def = OpDef(callee.def ? Format("{}@rejected", callee.def->id)
                           : Format("{}-rejected", HeldOverId(node.op_type, callee.version)));
  }
  defs_[&node] = &def;
  return Reject(AnyForm(def), cause);
}

}  // namespace tenon::onnx_format
