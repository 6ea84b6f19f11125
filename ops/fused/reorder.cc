#include "ops/fused/fused_ops.h"
#include "ops/graph_builder.h"
#include "ops/type_context.h"

namespace tenon {

void AddReorder(OpRegistry& ops) {
  ops.Add("tenon.Reorder")
      .Inputs(1)
      .Types(SameAsInput)
      .Decomposes([](GraphBuilder& builder, const Node& node) {
        return Values{builder.Emit("Identity", {node.input(0)})};
      })
      .Doc("The operand, moved into the layout that the result is annotated with.");
}

}  // namespace tenon
