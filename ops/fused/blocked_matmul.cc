#include "ops/fused/blocked_matmul.h"

#include <optional>

#include "ops/contrib/packed.h"
#include "ops/fused/activation.h"
#include "ops/fused/fused_ops.h"
#include "ops/interfaces.h"
#include "ops/nn/definitions.h"
#include "ops/rule_checks.h"
#include "support/make_error.h"

namespace tenon::blocked_matmul {
namespace {

struct Sizes {
  explicit Sizes(const Node& node)
      : depth(nn::BoundedInt(node, "depth", 1)),
        columns(nn::BoundedInt(node, "columns", 1)),
        bits(node.Int("bits")),
        block(nn::BoundedInt(node, "block_size", kBlockUnit)),
        blocks((depth + block - 1) / block),
        panels((columns + kPanelColumns - 1) / kPanelColumns) {
    if (bits != 4 && bits != 8) throw InvalidArgument("'bits' is {}, not 4 or 8", bits);
    nn::Divided(block, "'block_size'", kBlockUnit);
  }

  int64_t words() const { return blocks * block / (32 / bits); }

  int64_t depth, columns, bits, block, blocks, panels;
};

void CheckForm(const Node& node) {
  if (!node.input(kScales)) throw InvalidArgument("it needs scales");
}

void Types(TypeContext& context) {
  const Sizes sizes(context.node());
  const DType dtype = SharedFloatType(context, {kX, kBias});
  nn::FloatDType(context, {kScales});
  nn::CheckDType(context, kLevels, "the levels", {DType::kUInt8});
  nn::CheckDType(context, kZeros, "the zero points", {DType::kUInt8});
  nn::MatchShape(context, kLevels, "the levels", {sizes.panels, sizes.words(), kPanelColumns, 4});
  nn::MatchShape(context, kScales, "the scales", {sizes.panels, sizes.blocks, kPanelColumns});
  nn::MatchShape(context, kZeros, "the zero points", {sizes.panels, sizes.blocks, kPanelColumns});
  nn::MatchShape(context, kBias, "the bias", {sizes.columns});
  std::optional<Dims> shape = context.In(kX).shape;
  if (nn::KnownRank(context, {kX}, 1) > 0) {
    MergeDims(shape->back(), sizes.depth, "the inner sizes");
    shape->back() = sizes.columns;
  }
  SetEpilogueType(context, Type::OfTensor(dtype, shape), kResidual);
}

Values Decompose(GraphBuilder& builder, const Node& node) {
  const Sizes sizes(node);
  const DType dtype = nn::KnownDType(*node.input(kX));
  Emitter e(builder);
  const auto by_block = [&](size_t input) {
    return e.Use(node.input(input)).Cast(dtype).Transpose({1, 0, 2}).Reshape({sizes.blocks, 1, -1});
  };
  const Expr levels =
      contrib::Unpack(e.Use(node.input(kLevels)), contrib::UnsignedCodes(sizes.bits), dtype)
          .Reshape({sizes.panels, sizes.words(), kPanelColumns, 4, -1})
          .Transpose({1, 4, 3, 0, 2})
          .Reshape({sizes.blocks, sizes.block, -1});
  const Expr centred = levels - (node.input(kZeros) ? by_block(kZeros) : 1 << (sizes.bits - 1));
  const Expr filled = (centred * by_block(kScales)).Reshape({sizes.blocks * sizes.block, -1});
  const Expr weights = contrib::Leading(filled, sizes.columns).Slice(0, 0, sizes.depth);
  Expr y = e.Use(node.input(kX)).Apply("MatMul", {weights});
  if (node.input(kBias)) y = y + e.Use(node.input(kBias));
  return {EmitEpilogue(builder, node, y.value(), node.input(kResidual))};
}

}  // namespace
}  // namespace tenon::blocked_matmul

namespace tenon {

void AddBlockedMatMul(OpRegistry& ops) {
  AddActivationAttributes(
      ops.Add(blocked_matmul::kOp)
          .Inputs(2, blocked_matmul::kZeros + 1)
          .RequiredAttr("depth", Attribute::Kind::kInt)
          .RequiredAttr("columns", Attribute::Kind::kInt)
          .RequiredAttr("bits", Attribute::Kind::kInt)
          .RequiredAttr("block_size", Attribute::Kind::kInt)
          .Attr("rounds_input", 0)
          .Form(blocked_matmul::CheckForm)
          .Types(blocked_matmul::Types)
          .Decomposes(blocked_matmul::Decompose)
          .Implements(RoundingRule{NoiseFlow::kLayer})
          .Implements(CostRule{[](const Node& node) {
            return 2 * node.output()->type().ElementCount() * node.Int("depth");
          }})
          .Doc("activation(x w + bias + residual), where w is packed levels of 4 or 8 bits, with a "
               "scale and an optional zero point for each block of a column."));
}

}  // namespace tenon
