// EmbedLayerNormalization, with 8-bit levels for its three tables, its scale and its shift. After
// the operands that the two share come five scales, and then five zero points.

#include <vector>

#include "ops/contrib/contrib_ops.h"
#include "ops/contrib/standard_types.h"
#include "ops/expr.h"
#include "ops/nn/definitions.h"
#include "support/make_error.h"

namespace tenon::contrib {
namespace {

constexpr const char* kInFloats = "com.microsoft.EmbedLayerNormalization";
constexpr size_t kFirstLevels = 2, kLevelsCount = 5, kFirstScale = 8;
// From levels to their scale, and to their zero point.
constexpr size_t kToScale = kFirstScale - kFirstLevels, kToZero = kToScale + kLevelsCount;

void Types(TypeContext& context) {
  std::vector<Operand> operands = context.FirstOperands(kFirstScale);
  Type reals[kLevelsCount];
  for (size_t input = kFirstLevels; input < kFirstLevels + kLevelsCount; ++input) {
    if (!context.Has(input)) continue;
    nn::CheckDType(context, input, "the levels", {DType::kInt8, DType::kUInt8});
    if (!context.Has(input + kToScale) || !context.Has(input + kToZero))
      throw InvalidArgument("operand {} has no scale, or no zero point", input);
    nn::CheckScalar(context, input + kToScale, "a scale");
    nn::CheckScalar(context, input + kToZero, "a zero point");
    CommonDType(context, {input, input + kToZero});
    Type& real = reals[input - kFirstLevels];
    real = Type::OfTensor(DType::kFloat32, context.In(input).shape);
    operands[input] = {&real};
  }
  const std::vector<Type> results = StandardResults(context.node(), kInFloats, operands, 2);
  for (size_t output = 0; output < results.size(); ++output) context.Set(output, results[output]);
}

Values Decompose(GraphBuilder& builder, const Node& node) {
  Emitter e(builder, {.constants = true});
  Values inputs = node.inputs();
  inputs.resize(kFirstScale);
  for (size_t input = kFirstLevels; input < kFirstLevels + kLevelsCount; ++input) {
    if (!inputs[input]) continue;
    const Exprs parameters = {e.Use(node.input(input + kToScale)).AsScalar(),
                              e.Use(node.input(input + kToZero)).AsScalar()};
    inputs[input] = e.Use(inputs[input]).Apply("DequantizeLinear", parameters).value();
  }
  return builder.EmitNode(kInFloats, inputs, node.attributes(), node.outputs().size()).outputs();
}

}  // namespace

void AddQuantizedEmbedding(OpRegistry& ops) {
  Define(ops, "QEmbedLayerNormalization")
      .Inputs(1, kFirstScale + 2 * kLevelsCount)
      .Outputs(1, 2)
      .Attr("epsilon", 1e-12)
      .Types(Types)
      .Decomposes(Decompose)
      .Doc("EmbedLayerNormalization whose tables and parameters are 8-bit levels.");
}

}  // namespace tenon::contrib
