// A few channels of a layer's input may be far larger than the rest. They would take all of an
// 8-bit range, and magnify the errors of 4-bit weights. So they are divided by factors that the
// weights take on:
//   x W = (x / s) (s W)
// The division goes into the constants that made x if it can, and is a Mul otherwise.
#include <llvm/ADT/STLExtras.h>

#include <map>
#include <optional>

#include "ops/interfaces.h"
#include "passes/quantize/passes.h"
#include "passes/quantize/quantizer.h"
#include "passes/quantize/rescale_factors.h"
#include "support/make_error.h"

namespace tenon::quantize {
namespace {

// The most error that may remain, as a share of that before. A Mul must also earn its time.
constexpr double kWorthFolding = 0.97, kWorthAMul = 0.8;

// What a node does to divide its result's channels.
struct Step {
  Node* node;
  // The constant operands to divide, each with its axis.
  std::vector<std::pair<size_t, int64_t>> constants = {};
  // The operand that an earlier step divides.
  std::optional<size_t> passes_on = {};
};

// The channels lie along `axis`, counted from the end.
struct Channels {
  int64_t axis;
  int64_t count;

  bool AreIn(const Value* value) const {
    return value->rank() >= -axis && value->dim(axis) == count;
  }
  bool AreInConstant(const Value* value) const { return value->constant() && AreIn(value); }
};

// Of a norm, whose shift is the next operand unless it is a simplified one; 0 for other nodes.
size_t ScaleOperand(const Node& node) {
  if (AxisRoleOf(node) == AxisRole::kNormalizesFromAxis || node.Is("SimplifiedLayerNormalization"))
    return 1;
  const bool adds_first = node.IsOneOf(
      {"com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization"});
  return adds_first ? 2 : 0;
}

std::optional<Step> StepAt(Node& node, Channels channels) {
  Step step = {&node};
  const auto divide = [&](size_t index, int64_t axis) {
    if (!node.input(index)) return true;
    if (!Channels{axis, channels.count}.AreInConstant(node.input(index))) return false;
    step.constants.emplace_back(index, node.input(index)->rank() + axis);
    return true;
  };
  if (Layer::Suits(node)) {
    const Layer layer(node);
    const int64_t rank = node.input(1)->rank();
    const bool holds = channels.axis == (layer.IsProduct() ? -1 : 1 - rank) &&
                       !layer.SharesWeights() && divide(1, layer.output_axis() - rank) &&
                       divide(2, -1);
    return holds ? std::optional(step) : std::nullopt;
  }
  if (const size_t scale = ScaleOperand(node); scale != 0) {
    const bool shifts = node.op().name.find("Simplified") == std::string::npos;
    const bool holds = node.input(scale) && divide(scale, channels.axis) &&
                       (!shifts || divide(scale + 1, channels.axis));
    return holds ? std::optional(step) : std::nullopt;
  }
  const bool pools = node.IsOneOf({"AveragePool", "GlobalAveragePool", "MaxPool"});
  if (node.IsOneOf({"LeakyRelu", "Relu"}) || (pools && channels.axis == 1 - node.output()->rank()))
    return Step{&node, {}, 0};
  if (!node.IsOneOf({"Add", "Mul"})) return std::nullopt;
  for (const size_t index : {0, 1}) {
    if (!divide(index, channels.axis)) continue;
    if (node.Is("Add")) step.passes_on = 1 - index;
    return step;
  }
  // Of a gated unit, the factor that comes straight from a layer.
  for (const size_t index : {0, 1}) {
    const Node* source = node.input(index)->producer();
    if (node.Is("Mul") && source && (Layer::Suits(*source) || source->Is("Add")))
      return Step{&node, {}, index};
  }
  return std::nullopt;
}

// From x's producer backwards; empty if the division cannot go into constants.
std::vector<Step> StepsBehind(const Value& x, size_t readers, Channels channels) {
  std::vector<Step> steps;
  for (const Value* value = &x; value->producer() && value->use_count() == readers; readers = 1) {
    Node& node = *value->producer();
    const std::optional<Step> step = StepAt(node, channels);
    if (!step || !channels.AreIn(value) || value->index() != 0) break;
    steps.push_back(*step);
    if (!step->passes_on) return steps;
    value = node.input(*step->passes_on);
  }
  return {};
}

// The copies keep their nodes' names. A first result is another tensor now; later ones are not.
Value* EmitDivided(Rewriter& rewriter, const std::vector<Step>& steps,
                   std::span<const float> inverses) {
  Value* divided = nullptr;
  for (const Step& step : llvm::reverse(steps)) {
    Node& node = *step.node;
    Values operands = node.inputs();
    for (const auto& [index, axis] : step.constants) {
      operands[index] = rewriter.Constant(ScaledAlong(*operands[index]->constant(), axis, inverses),
                                          operands[index]->name());
    }
    if (step.passes_on) operands[*step.passes_on] = divided;
    rewriter.SetInsertionPoint(node);
    std::vector<std::string> names;
    for (const Value* result : node.outputs()) names.push_back(result->name());
    names[0] += "_rescaled";
    const Node& copy = rewriter.EmitNode({.op = &Def(node),
                                          .inputs = operands,
                                          .attributes = node.attributes(),
                                          .output_count = node.outputs().size(),
                                          .name = node.source_name(),
                                          .output_names = names,
                                          .carried = node.carried()});
    for (Value* other : llvm::drop_begin(node.outputs()))
      rewriter.ReplaceAllUses(*other, *copy.output(other->index()));
    divided = copy.output();
  }
  return divided;
}

void Rescale(Rewriter& rewriter, const std::vector<Layer>& layers, const std::vector<Step>& steps,
             const std::vector<float>& factors) {
  std::vector<float> inverses;
  for (const float factor : factors) inverses.push_back(1 / factor);
  Value* x = &layers.front().input();
  if (steps.empty()) {
    const std::vector<double> list(inverses.begin(), inverses.end());
    x = rewriter.Emit(
        "Mul", {x, rewriter.Constant(Tensor::FromDoubles(DType::kFloat32, {std::ssize(list)}, list),
                                     x->name() + "_rescale")});
  } else {
    x = EmitDivided(rewriter, steps, inverses);
  }
  for (const Layer& layer : layers) {
    Node& node = layer.node();
    const Tensor weights =
        node.Is("Conv") ? ScaledByInput(ContentsOf(*node.input(1)), layer.groups(), factors)
                        : ScaledAlong(ContentsOf(*node.input(1)), layer.input_axis(), factors);
    rewriter.SetInput(node, 1, rewriter.Constant(weights, node.input(1)->name()));
    rewriter.SetInput(node, 0, x);
  }
}

// The layers that read `x` along one axis and have weights of their own, in order.
std::vector<Layer> ReadersOf(const Value& x, bool convolutions) {
  std::vector<Layer> layers;
  for (const Use& use : x.uses()) {
    Node& node = use.user();
    if (use.index() != 0 || node.graph().parent() || !Layer::Suits(node)) continue;
    const Layer layer(node);
    if (layer.SharesWeights() || (!convolutions && !layer.IsProduct())) continue;
    if (layers.empty() || layer.channel_axis() == layers.front().channel_axis())
      layers.push_back(layer);
  }
  llvm::sort(layers, [](const Layer& a, const Layer& b) { return a.node().IsBefore(b.node()); });
  return layers;
}

Scheme ParseScheme(const std::string& name) {
  if (name == "static") return Scheme::kStatic;
  if (name == "dynamic") return Scheme::kDynamic;
  if (name == "int4") return Scheme::kInt4;
  throw InvalidArgument("option 'scheme' must be static, dynamic or int4, not '{}'", name);
}

void RescaleOutliers(PassContext& context) {
  const QuantizedForm& form = FormOf(context.target());
  const std::shared_ptr<Calibration> calibration = precision::CalibrationOf(context);
  const Scheme scheme = ParseScheme(context.options().String("scheme"));
  const bool convolutions = scheme == Scheme::kStatic;
  // One scale for all outputs would suffer from what is folded into some of them.
  if (!calibration || !form.per_channel) return;

  const Graph& graph = context.model().graph();
  Values values = graph.inputs();
  for (const Node& node : graph.nodes()) llvm::append_range(values, node.outputs());
  std::erase_if(values, [&](const Value* x) { return ReadersOf(*x, convolutions).empty(); });
  if (values.empty()) return;
  // With the axis of each one's channels.
  std::map<const Value*, std::pair<int64_t, ChannelStatistics>> inputs;
  for (const Value* x : values) inputs[x].first = ReadersOf(*x, convolutions)[0].channel_axis();
  calibration->Watch(context.model(), context.environment().runner,
                     [&](const Value& x, const Tensor& tensor) {
                       if (!inputs.contains(&x)) return;
                       ExpectFinite(x, tensor);
                       inputs[&x].second.Add(tensor, inputs[&x].first);
                     });

  // Backwards, so that each input is still the one that was calibrated.
  for (const Value* x : llvm::reverse(values)) {
    const std::vector<Layer> layers = ReadersOf(*x, convolutions);
    const auto& [axis, input] = inputs.at(x);
    if (layers.empty() || layers[0].channel_axis() != axis || input.channels() == 0) continue;
    std::vector<WeightSample> samples;
    for (const Layer& layer : layers) samples.emplace_back(layer.Rows());
    const RescaleFactors chosen = ChooseFactors(input, samples, scheme);

    const Layer& first = layers.front();
    Node& anchor = first.node();
    const Channels channels = {first.IsProduct() ? -1 : 1 - anchor.input(1)->rank(),
                               input.channels()};
    const std::vector<Step> steps = StepsBehind(*x, layers.size(), channels);
    const bool may_multiply = first.IsProduct() && !form.integers_only;
    const Verdict gains =
        chosen.error <= (steps.empty() && may_multiply ? kWorthAMul : kWorthFolding)
            ? Verdict(true)
            : Verdict::No(Format("{:.0f}% of the error would remain", 100 * chosen.error));
    if (context.Require(anchor, "lowers_error", gains) &&
        context.Require(anchor, "folds_into_source",
                        !steps.empty() || may_multiply
                            ? Verdict(true)
                            : Verdict::No(Format("no constants can divide {}", Describe(*x))))) {
      context.rewriter().Rewrite(
          anchor, [&] { Rescale(context.rewriter(), layers, steps, chosen.factors); });
    }
  }
}

}  // namespace

PassDef OutlierRescalePass() {
  return precision::WithCalibrationOption(
      PassDef("outlier_rescale_pass",
              "Moves the size of an input's outlying channels into the weights, so that quantising "
              "loses less.")
          .Example("MatMul(LayerNormalization(x, g, b), w)",
                   "MatMul(LayerNormalization(x, g / s, b / s), s * w)")
          .Option("scheme", std::string("static"), "What is to come: static, dynamic or int4.")
          .Runs(Numerics::kReassociates, {"lowers_error", "folds_into_source"}, RescaleOutliers));
}

}  // namespace tenon::quantize
