#include "formats/onnx/held_over.h"

#include <algorithm>
#include <charconv>

#include "formats/onnx/retired.h"
#include "formats/onnx/same_padding.h"
#include "formats/onnx/standard.h"
#include "formats/onnx/upgrade.h"
#include "ops/graph_builder.h"
#include "ops/index_table.h"
#include "ops/tensor/operand_view.h"
#include "ops/type_context.h"
#include "support/make_error.h"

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

// A Resize that keeps the shape only copies. So the axes that `scales` stretch by less than one
// element are gathered here, and their scales set to 1.
Value* StretchWithinSize(GraphBuilder& b, Value* x, std::vector<double>& scales) {
  for (int64_t axis = 0; axis < std::ssize(scales); ++axis) {
    const auto scale = static_cast<float>(scales[axis]);
    if (scale == 1 || !x->dim(axis).IsNumber()) continue;
    const int64_t size = x->dim(axis).number();
    if (static_cast<float>(size) * scale >= static_cast<float>(size) + 1) continue;
    const Ints sources = IndexTable(
        size, [&](int64_t i) { return static_cast<int64_t>(static_cast<float>(i) / scale); });
    x = b.Emit("Gather", {x, b.IntList(sources)}, {{"axis", axis}});
    scales[axis] = 1;
  }
  return x;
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
      if (enlarge) result = StretchWithinSize(b, result, values);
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

// More than one result means training. With spatial = 0 there are statistics for each position, and
// they broadcast as they are.
Values BatchNormalization(GraphBuilder& b, const Node& node) {
  const Values& in = node.inputs();
  if (node.outputs().size() > 1) return NormalizeByBatch(b, node);
  Value* padded = b.Emit("Add", {in[4], b.Scalar(in[4]->dtype(), node.Float("epsilon"))});
  Value* gain = b.Emit("Div", {in[1], b.Emit("Sqrt", {padded})});
  return {b.Emit("Add", {b.Emit("Mul", {b.Emit("Sub", {in[0], in[3]}), gain}), in[2]})};
}

void BatchNormalizationTypes(TypeContext& context) {
  SameAsInput(context);
  const Type& mean = context.In(3);
  for (size_t i = 1; i < context.output_count(); ++i) context.SetTensor(i, mean.dtype, mean.shape);
}

// Before opset 12 the standard does not say what the mask is outside training, and ONNX Runtime
// gives zeros. Before opset 10 it has the data's type.
DType MaskType(const Node& node, DType data) {
  return node.op().id == "Dropout@7" ? data : DType::kBool;
}

void DropoutTypes(TypeContext& context) {
  SameAsInput(context);
  context.SetTensor(1, MaskType(context.node(), context.In(0).dtype), context.In(0).shape);
}

Values DropoutWithMask(GraphBuilder& b, const Node& node) {
  Value* x = node.input(0);
  const DType dtype = MaskType(node, x->dtype());
  if (!IsComputable(dtype)) throw Unimplemented("the type of {} is unknown", Describe(*x));
  return {x, b.Emit("Expand", {b.Scalar(dtype, 0), b.Emit("Shape", {x})})};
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

bool KeepsMeaningAt(const Operator& op, int64_t opset) {
  const int64_t version = HeldOverVersion(op);
  return IsRetired(op.name, opset) ? version == kRetiredVersion
                                   : version == OperatorVersion(op.name, opset);
}

Values NormalizeByBatch(GraphBuilder& b, const Node& node) {
  const Values& inputs = node.inputs();
  Value* x = inputs[0];
  if (!IsFloat(x->dtype())) throw Unimplemented("the type of {} is unknown", Describe(*x));
  const bool per_channel = node.IntOr("spatial", 1) != 0;
  Ints axes = FirstAxes(per_channel ? KnownRank(x) : 1);
  std::erase(axes, 1);
  const auto as = [&](Value* value, Value* like) {
    return value->dtype() == like->dtype() ? value : b.Emit("CastLike", {value, like});
  };
  const auto spread = [&](Value* list) {
    return WithTrailingAxes(b, as(list, x), std::ssize(axes) - 1);
  };
  const auto mean_of = [&](Value* value) {
    return b.Emit("ReduceMean", {value, b.IntList(axes)}, {{"keepdims", 0}});
  };
  Value* mean = mean_of(x);
  Value* centred = b.Emit("Sub", {x, spread(mean)});
  Value* variance = mean_of(b.Emit("Mul", {centred, centred}));
  Value* padded = b.Emit("Add", {variance, b.Scalar(x->dtype(), node.Float("epsilon"))});
  Value* inverse = b.Emit("Reciprocal", {b.Emit("Sqrt", {padded})});
  Value* gain = b.Emit("Mul", {inverse, as(inputs[1], x)});
  Value* y = b.Emit("Add", {b.Emit("Mul", {centred, spread(gain)}), spread(inputs[2])});

  const double momentum = node.Float("momentum");
  const auto updated = [&](Value* running, Value* batch) {
    Value* kept = b.Emit("Mul", {as(running, x), b.Scalar(x->dtype(), momentum)});
    Value* added = b.Emit("Mul", {batch, b.Scalar(x->dtype(), 1 - momentum)});
    return as(b.Emit("Add", {kept, added}), running);
  };
  Values results = {y, updated(inputs[3], mean), updated(inputs[4], variance), mean, inverse};
  results.resize(node.outputs().size());
  return results;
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
    as_schema().Types(BatchNormalizationTypes).Decomposes(BatchNormalization);
  } else if (op == "Dropout" && version >= kFirstModernOpset) {
    as_schema().Types(DropoutTypes).Decomposes(DropoutWithMask);
  } else if (MayDisputePadding(op) && (op != "LpPool" || version > 1)) {
    DefineDisputedPadding(as_schema());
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
