// Each run finds the range of a product's input, and the scales come out of the sum:
//   x W = xs ws (xq - xz) (Wq - wz)
// Runtimes make one kernel of the DynamicQuantizeLinear, the MatMulInteger and what follows it.
#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>

#include "eval/indexing.h"
#include "passes/quantize/passes.h"
#include "passes/quantize/quantizer.h"
#include "passes/quantize/speed.h"

namespace tenon::quantize {
namespace {

// How far float16 may move an output's scale and its bias, as shares of that scale. Rounding moves
// each of the output's weights by up to a half.
constexpr double kScaleTolerance = 0x1p-10, kBiasTolerance = 0.5;

Verdict PaysAlone(const Layer& layer) {
  constexpr double kUsualRows = 128;
  const Dim elements = layer.input().type().ElementCount();
  const auto depth = static_cast<double>(layer.depth());
  const double rows =
      elements.IsNumber() ? static_cast<double>(elements.number()) / depth : kUsualRows;
  SpeedBalance balance;
  balance.AddLayer(layer, rows);
  balance.AddConversion(rows * depth);
  return balance.Pays();
}

void QuantizeDynamically(PassContext& context) {
  const QuantizedForm& form = FormOf(context.target());
  if (!form.dynamic) {
    throw InvalidArgument("the target '{}' needs fixed scales", context.target().name)
        .WithHint("Use --precision int8, and give typical inputs with --calibration.");
  }
  Quantizer quantizer(context, "int8", [](const Layer& layer) {
    return layer.IsProduct() ? Verdict(true)
                             : Verdict::No(
                                   "a convolution gains only from fixed scales, which "
                                   "int8 with --calibration gives");
  });
  for (const Layer& layer : quantizer.Layers())
    quantizer.Require(layer, "faster", PaysAlone(layer));
  const Statistics statistics = quantizer.Calibrate();

  const auto round = [&](const Layer& layer) {
    RoundedWeights rounded =
        RoundToBytes(layer.Rows(), statistics.InputOf(layer),
                     {.dtype = form.weights, .bounds_pairs = form.adds_pairs_in_16_bits});
    rounded.levels = Transposed(rounded.levels, {1, 0});
    rounded.zero_points = Tensor::Scalar(form.weights, rounded.zero_points.DoubleAt(0));
    return rounded;
  };
  // A program, or a chip's compiler, wants its numbers as they are used.
  const auto tolerances = [&](const RoundedWeights& weights, double share) {
    if (context.target().runs) return std::vector<double>();
    std::vector<double> steps = weights.scales.ToDoubles();
    for (double& step : steps) step *= share;
    return steps;
  };
  quantizer.Lower([&](Writer& writer, const NodeIds& ids) {
    Rewriter& rewriter = writer.rewriter();
    // The products of one graph that read one input share its DynamicQuantizeLinear.
    llvm::DenseMap<std::pair<const Graph*, const Value*>, Node*> ranges;
    // Backwards, so that inputs are still those that were calibrated.
    const std::vector<Layer> layers = LayersAmong(rewriter.model(), ids);
    for (const Layer& layer : llvm::reverse(layers)) {
      Node& node = layer.node();
      const RoundedWeights& weights = quantizer.Rounded(node, [&] { return round(layer); });
      const std::string name = node.input(1)->name();
      rewriter.Replace(node, [&] {
        Node*& x = ranges[{&node.graph(), &layer.input()}];
        if (x) {
          rewriter.MoveBefore(*x, node);
        } else {
          x = &rewriter.EmitNode("DynamicQuantizeLinear", {&layer.input()}, {}, 3);
        }
        Value* sums = rewriter.Emit(
            "MatMulInteger", {x->output(0), writer.Constant(weights.levels, name + "_levels"),
                              x->output(2), writer.Constant(weights.zero_points, "zero_point")});
        Value* reals = rewriter.Emit("Cast", {sums}, {{"to", DType::kFloat32}});
        Value* own_scales = writer.CompactList(
            weights.scales.ToDoubles(), tolerances(weights, kScaleTolerance), name + "_scales");
        Value* scales = rewriter.Emit("Mul", {x->output(1), own_scales});
        return Values{writer.WithBias(layer, rewriter.Emit("Mul", {reals, scales}), weights.lost,
                                      tolerances(weights, kBiasTolerance))};
      });
    }
  });
}

}  // namespace

PassDef DynamicQuantizePass() {
  return precision::WithLayerOptions(
      PassDef("dynamic_quantize_pass",
              "Computes matrix products in 8 bits, with the range of each input found at run time.")
          .Example("MatMul(x, w)",
                   "Mul(Cast(MatMulInteger(xq, wq, xz, wz)), Mul(xs, ws)), where xq, xs, xz = "
                   "DynamicQuantizeLinear(x)")
          .Runs(Numerics::kApproximate, Quantizer::Conditions({"faster"}), QuantizeDynamically));
}

}  // namespace tenon::quantize
