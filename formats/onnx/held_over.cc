#include "formats/onnx/held_over.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "formats/onnx/standard.h"
#include "formats/onnx/upgrade.h"
#include "ops/graph_builder.h"
#include "ops/type_context.h"
#include "support/errors.h"

namespace tenon::onnx_format {
namespace {

int64_t KnownRank(const Value* value) {
  if (value->rank() < 0) throw Unimplemented("the rank of {} is unknown", Describe(*value));
  return value->rank();
}

// `value` with `count` more axes of size 1 at the end.
Value* WithTrailingAxes(GraphBuilder& b, Value* value, int64_t count) {
  Ints axes;
  for (int64_t axis = -count; axis < 0; ++axis) axes.push_back(axis);
  return axes.empty() ? value : b.Emit("Unsqueeze", {value, b.IntList(axes)});
}

// Normalises over all the axes from `axis` on.
Values FlatteningSoftmax(GraphBuilder& b, const Node& node) {
  Value* x = node.input(0);
  const std::string& op = node.op().name;
  int64_t axis = node.Int("axis");
  if (x->type().HasRank()) {
    axis = NormalizeAxis(axis, x->rank());
    const Dims& shape = *x->type().shape;
    if (std::all_of(shape.begin() + axis + 1, shape.end(), [](const Dim& d) { return d == 1; })) {
      return {b.Emit(op, {x}, {{"axis", axis}})};
    }
  }
  Value* rows = b.Emit(op, {b.Emit("Flatten", {x}, {{"axis", axis}})}, {{"axis", 1}});
  Attributes attributes;
  if (x->type().ElementCount() == 0) attributes.Set("allowzero", 1);
  return {b.Emit("Reshape", {rows, b.Emit("Shape", {x})}, attributes)};
}

// Enlarging and shrinking round in opposite directions, so each gets a node.
Values NearestResize(GraphBuilder& b, const Node& node, const Values& inputs) {
  Draft draft{"Resize", inputs, node.attributes()};
  if (Upgrade(draft, 10, b)) return {b.Emit(draft.op, draft.inputs, draft.attributes)};
  Value* result = inputs[0];
  for (const bool enlarge : {false, true}) {
    Value* scales = nullptr;
    if (const Tensor* constant = inputs[1]->constant()) {
      std::vector<double> values = constant->ToDoubles();
      for (double& value : values) value = enlarge ? std::max(value, 1.0) : std::min(value, 1.0);
      scales = b.Constant(Tensor::FromDoubles(DType::kFloat32, constant->shape(), values));
    } else {
      scales = b.Emit(enlarge ? "Max" : "Min", {inputs[1], b.Scalar(DType::kFloat32, 1)});
    }
    result = b.Emit("Resize", {result, nullptr, scales},
                    {{"coordinate_transformation_mode", "asymmetric"},
                     {"nearest_mode", enlarge ? "floor" : "ceil"}});
  }
  return {result};
}

// With spatial = 0 there are statistics for each position, and they broadcast as they are.
Values BatchNormalizationPerPosition(GraphBuilder& b, const Node& node) {
  if (node.outputs().size() > 1) throw Unimplemented("it is in training mode");
  const Values& in = node.inputs();
  const Attribute* epsilon = node.FindAttr("epsilon");
  Value* padded =
      b.Emit("Add", {in[4], b.Scalar(in[4]->dtype(), epsilon ? epsilon->AsFloat() : 1e-5F)});
  Value* gain = b.Emit("Div", {in[1], b.Emit("Sqrt", {padded})});
  return {b.Emit("Add", {b.Emit("Mul", {b.Emit("Sub", {in[0], in[3]}), gain}), in[2]})};
}

// The scale and the bias have one value per group, as InstanceNormalization's have per channel.
Values GroupNormalizationPerGroup(GraphBuilder& b, const Node& node) {
  Value* x = node.input(0);
  Value* groups = b.Emit("Reshape", {x, b.IntList({0, node.Int("num_groups"), -1})});
  Value* normal = b.Emit("InstanceNormalization", {groups, node.input(1), node.input(2)},
                         {{"epsilon", node.Float("epsilon")}});
  return {b.Emit("Reshape", {normal, b.Emit("Shape", {x})})};
}

// The second operand lines up with the first's axes from `axis` on.
Values BroadcastFromAxis(GraphBuilder& b, const Node& node, const Values& inputs) {
  const int64_t rank = KnownRank(inputs[0]);
  const int64_t missing = rank - NormalizeAxis(node.IntOr("axis", 1), rank) - KnownRank(inputs[1]);
  return {b.Emit(node.op().name, {inputs[0], WithTrailingAxes(b, inputs[1], missing)})};
}

}  // namespace

std::string HeldOverId(std::string_view op, int64_t version) {
  return Format("{}@{}", op, version);
}

int64_t HeldOverVersion(const Operator& op) {
  int64_t version = 0;
  if (op.domain.empty() && op.id.size() > op.name.size() && op.id.starts_with(op.name + "@")) {
    std::from_chars(op.id.data() + op.name.size() + 1, op.id.data() + op.id.size(), version);
  }
  return version;
}

OpDef& CopyForm(OpDef& def, const Schema& schema) {
  def.Inputs(schema.min_inputs, schema.max_inputs).Outputs(schema.min_outputs, schema.max_outputs);
  for (const Schema::Attr& attribute : schema.attributes) {
    if (attribute.default_value) {
      def.Attr(attribute.name, *attribute.default_value);
    } else if (attribute.required) {
      def.RequiredAttr(attribute.name, attribute.kind);
    } else {
      def.OptionalAttr(attribute.name, attribute.kind);
    }
  }
  return def;
}

void DefineHeldOver(OpDef& def) {
  const int64_t version = HeldOverVersion(def);
  const std::string& op = def.name;
  const auto as_schema = [&]() -> OpDef& { return CopyForm(def, *FindSchema(op, version)); };
  def.Since(version);
  if (op == "Softmax" || op == "LogSoftmax" || op == "Hardmax") {
    as_schema().Types(SameAsInput).Decomposes(FlatteningSoftmax);
  } else if (op == "BatchNormalization") {
    as_schema().Types(SameAsInput).Decomposes(BatchNormalizationPerPosition);
  } else if (op == "GroupNormalization") {
    as_schema().Types(SameAsInput).Decomposes(GroupNormalizationPerGroup);
  } else if (op == "Resize" && version == 10) {
    DefineByExpansion(as_schema(), NearestResize);
  } else if (version < 7 && (op == "PRelu" || FindSchema(op, version)->FindAttr("broadcast"))) {
    DefineByExpansion(as_schema(), BroadcastFromAxis);
  } else {
    AnyForm(def).With(Trait::kOpaque);
  }
}

OpDef& AnyForm(OpDef& def) { return def.Inputs(0, kVariadic).Outputs(0, kVariadic); }

void DefineByExpansion(OpDef& def, const Expansion& expansion) {
  def.Decomposes([expansion](GraphBuilder& builder, const Node& node) {
    return expansion(builder, node, node.inputs());
  });
  def.Types([expansion](TypeContext& context) {
    Model scratch(context.node().graph().model().shared_ops());
    GraphBuilder builder(scratch.graph());
    Values inputs(context.input_count());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (const Tensor* constant = context.Constant(i)) {
        inputs[i] = builder.Constant(*constant);
      } else if (context.Has(i)) {
        inputs[i] = builder.AddInput(Format("operand {}", i), context.In(i));
      }
    }
    try {
      const Values results = expansion(builder, context.node(), inputs);
      for (size_t i = 0; i < results.size(); ++i) context.Set(i, results[i]->type());
    } catch (const Error& error) {
      // Too little is known of the operands to expand the node, so its results stay unknown.
      if (error.category() != ErrorCategory::kUnimplemented) throw;
    }
  });
}

}  // namespace tenon::onnx_format
