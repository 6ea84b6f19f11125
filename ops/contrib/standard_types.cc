#include "ops/contrib/standard_types.h"

#include <algorithm>

#include "ops/graph_builder.h"
#include "ops/op_registry.h"
#include "support/make_error.h"

namespace tenon::contrib {

Attributes AttributesFor(const Node& node, const std::string& op) {
  Attributes attributes;
  for (const OpDef::AttrSpec& spec : node.graph().model().ops().Get(op).attribute_specs()) {
    if (const Attribute* value = node.attributes().Find(spec.name))
      attributes.Set(spec.name, *value);
  }
  return attributes;
}

// On a node of its own, which has the defaults of the attributes that `node` lacks.
std::vector<Type> StandardResults(const Node& node, const std::string& op,
                                  const std::vector<Operand>& operands, size_t count) {
  Model scratch(node.graph().model().shared_ops());
  GraphBuilder builder(scratch.graph());
  Values inputs;
  for (const Operand& operand : operands) {
    inputs.push_back(operand.type
                         ? builder.AddInput(Format("operand {}", inputs.size()), *operand.type)
                         : nullptr);
  }
  std::vector<Type> types;
  for (const Value* result : builder.EmitNode(op, inputs, AttributesFor(node, op), count).outputs())
    types.push_back(result->type());
  return types;
}

std::optional<Dims> ShapeInFloats(const TypeContext& context, const std::string& op,
                                  const std::vector<std::optional<Dims>>& shapes) {
  std::vector<Type> types;
  for (const std::optional<Dims>& shape : shapes)
    types.push_back(Type::OfTensor(DType::kFloat32, shape));
  std::vector<Operand> operands;
  for (const Type& type : types) operands.push_back({&type});
  return StandardResults(context.node(), op, operands)[0].shape;
}

std::optional<Dims> ChannelsFirst(std::optional<Dims> shape) {
  if (!shape) return shape;
  if (shape->size() < 3) throw InvalidArgument("an image must have three axes or more");
  std::rotate(shape->begin() + 1, shape->end() - 1, shape->end());
  return shape;
}

std::optional<Dims> ChannelsLast(std::optional<Dims> shape) {
  if (shape) std::rotate(shape->begin() + 1, shape->begin() + 2, shape->end());
  return shape;
}

}  // namespace tenon::contrib
