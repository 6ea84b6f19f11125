// The opaque definitions under which a file's rejected nodes are kept. See ops/rejection.h.
#pragma once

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
  // Throws `cause` if no runtime could take the node either, or if it is a limit or a fault of
  // tenon's own.
  const OpDef& Add(const NodeProto& node, const Callee& callee, const Error& cause);

 private:
  OpRegistry& ops_;
  std::map<const NodeProto*, const OpDef*> defs_;
};

}  // namespace tenon::onnx_format
