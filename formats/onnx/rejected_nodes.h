// The opaque definitions under which a file's rejected nodes are kept. See ops/rejection.h.
#pragma once

#include <llvm/ADT/DenseSet.h>

#include <map>

#include "formats/onnx/operators.h"
#include "support/error.h"

namespace tenon::onnx_format {

class RejectedNodes {
 public:
  // `ops` is the model's own registry, and gains the definitions.
  explicit RejectedNodes(OpRegistry& ops) : ops_(ops) {}

  // Null unless `node` has been rejected.
  const OpDef* Find(const NodeProto& node) const;
  // Throws `cause` if it is a limit or a fault of tenon's own, or if the operator is tenon's.
  const OpDef& Add(const NodeProto& node, const Callee& callee, const Error& cause);

  // Takes note of each node that is read, in order.
  void Note(const Node& node);
  // Whether runtimes refuse to load `node`, a rejected one, as that version of a standard operator.
  bool IsUnloadable(const Node& node, int64_t version) const;

 private:
  OpRegistry& ops_;
  std::map<const NodeProto*, const OpDef*> defs_;
  // Nodes whose shapes may follow from computed values or nested graphs, which a runtime does not
  // see until it runs them.
  llvm::DenseSet<const Node*> computed_;
};

}  // namespace tenon::onnx_format
