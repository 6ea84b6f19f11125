#include "formats/onnx/held_over.h"

#include <algorithm>
#include <charconv>

#include "formats/onnx/retired.h"
#include "formats/onnx/same_padding.h"
#include "formats/onnx/standard.h"
#include "formats/onnx/upgrade.h"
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
Expr WithTrailingAxes(const Expr& value, int64_t count) {
  Ints axes;
  for (int64_t axis = -count; axis < 0; ++axis) axes.push_back(axis);
  return value.Unsqueeze(axes);
}

// Normalises over all the axes from `axis` on.
Exprs FlatteningSoftmax(Emitter& /*e*/, const Expr& x, const Node& node) {
  const std::string& op = node.op().name;
  int64_t axis = node.Int("axis");
  if (x.value()->type().HasRank()) {
    axis = x.Axis(axis);
    if (x.dims(axis + 1, x.rank()) == Dims(x.rank() - axis - 1, Dim(1))) {
      return {x.Apply(op, {}, {{"axis", axis}})};
    }
  }
  const Expr rows = x.Apply("Flatten", {}, {{"axis", axis}}).Apply(op, {}, {{"axis", 1}});
  Attributes attributes;
  if (x.value()->type().ElementCount() == 0) attributes.Set("allowzero", 1);
  return {rows.Apply("Reshape", {x.Apply("Shape")}, attributes)};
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
Exprs BatchNormalization(Emitter& e, const Expr& x, const Node& node) {
  if (node.outputs().size() > 1) return NormalizeByBatch(e, x, node);
  const auto in = [&](size_t operand) { return e.Use(node.input(operand)); };
  const Expr gain = in(1) / (in(4) + node.Float("epsilon")).Apply("Sqrt");
  return {(x - in(3)) * gain + in(2)};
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

Exprs DropoutWithMask(Emitter& e, const Expr& x, const Node& node) {
  const DType dtype = MaskType(node, x.dtype());
  if (!IsComputable(dtype)) throw Unimplemented("the type of {} is unknown", Describe(*x.value()));
  return {x, e.Scalar(dtype, 0).Apply("Expand", {x.Apply("Shape")})};
}

// The scale and the bias have one value per group, as InstanceNormalization's have per channel.
Exprs GroupNormalizationPerGroup(Emitter& e, const Expr& x, const Node& node) {
  const Expr groups = x.Apply("Reshape", {e.IntList({0, node.Int("num_groups"), -1})});
  const Expr normal =
      groups.Apply("InstanceNormalization", {e.Use(node.input(1)), e.Use(node.input(2))},
                   {{"epsilon", node.Float("epsilon")}});
  return {normal.Apply("Reshape", {x.Apply("Shape")})};
}

// The second operand lines up with the first's axes from `axis` on.
Values BroadcastFromAxis(GraphBuilder& b, const Node& node, const Values& inputs) {
  const int64_t rank = KnownRank(inputs[0]);
  const int64_t missing = rank - NormalizeAxis(node.IntOr("axis", 1), rank) - KnownRank(inputs[1]);
  Emitter e(b);
  return {b.Emit(node.op().name, {inputs[0], WithTrailingAxes(e.Use(inputs[1]), missing).value()})};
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

OpDef::Decomposition DecompositionInto(Formula formula) {
  return [formula](GraphBuilder& builder, const Node& node) {
    Emitter e(builder);
    Values results;
    for (const Expr& y : formula(e, e.Use(node.input(0)), node)) results.push_back(y.value());
    return results;
  };
}

Exprs NormalizeByBatch(Emitter& e, const Expr& x, const Node& node) {
  if (!IsFloat(x.dtype())) throw Unimplemented("the type of {} is unknown", Describe(*x.value()));
  const bool per_channel = node.IntOr("spatial", 1) != 0;
  Ints axes = FirstAxes(per_channel ? KnownRank(x.value()) : 1);
  std::erase(axes, 1);
  const auto in = [&](size_t operand) { return e.Use(node.input(operand)); };
  const auto as = [](const Expr& value, const Expr& like) {
    return value.dtype() == like.dtype() ? value : value.Apply("CastLike", {like});
  };
  const auto spread = [&](const Expr& list) {
    return WithTrailingAxes(as(list, x), std::ssize(axes) - 1);
  };
  const Expr mean = x.Reduce("ReduceMean", axes), centred = x - spread(mean);
  const Expr variance = (centred * centred).Reduce("ReduceMean", axes);
  const Expr inverse = (variance + node.Float("epsilon")).Apply("Sqrt").Apply("Reciprocal");
  const Expr scaled = centred * spread(inverse * as(in(1), x));
  const Expr y = scaled + spread(in(2));

  const double momentum = node.Float("momentum");
  const auto updated = [&](const Expr& running, const Expr& batch) {
    const Expr kept = as(running, x) * momentum;
    return as(kept + batch * (1 - momentum), running);
  };
  Exprs results = {y, updated(in(3), mean), updated(in(4), variance), mean, inverse};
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
    as_schema().Types(SameAsInput).Decomposes(DecompositionInto(FlatteningSoftmax));
  } else if (op == "BatchNormalization") {
    as_schema().Types(BatchNormalizationTypes).Decomposes(DecompositionInto(BatchNormalization));
  } else if (op == "Dropout" && version >= kFirstModernOpset) {
    as_schema().Types(DropoutTypes).Decomposes(DecompositionInto(DropoutWithMask));
  } else if (MayDisputePadding(op) && (op != "LpPool" || version > 1)) {
    DefineDisputedPadding(as_schema());
  } else if (op == "GroupNormalization") {
    as_schema().Types(SameAsInput).Decomposes(DecompositionInto(GroupNormalizationPerGroup));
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
