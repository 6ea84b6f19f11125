#include "ops/node_copier.h"

#include "ir/mutation.h"

namespace tenon {

Value* NodeCopier::CopyOf(Value& value) { return Mutation::Mapped(&value, to_.model(), map_); }

Node& NodeCopier::Copy(const Node& node) { return Mutation::CopyNode(node, to_.returns(), map_); }

Type Declarable(Type type) {
  type.elements.reset();
  if (!type.shape) return type;
  for (Dim& size : *type.shape) {
    if (!size.IsNumber() && !size.symbol()) size = Dim();
  }
  return type;
}

}  // namespace tenon
