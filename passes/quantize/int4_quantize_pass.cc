// A product's weights get 4 bits, with a scale and a zero point for each block of a column:
//   MatMul(x, DequantizeLinear<axis = 0, block_size>(Wq, scales, zero_points))
// Runtimes make one kernel of the two, which never widens the whole matrix.
#include <llvm/ADT/STLExtras.h>

#include <bit>

#include "eval/indexing.h"
#include "passes/quantize/passes.h"
#include "passes/quantize/quantizer.h"
#include "support/make_error.h"

namespace tenon::quantize {
namespace {

// In float16, unless that would move a scale by more than a trace of the largest.
Tensor Compact(const Tensor& scales) {
  constexpr float kLeastLargest = 0x1p-12F;
  const float largest = std::ranges::max(std::span(scales.data<float>(), scales.size()));
  const bool fits = largest >= kLeastLargest && largest <= Highest(DType::kFloat16);
  return fits ? scales.Cast(DType::kFloat16) : scales;
}

void QuantizeToNibbles(PassContext& context) {
  const int64_t block = context.options().Int("block_size");
  if (block < 16 || block > 256 || !std::has_single_bit(static_cast<uint64_t>(block)))
    throw InvalidArgument("option 'block_size' must be 16, 32, 64, 128 or 256, not {}", block);
  const bool symmetric = !FormOf(context.target()).int4_zero_points;
  const DType nibbles = symmetric ? DType::kInt4 : DType::kUInt4;
  Quantizer quantizer(context, "int4", [](const Layer& layer) {
    return layer.IsProduct() ? Verdict(true) : Verdict::No("only matrix products take 4 bits");
  });
  const Statistics statistics = quantizer.Calibrate();

  const auto round = [&](const Layer& layer) {
    RoundedWeights rounded =
        RoundToNibbles(layer.Rows(), statistics.InputOf(layer), block, symmetric);
    rounded.levels = Transposed(rounded.levels, {1, 0}).Cast(nibbles);
    rounded.zero_points = Transposed(rounded.zero_points, {1, 0}).Cast(nibbles);
    rounded.scales = Transposed(rounded.scales, {1, 0});
    // A program, or a chip's compiler, wants them as they are used.
    if (!context.target().runs) rounded.scales = Compact(rounded.scales);
    return rounded;
  };
  quantizer.Lower([&](Writer& writer, const NodeIds& ids) {
    Rewriter& rewriter = writer.rewriter();
    // Backwards, so that inputs are still those that were calibrated.
    const std::vector<Layer> layers = LayersAmong(rewriter.model(), ids);
    for (const Layer& layer : llvm::reverse(layers)) {
      const RoundedWeights& weights = quantizer.Rounded(layer.node(), [&] { return round(layer); });
      const std::string name = layer.node().input(1)->name();
      rewriter.Replace(layer.node(), [&] {
        Values operands = {writer.Constant(weights.levels, name + "_levels"),
                           writer.Constant(weights.scales, name + "_scales")};
        if (weights.scales.dtype() != DType::kFloat32)
          operands[1] = rewriter.Emit("Cast", {operands[1]}, {{"to", DType::kFloat32}});
        if (!symmetric)
          operands.push_back(writer.Constant(weights.zero_points, name + "_zero_points"));
        Value* reals =
            rewriter.Emit("DequantizeLinear", operands, {{"axis", 0}, {"block_size", block}});
        Value* product = rewriter.Emit("MatMul", {&layer.input(), reals});
        // ONNX Runtime does not fuse a product that a clamp reads directly, so it gets a bias.
        const Node* reader = layer.node().output()->OnlyUser();
        if (!layer.node().input(2) && reader && reader->IsOneOf({"Clip", "Relu"})) {
          Value* bias = writer.FloatList(layer.Bias(weights.lost), name + "_bias");
          return Values{rewriter.Emit("Add", {product, bias})};
        }
        return Values{writer.WithBias(layer, product, weights.lost)};
      });
    }
  });
}

}  // namespace

PassDef Int4QuantizePass() {
  return precision::WithLayerOptions(
      PassDef("int4_quantize_pass", "Stores the weights of matrix products in blocks of 4 bits.")
          .Example("MatMul(x, w)", "MatMul(x, DequantizeLinear<block_size = 32>(w4, ws, wz))")
          .Option("block_size", kUsualBlock, "How many weights share a scale: 16 to 256.")
          .Runs(Numerics::kApproximate, Quantizer::Conditions(), QuantizeToNibbles));
}

}  // namespace tenon::quantize
