// Products of floats with weights of a few bits, which have a scale for each block.

#include "ops/contrib/matmul_nbits.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "ir/narrow.h"
#include "ops/contrib/contrib_ops.h"
#include "ops/contrib/packed.h"
#include "ops/interfaces.h"
#include "ops/nn/definitions.h"
#include "support/make_error.h"

namespace tenon::contrib {
namespace {

using matmul_nbits::kBias, matmul_nbits::kGroups, matmul_nbits::kLevels, matmul_nbits::kScales,
    matmul_nbits::kX, matmul_nbits::kZeros;

struct Sizes {
  explicit Sizes(const Node& node)
      : k(nn::BoundedInt(node, "K", 1)),
        n(nn::BoundedInt(node, "N", 1)),
        block(nn::BoundedInt(node, "block_size", 1)),
        blocks((k + block - 1) / block) {}

  int64_t k, n, block, blocks;
};

void ExpectCount(const TypeContext& context, size_t input, const char* what, const Dim& count) {
  if (!context.Has(input) || !ProvablyDifferent(context.In(input).ElementCount(), count)) return;
  throw InvalidArgument("{} must have {} elements, but is {}", what, ToString(count),
                        ToString(context.In(input)));
}

void SetProduct(TypeContext& context, DType dtype, int64_t depth, int64_t columns) {
  std::optional<Dims> shape = context.In(kX).shape;
  if (nn::KnownRank(context, {kX}, 1) > 0) {
    MergeDims(shape->back(), depth, "the inner sizes");
    shape->back() = columns;
  }
  context.SetTensor(0, dtype, shape);
}

void MatMulNBitsTypes(TypeContext& context) {
  const Sizes sizes(context.node());
  const int64_t bits = nn::BoundedInt(context.node(), "bits", 2, 8);
  const bool packed_zeros = !context.Has(kZeros) || !IsFloat(context.In(kZeros).dtype);
  nn::CheckDType(context, kLevels, "B", {DType::kUInt8});
  if (packed_zeros) nn::CheckDType(context, kZeros, "zero_points", {DType::kUInt8});
  nn::CheckDType(context, kGroups, "g_idx", {DType::kInt32});
  nn::MatchShape(context, kBias, "the bias", {sizes.n});
  // Empty weights stand for zeros, and their parameters are not read.
  if (context.node().Int("weight_prepacked") == 0 &&
      ProvablyDifferent(context.In(kLevels).ElementCount(), 0)) {
    const Dim parameters = Dim(sizes.n) * sizes.blocks;
    ExpectCount(context, kLevels, "B", parameters * CeilDiv(Dim(sizes.block * bits), 8));
    ExpectCount(context, kScales, "scales", parameters);
    ExpectCount(context, kZeros, "zero_points",
                packed_zeros ? CeilDiv(Dim(sizes.blocks * bits), 8) * sizes.n : parameters);
  }
  SetProduct(context, nn::FloatDType(context, {kX, kScales, kBias}), sizes.k, sizes.n);
}

// `packed` has `columns` rows of codes. The result's columns are the first `rows` of each, less
// `offset`.
Tensor TransposedCodes(const Tensor& packed, int bits, int64_t rows, int64_t columns, int offset,
                       DType dtype) {
  constexpr int64_t kTile = 64;
  Tensor result = Tensor::Zeros(dtype, {rows, columns});
  const int64_t row_bytes = packed.size() / columns;
  const int width = BitWidth(dtype);
  const std::byte* from = packed.bytes();
  std::byte* to = result.mutable_bytes();
  for (int64_t first = 0; first < columns; first += kTile) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = first; column < std::min(first + kTile, columns); ++column) {
        SetPackedCode(to, width, row * columns + column,
                      PackedCode(from + column * row_bytes, bits, row) - offset);
      }
    }
  }
  return result;
}

// The narrowest type that holds such codes. Few runtimes have the 2-bit types, so those are used
// only if the model's opset has them already.
DType CodeType(const Model& model, int bits, bool is_signed) {
  constexpr int64_t kFirstOpsetWith2Bits = 25;
  const auto& opsets = model.info().opsets;
  if (bits == 8) return is_signed ? DType::kInt8 : DType::kUInt8;
  if (bits == 2 && opsets.contains("") && opsets.at("") >= kFirstOpsetWith2Bits)
    return is_signed ? DType::kInt2 : DType::kUInt2;
  return is_signed ? DType::kInt4 : DType::kUInt4;
}

// A blocked DequantizeLinear along the summed axis, which is the form that compilers recognise.
// Without zero points the levels are made signed, since some take only that.
Expr FixedWeights(Emitter& e, const Node& node, const Sizes& sizes, int bits) {
  const Value* given_zeros = node.input(kZeros);
  const DType dtype = CodeType(node.graph().model(), bits, /*is_signed=*/!given_zeros);
  const int offset = given_zeros ? 0 : 1 << (bits - 1);
  const auto transposed = [&](const Value& packed, int64_t rows) {
    return e.Use(e.builder().Constant(
        TransposedCodes(*packed.constant(), bits, rows, sizes.n, offset, dtype), packed.name()));
  };
  const Expr levels = transposed(*node.input(kLevels), sizes.k);
  const Expr scales = e.Use(node.input(kScales)).Reshape({sizes.n, sizes.blocks}).Transpose({1, 0});
  const Expr zeros = given_zeros ? transposed(*given_zeros, sizes.blocks) : Expr();
  return levels.Apply("DequantizeLinear", {scales, zeros},
                      {{"axis", 0}, {"block_size", sizes.block}});
}

Expr UnpackedWeights(Emitter& e, const Node& node, const Sizes& sizes, int bits) {
  const DType dtype = nn::KnownDType(*node.input(kScales));
  const auto by_column = [&](size_t input, int64_t count) {
    return e.Use(node.input(input)).Reshape({sizes.n, count});
  };
  const auto unpack = [&](size_t input, int64_t stored, int64_t count) {
    const Expr bytes = by_column(input, (stored * bits + 7) / 8);
    return Leading(Unpack(bytes, UnsignedCodes(bits), dtype), count);
  };
  const Expr levels = unpack(kLevels, sizes.blocks * sizes.block, sizes.k);
  Expr zeros = 1 << (bits - 1);
  if (const Value* given = node.input(kZeros)) {
    zeros = IsFloat(nn::KnownDType(*given)) ? by_column(kZeros, sizes.blocks).Cast(dtype)
                                            : unpack(kZeros, sizes.blocks, sizes.blocks);
  }
  const Expr blocks = node.input(kGroups) ? Leading(e.Use(node.input(kGroups)), sizes.k)
                                          : BlockNumbers(e, sizes.k, sizes.block);
  return DequantizeBlocks(levels, by_column(kScales, sizes.blocks), zeros, 1, blocks)
      .Transpose({1, 0});
}

// If the node has g_idx, ONNX Runtime's CPU kernel ignores packed zero points and uses 8. Its
// schema and its other kernels read them.
void ExpectOneMeaning(const Node& node) {
  const Value* zeros = node.input(kZeros);
  if (!node.input(kGroups) || !zeros || zeros->dtype() != DType::kUInt8) return;
  const auto is_default = [](int64_t pair) { return pair == 0x88; };
  if (zeros->constant() && std::ranges::all_of(zeros->constant()->ToInts(), is_default)) return;
  throw Unimplemented(
      "it has g_idx and packed zero points, on which ONNX Runtime's kernels differ");
}

Values DecomposeMatMulNBits(GraphBuilder& builder, const Node& node) {
  const Sizes sizes(node);
  const auto bits = static_cast<int>(WholeCodeBits(node));
  if (node.Int("weight_prepacked") != 0)
    throw Unimplemented("'weight_prepacked' is set, so its weights are laid out for one GPU");
  if (node.input(kLevels)->type().ElementCount() == 0) throw Unimplemented("its B is empty");
  if (sizes.block * bits % 8 != 0)
    throw Unimplemented("'block_size' is {}, which fills no whole bytes", sizes.block);
  ExpectOneMeaning(node);

  Emitter e(builder, {.constants = true});
  const Value* zeros = node.input(kZeros);
  const bool fixed = node.input(kLevels)->constant() && !node.input(kGroups) &&
                     (!zeros || (zeros->constant() && zeros->dtype() == DType::kUInt8));
  const Expr weights = (fixed ? FixedWeights : UnpackedWeights)(e, node, sizes, bits);
  const Expr y = e.Use(node.input(kX)).Apply("MatMul", {weights});
  return {(node.input(kBias) ? y + e.Use(node.input(kBias)) : y).value()};
}

void MatMulBnb4Types(TypeContext& context) {
  const Sizes sizes(context.node());
  nn::BoundedInt(context.node(), "quant_type", 0, 1);
  nn::CheckDType(context, kLevels, "B", {DType::kUInt8});
  ExpectCount(context, kLevels, "B", CeilDiv(Dim(sizes.n * sizes.k), 2));
  ExpectCount(context, kScales, "absmax", CeilDiv(Dim(sizes.n * sizes.k), sizes.block));
  const bool transposed = context.node().Int("transB") != 0;
  SetProduct(context, nn::FloatDType(context, {kX, kScales}), transposed ? sizes.k : sizes.n,
             transposed ? sizes.n : sizes.k);
}

// The blocks run through the whole of the [N, K] matrix.
Values DecomposeMatMulBnb4(GraphBuilder& builder, const Node& node) {
  static const std::vector<double> kFp4 = {0,       1. / 192, 2. / 3,  1,         1. / 3,  .5,
                                           1. / 6,  .25,      -0.,     -1. / 192, -2. / 3, -1,
                                           -1. / 3, -.5,      -1. / 6, -.25};
  // Quantiles of the normal distribution, as the QLoRA paper lists them.
  static const std::vector<double> kNf4 = {
      -1,         -0.69619280, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004, 0,
      0.07958030, 0.16093020,  0.24611230,  0.33791524,  0.44070983,  0.56261700,  0.72295684,  1};
  const Sizes sizes(node);
  const int64_t count = sizes.n * sizes.k, blocks = (count + sizes.block - 1) / sizes.block;
  const int64_t bytes = (count + 1) / 2;
  Emitter e(builder, {.constants = true});
  const Expr scales = e.Use(node.input(kScales)).Reshape({blocks, 1});
  Expr levels = Unpack(e.Use(node.input(kLevels)).Reshape({bytes}),
                       node.Int("quant_type") == 0 ? kFp4 : kNf4, nn::KnownDType(*scales.value()),
                       /*high_bits_first=*/true);
  if (const int64_t missing = blocks * sizes.block - 2 * bytes; missing != 0)
    levels = levels.Apply("Pad", {e.IntList({0, missing})});
  const Expr flat = (levels.Reshape({blocks, sizes.block}) * scales).Reshape({-1});
  Expr weights = Leading(flat, count).Reshape({sizes.n, sizes.k});
  if (node.Int("transB") != 0) weights = weights.Transpose({1, 0});
  return {e.Use(node.input(kX)).Apply("MatMul", {weights}).value()};
}

}  // namespace

void AddMatMulNBits(OpRegistry& ops) {
  const auto define = [&](const char* name) -> OpDef& {
    return Define(ops, name)
        .RequiredAttr("K", Attribute::Kind::kInt)
        .RequiredAttr("N", Attribute::Kind::kInt)
        .RequiredAttr("block_size", Attribute::Kind::kInt)
        .Implements(PrecisionRole::kProduct)
        .Implements(RoundingRule{NoiseFlow::kLayer})
        .Implements(CostRule{[](const Node& node) {
          return 2 * node.output()->type().ElementCount() * node.input(kX)->dim(-1);
        }});
  };
  define("MatMulNBits")
      .Inputs(3, 6)
      .Attr("accuracy_level", 0)
      .Attr("bits", 4)
      .Attr("weight_prepacked", 0)
      .Types(MatMulNBitsTypes)
      .Decomposes(DecomposeMatMulNBits)
      .Doc("A product with weights of 2, 4 or 8 bits, which have a scale for each block.");
  define("MatMulBnb4")
      .Inputs(3)
      .RequiredAttr("quant_type", Attribute::Kind::kInt)
      .Attr("training_mode", 0)
      .Attr("transB", 1)
      .Types(MatMulBnb4Types)
      .Decomposes(DecomposeMatMulBnb4)
      .Doc("A product with weights in the 4-bit formats of bitsandbytes, FP4 and NF4.");
}

}  // namespace tenon::contrib
