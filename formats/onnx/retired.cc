#include "formats/onnx/retired.h"

#include <map>
#include <vector>

#include "formats/onnx/held_over.h"
#include "ops/graph_builder.h"
#include "ops/tensor/operand_view.h"
#include "support/make_error.h"

namespace tenon::onnx_format {
namespace {

using Kind = Attribute::Kind;

// These operators compute on floats of any width.
Value* Numbers(GraphBuilder& b, const Value* like, const Ints& shape,
               const std::vector<float>& values) {
  if (!IsFloat(like->dtype())) throw Unimplemented("{} is not of floats", Describe(*like));
  return b.Constant(Tensor::FromDoubles(like->dtype(), shape, {values.begin(), values.end()}));
}

Value* Times(GraphBuilder& b, Value* x, float factor) {
  return b.Emit("Mul", {x, Numbers(b, x, {}, {factor})});
}

Values Affine(GraphBuilder& b, const Node& node, const Values& in) {
  Value* scaled = Times(b, in[0], node.Float("alpha"));
  return {b.Emit("Add", {scaled, Numbers(b, scaled, {}, {node.Float("beta")})})};
}

Values Scale(GraphBuilder& b, const Node& node, const Values& in) {
  return {Times(b, in[0], node.Float("scale"))};
}

Values ImageScaler(GraphBuilder& b, const Node& node, const Values& in) {
  Value* scaled = Times(b, in[0], node.Float("scale"));
  if (!node.FindAttr("bias")) return {scaled};
  const std::vector<float>& bias = node.Attr("bias").AsFloats();
  return {b.Emit("Add", {scaled, Numbers(b, scaled, {std::ssize(bias), 1, 1}, bias)})};
}

// alpha * f(beta * x).
Values ScaledActivation(GraphBuilder& b, const Node& node, const Values& in) {
  const char* f = node.op().name == "ScaledTanh" ? "Tanh" : "Softplus";
  return {Times(b, b.Emit(f, {Times(b, in[0], node.Float("beta"))}), node.Float("alpha"))};
}

// `border` is [left, top, right, bottom]. A `scale` is the result's [height, width].
Values Crop(GraphBuilder& b, const Node& node, const Values& in) {
  const Ints& border = node.Attr("border").AsInts();
  const Ints sizes = node.IntsOr("scale", {});
  if (border.size() != 4 || (!sizes.empty() && sizes.size() != 2)) {
    throw InvalidArgument("'border' must have 4 values, and 'scale' 2");
  }
  const Ints starts = {border[1], border[0]};
  Dims ends;
  for (const size_t i : {0, 1}) {
    const Dim margin = border[3 - i];
    ends.push_back(!sizes.empty() ? Dim(starts[i]) + sizes[i] : margin == 0 ? INT32_MAX : -margin);
  }
  if (!ToNumbers(ends)) throw InvalidArgument("'border' and 'scale' are out of range");
  return {
      b.Emit("Slice", {in[0], b.IntList(starts), b.IntList(*ToNumbers(ends)), b.IntList({2, 3})})};
}

Values DynamicSlice(GraphBuilder& b, const Node& /*node*/, const Values& in) {
  return {b.Emit("Slice", in)};
}

Values ThresholdedRelu(GraphBuilder& b, const Node& node, const Values& in) {
  return {b.Emit("ThresholdedRelu", in, node.attributes())};
}

// The statistics are the whole batch's, and no epsilon is added.
Values MeanVarianceNormalization(GraphBuilder& b, const Node& node, const Values& in) {
  Ints axes = FirstAxes(in[0]->rank() < 0 ? 4 : in[0]->rank());
  if (node.Int("across_channels") == 0) std::erase(axes, 1);
  const auto mean = [&](Value* x) { return b.Emit("ReduceMean", {x, b.IntList(axes)}); };
  Value* centred = b.Emit("Sub", {in[0], mean(in[0])});
  if (node.Int("normalize_variance") == 0) return {centred};
  return {b.Emit("Div", {centred, b.Emit("Sqrt", {mean(b.Emit("Mul", {centred, centred}))})})};
}

struct Retired {
  // The first opset that lacks it, or has a standard operator of its name.
  int64_t gone = 10;
  // Both are null if nothing runs it.
  Values (*expansion)(GraphBuilder&, const Node&, const Values&) = nullptr;
  void (*form)(OpDef&) = nullptr;
};

void AlphaAndBeta(OpDef& def) {
  def.RequiredAttr("alpha", Kind::kFloat).RequiredAttr("beta", Kind::kFloat);
}

const std::map<std::string_view, Retired>& RetiredOperators() {
  static const std::map<std::string_view, Retired> kRetired = {
      {"Affine", {10, Affine, [](OpDef& def) { def.Attr("alpha", 1.0).Attr("beta", 0.0); }}},
      {"ConstantFill", {}},
      {"Crop",
       {10, Crop,
        [](OpDef& def) {
          def.RequiredAttr("border", Kind::kInts).OptionalAttr("scale", Kind::kInts);
        }}},
      {"DynamicSlice", {10, DynamicSlice, [](OpDef& def) { def.Inputs(3, 4); }}},
      {"GRUUnit", {}},
      {"GivenTensorFill", {}},
      {"ImageScaler",
       {10, ImageScaler,
        [](OpDef& def) { def.Attr("scale", 1.0).OptionalAttr("bias", Kind::kFloats); }}},
      {"MeanVarianceNormalization",
       {9, MeanVarianceNormalization,
        [](OpDef& def) { def.Attr("across_channels", 0).Attr("normalize_variance", 1); }}},
      {"ParametricSoftplus", {10, ScaledActivation, AlphaAndBeta}},
      {"Scale", {10, Scale, [](OpDef& def) { def.Attr("scale", 1.0); }}},
      {"ScaledTanh", {10, ScaledActivation, AlphaAndBeta}},
      {"ThresholdedRelu", {10, ThresholdedRelu, [](OpDef& def) { def.Attr("alpha", 1.0); }}},
  };
  return kRetired;
}

}  // namespace

bool IsRetired(std::string_view op, int64_t opset) {
  const auto found = RetiredOperators().find(op);
  return found != RetiredOperators().end() && opset < found->second.gone;
}

OpDef& DefineRetired(OpDef& def) {
  const Retired& retired = RetiredOperators().at(def.name);
  if (!retired.expansion) return AnyForm(def).With(Trait::kOpaque);
  retired.form(def);
  DefineByExpansion(def, retired.expansion);
  return def;
}

}  // namespace tenon::onnx_format
