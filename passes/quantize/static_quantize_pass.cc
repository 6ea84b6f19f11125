// Gives each layer's input a fixed scale from the calibration data, and writes the model as QDQ:
//   Q(Conv(DQ(Q(x)), DQ(Wq), DQ(bq)))
// The bias also gains what rounding the weights takes from each output on average, E[x] (W - Wq).
#include <llvm/ADT/STLExtras.h>

#include <cmath>
#include <map>

#include "facts/sensitivity.h"
#include "passes/quantize/pair_writer.h"
#include "passes/quantize/passes.h"
#include "passes/quantize/slow_layers.h"
#include "support/make_error.h"

namespace tenon::quantize {
namespace {

RoundedWeights RoundLayer(const Layer& layer, const QuantizedForm& form, const InputMoments* inputs,
                          float input_scale) {
  // The largest bias that leaves an int32 room for the sum.
  constexpr double kLargestBiasLevel = 1 << 29;
  const WeightRows rows = layer.Rows();
  // Depthwise kernels widen first.
  const bool depthwise = rows.channels == 1 && rows.groups == rows.count();
  ByteRounding rounding = {form.weights, form.per_channel,
                           form.adds_pairs_in_16_bits && !depthwise};
  for (const double bias : layer.Bias())
    rounding.least_scales.push_back(
        static_cast<float>(std::abs(bias) / input_scale / kLargestBiasLevel));
  RoundedWeights rounded = RoundToBytes(rows, inputs, rounding);
  rounded.levels = layer.AsOperand(rounded.levels);
  return rounded;
}

void QuantizeStatically(PassContext& context) {
  if (!precision::CalibrationOf(context)) {
    throw InvalidArgument("fixed scales need calibration data")
        .WithHint("Give typical inputs with --calibration.");
  }
  const QuantizedForm& form = FormOf(context.target());
  Quantizer quantizer(context, "int8", [&](const Layer& layer) {
    const std::string& op = layer.node().op().id;
    return form.layers.contains(op) ? Verdict(true)
                                    : Verdict::No(Format("the target has no 8-bit {}", op));
  });

  // The nodes between layers that stay in float32.
  const Graph& graph = context.model().graph();
  const Sensitivity sensitivity(graph, RoundingChange::kNarrowing);
  NodeIds kept;
  for (const Node& node : graph.nodes()) {
    if (!quantizer.keep_list().Omits(node, {node.op().id}) || !sensitivity.Tolerates(node))
      kept.insert(node.id());
  }
  const auto place = [&](const Model& model, std::span<const Layer> layers) {
    return Placement(model.graph(), form, layers,
                     [&](const Node& node) { return !kept.contains(node.id()); });
  };

  // A trial with fewer layers may end a chain sooner, so the values inside chains are binned too.
  const Placement widest = place(context.model(), quantizer.Layers());
  Values binned = widest.RoundedValues();
  for (const Placement::Group& group : widest.groups()) {
    for (const auto& [node, next] : llvm::zip(group.chain, llvm::drop_begin(group.chain))) {
      if (!ClampBounds(*next)) binned.push_back(node->output());
    }
  }
  const Statistics statistics = quantizer.Calibrate(binned);
  for (const Value* value : widest.RoundedValues()) {
    if (value->constant() || statistics.HistogramOf(*value)) continue;
    if (value->producer()) kept.insert(value->producer()->id());
    for (const Use& use : value->uses()) kept.insert(use.user().id());
  }
  for (const Layer& layer : quantizer.Layers()) {
    const bool seen = !layer.node().graph().parent() && statistics.ElementsOf(layer.input()) > 0;
    quantizer.Require(layer, "calibrated",
                      seen ? Verdict(true) : Verdict::No("the data showed nothing of its input"));
  }
  if (!form.integers_only && !context.options().Bool("all_layers")) {
    KeepSlowLayers(quantizer, context.target(), statistics,
                   [&] { return place(context.model(), quantizer.Layers()); });
  }

  std::map<ValueKey, ActivationGrid> grids;
  const auto grid_of = [&](const Value& value) {
    const Histogram* seen = statistics.HistogramOf(value);
    if (!seen) {
      Histogram own;
      if (value.constant()) own.Add(*value.constant());
      return ActivationGrid::For(value, own, form);
    }
    const auto [entry, is_new] = grids.try_emplace(KeyOf(value));
    if (is_new) entry->second = ActivationGrid::For(value, *seen, form);
    return entry->second;
  };
  const auto weights_of = [&](const Layer& layer,
                              const ActivationGrid& input) -> const RoundedWeights& {
    return quantizer.Rounded(layer.node(), [&] {
      return RoundLayer(layer, form, statistics.InputOf(layer), input.scale);
    });
  };
  quantizer.Lower([&](Writer& writer, const NodeIds& ids) {
    const Model& model = writer.rewriter().model();
    const Placement placement = place(model, LayersAmong(model, ids));
    PairWriter(writer, form, placement, grid_of).Write(weights_of);
  });
}

}  // namespace

PassDef StaticQuantizePass() {
  return precision::WithLayerOptions(
      PassDef("static_quantize_pass",
              "Computes layers, and what lies between them, in 8 bits with calibrated scales.")
          .Example("Relu(Conv(x, w, b))",
                   "DequantizeLinear(QuantizeLinear(Conv(DequantizeLinear(QuantizeLinear(x)), "
                   "DequantizeLinear(w8), DequantizeLinear(b32))))")
          .Option("all_layers", false, "Quantise even the layers that it would slow.")
          .Runs(Numerics::kApproximate, Quantizer::Conditions({"calibrated", "faster"}),
                QuantizeStatically));
}

}  // namespace tenon::quantize
