#include <limits>

#include "ops/fused/fused_ops.h"
#include "ops/graph_builder.h"
#include "ops/type_context.h"

namespace tenon {

void AddAssume(OpRegistry& ops) {
  ops.Add("tenon.Assume")
      .Inputs(1, 2)
      .RequiredAttr("min", Attribute::Kind::kFloat)
      .RequiredAttr("max", Attribute::Kind::kFloat)
      .Attr("where_min", 0.0)
      .Attr("where_below", std::numeric_limits<float>::infinity())
      .RequiredAttr("reason", Attribute::Kind::kString)
      .With(Trait::kElementwise)
      .Types(SameAsInput)
      .Decomposes([](GraphBuilder& builder, const Node& node) {
        return Values{builder.Emit("Identity", {node.input(0)})};
      })
      .Doc(
          "x, which a legalising rewrite relies on to lie in [min, max]. With a second operand, "
          "that holds only where its magnitude is in [where_min, where_below).");
}

}  // namespace tenon
