// Gather from a table of a few bits per element, which has a scale for each block. An index that is
// out of range gives zeros.

#include <cstring>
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

constexpr size_t kData = 0, kIndices = 1, kScales = 2, kZeros = 3;

// A uint8 table packs its codes along the last axis.
int64_t CodesPerElement(const Node& node, DType dtype) {
  return dtype == DType::kUInt8 ? 8 / nn::BoundedInt(node, "bits", 1, 8) : 1;
}

void Types(TypeContext& context) {
  const Node& node = context.node();
  const Type &data = context.In(kData), &indices = context.In(kIndices);
  const DType dtype = nn::FloatDType(context, {kScales});
  nn::CheckDType(context, kIndices, "the indices", {DType::kInt32, DType::kInt64});
  if (IsComputable(data.dtype)) nn::CheckDType(context, kData, "the data", {DType::kUInt8});
  if (context.Has(kZeros)) CommonDType(context, {kData, kZeros});
  const bool floats = IsNarrowFloat(data.dtype);
  if (floats && context.Has(kZeros)) throw InvalidArgument("float data takes no zero points");
  const int64_t block = nn::BoundedInt(node, "block_size", IsNumeric(data.dtype) && !floats);
  if (!data.HasRank() || data.dtype == DType::kUnknown)
    return context.SetTensor(0, dtype, std::nullopt);

  const int64_t gathered = NormalizeAxis(node.Int("gather_axis"), data.rank());
  const int64_t quantized = NormalizeAxis(node.Int("quantize_axis"), data.rank());
  if (data.dtype == DType::kUInt8 && (gathered != 0 || quantized != data.rank() - 1 || !quantized))
    throw InvalidArgument("uint8 data is gathered on its first axis, and quantised on its last");
  const int64_t per_element = CodesPerElement(node, data.dtype);
  Dims shape = *data.shape;
  shape.back() = shape.back() * per_element;
  Dims blocks = floats ? Dims(shape.size()) : shape;
  blocks[quantized] = block == 0 ? Dim(1) : CeilDiv(shape[quantized], block);
  blocks = nn::MatchShape(context, kScales, "the scales", blocks);
  blocks.back() = CeilDiv(blocks.back(), per_element);
  nn::MatchShape(context, kZeros, "the zero points", blocks);

  if (!indices.HasRank()) return context.SetTensor(0, dtype, std::nullopt);
  shape.insert(shape.erase(shape.begin() + gathered), indices.shape->begin(), indices.shape->end());
  context.SetTensor(0, dtype, shape);
}

// The same bytes as uint8, two elements to each.
Expr AsBytes(const Expr& table) {
  const Tensor& packed = *table.value()->constant();
  Ints shape = packed.shape();
  shape.back() /= 2;
  Tensor bytes = Tensor::Allocate(DType::kUInt8, shape);
  std::memcpy(bytes.mutable_bytes(), packed.bytes(), packed.byte_size());
  Emitter& e = table.emitter();
  return e.Use(e.builder().Constant(bytes, table.value()->name()));
}

// Gathers first, so that only the rows that are asked for are made floats.
Expr DequantizeRows(Emitter& e, const Node& node, const Expr& indices, int64_t gathered,
                    int64_t quantized) {
  const Expr data = e.Use(node.input(kData));
  const Expr scales = e.Use(node.input(kScales)).Gather(gathered, indices);
  const DType dtype = scales.dtype();
  const int64_t axis = quantized < gathered ? quantized : quantized + indices.rank() - 1;
  Expr levels, zeros = e.Use(node.input(kZeros));
  if (data.dtype() == DType::kUInt8) {
    const int64_t bits = WholeCodeBits(node);
    levels = Unpack(data.Gather(gathered, indices), UnsignedCodes(bits), dtype);
    zeros = zeros ? Leading(Unpack(zeros.Gather(gathered, indices), UnsignedCodes(bits), dtype),
                            scales.FixedSize(-1))
                  : Expr(1 << (bits - 1));
  } else {
    std::vector<double> values(16);
    for (size_t code = 0; code < values.size(); ++code)
      values[code] = NarrowCodes::Of(data.dtype()).Decode(code);
    levels = Unpack(AsBytes(data).Gather(gathered, indices), values, dtype);
    zeros = zeros
                ? e.Constant(zeros.Known().Cast(DType::kInt8)).Gather(gathered, indices).Cast(dtype)
                : Expr(0);
  }
  const int64_t length = levels.FixedSize(axis), block = node.Int("block_size");
  return DequantizeBlocks(levels, scales, zeros, axis,
                          BlockNumbers(e, length, block == 0 ? length : block));
}

// The standard's Gather takes no narrow type.
Expr DequantizeTable(Emitter& e, const Node& node, int64_t quantized) {
  const Expr data = e.Use(node.input(kData));
  Expr scales = e.Use(node.input(kScales));
  Dims blocks = data.dims();
  blocks[quantized] = scales.dim(quantized);
  scales = scales.ExpandTo(blocks);
  const int64_t block = node.Int("block_size");
  return data.Apply(
      "DequantizeLinear", {scales, e.Use(node.input(kZeros))},
      {{"axis", quantized}, {"block_size", block == 0 ? data.FixedSize(quantized) : block}});
}

Values Decompose(GraphBuilder& builder, const Node& node) {
  Emitter e(builder, {.constants = true, .identities = true});
  const Expr data = e.Use(node.input(kData)), given = e.Use(node.input(kIndices));
  const int64_t gathered = data.Axis(node.Int("gather_axis"));
  const int64_t quantized = data.Axis(node.Int("quantize_axis")), last = data.rank() - 1;
  const int64_t rows = data.FixedSize(gathered);
  const Expr too_low = given < -rows, outside = too_low | (given > rows - 1);
  const Expr indices = Where(outside, 0, given);

  const Value* zeros = node.input(kZeros);
  const bool rows_are_bytes =
      nn::KnownDType(*data.value()) == DType::kUInt8 ||
      (BitWidth(data.dtype()) == 4 && data.value()->constant() && (!zeros || zeros->constant()) &&
       gathered != last && gathered != quantized && data.FixedSize(last) % 2 == 0 &&
       node.input(kScales)->dim(gathered) == rows);
  const Expr y = rows_are_bytes ? DequantizeRows(e, node, indices, gathered, quantized)
                                : DequantizeTable(e, node, quantized).Gather(gathered, indices);
  return {Where(outside.PadRank(given.rank() + last - gathered), 0, y).value()};
}

}  // namespace

void AddGatherBlockQuantized(OpRegistry& ops) {
  Define(ops, "GatherBlockQuantized")
      .Inputs(3, 4)
      .Attr("bits", 4)
      .Attr("block_size", 128)
      .Attr("gather_axis", 0)
      .Attr("quantize_axis", 1)
      .Types(Types)
      .Decomposes(Decompose)
      .Doc("Gather from a table of 2, 4 or 8 bits per element, which has a scale for each block.");
}

}  // namespace tenon::contrib
