#include "ops/fused/engine.h"

#include "ir/walk.h"
#include "ops/fused/fused_ops.h"
#include "ops/graph_builder.h"
#include "ops/interfaces.h"
#include "ops/type_context.h"
#include "support/make_error.h"

namespace tenon {
namespace {

void CheckPart(const Node& node) {
  const Graph& part = node.body(kEngineBody);
  if (part.inputs().size() != node.inputs().size() ||
      part.outputs().size() != node.outputs().size() ||
      std::ranges::count(node.inputs(), nullptr) > 0) {
    throw InvalidArgument("its operands and results are not those of its nested graph");
  }
  if (!Captures(node).empty()) throw InvalidArgument("its nested graph reads values from outside");
}

std::vector<Type> PartInputs(TypeContext& context, const Graph& /*part*/, bool /*typed*/) {
  std::vector<Type> types(context.input_count());
  for (size_t index = 0; index < types.size(); ++index) types[index] = context.In(index);
  return types;
}

void PartOutputs(TypeContext& context) {
  const Values& outputs = context.node().body(kEngineBody).outputs();
  for (size_t index = 0; index < outputs.size(); ++index)
    context.Set(index, outputs[index]->type());
}

}  // namespace

void AddEngine(OpRegistry& ops) {
  ops.Add(kEngineOp)
      .Inputs(0, kVariadic)
      .Outputs(1, kVariadic)
      .RequiredAttr("engine", Attribute::Kind::kString)
      .OptionalAttr("options", Attribute::Kind::kStrings)
      .Form(CheckPart)
      .BodyTypes(PartInputs)
      .Types(PartOutputs)
      .Decomposes([](GraphBuilder& builder, const Node& node) {
        return builder.Inline(node.body(kEngineBody), node.inputs());
      })
      .Implements(Grouping{})
      .Doc(
          "The results of its nested graph, which `engine` runs whole. Each of `options` is a "
          "NAME=VALUE for the engine. A file holds the nested nodes in its place.");
}

}  // namespace tenon
