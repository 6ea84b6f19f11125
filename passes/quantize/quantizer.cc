#include "passes/quantize/quantizer.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>
#include <utility>

#include "facts/sensitivity.h"
#include "ir/walk.h"
#include "passes/precision/roles.h"
#include "passes/quantize/channel_statistics.h"
#include "support/make_error.h"

namespace tenon::quantize {
namespace {

// A table gains only size, so it must be at least one in so many of the weights.
constexpr size_t kTablesWorthIt = 50;

// Whether a user would look for the node among the layers.
bool HasWeights(const Node& node) {
  const Value* weights = node.input(1);
  if (precision::RoleOf(node) != PrecisionRole::kProduct || !weights) return false;
  const bool has_default =
      weights->IsInput() && !weights->graph()->parent() &&
      weights->graph()->input_ports()[weights->index()].default_value.defined();
  return IsFloat(weights->dtype()) &&
         (ConstantBehind(*weights) || has_default || ConstantBehind(*node.input(0)));
}

Verdict HasFiniteWeights(const Node& node) {
  for (const Value* operand : node.inputs()) {
    const Value* constant = precision::IsFloat32(operand) ? ConstantBehind(*operand) : nullptr;
    if (constant && !IsFinite(*constant->constant()))
      return Verdict::No(Format("{} has an infinity or a NaN", Describe(*constant)));
  }
  return true;
}

}  // namespace

const QuantizedForm& FormOf(const Target& target) {
  static const QuantizedForm kDefault;
  const auto* form = target.properties.Find<QuantizedForm>();
  return form ? *form : kDefault;
}

Value* Writer::Constant(const Tensor& tensor, const std::string& name) {
  Value*& known = constants_[tensor.Hash()];
  if (!known || !known->constant() || *known->constant() != tensor)
    known = rewriter_.Constant(tensor, name);
  return known;
}

Value* Writer::FloatList(const std::vector<double>& numbers, const std::string& name) {
  return Constant(Tensor::FromDoubles(DType::kFloat32, {std::ssize(numbers)}, numbers), name);
}

Value* Writer::CompactList(const std::vector<double>& numbers,
                           const std::vector<double>& tolerances, const std::string& name) {
  // A shorter list would not pay for its Cast.
  constexpr size_t kShortest = 256;
  if (numbers.size() < kShortest || tolerances.empty()) return FloatList(numbers, name);
  const Tensor halves = Tensor::FromDoubles(DType::kFloat16, {std::ssize(numbers)}, numbers);
  for (const auto& [half, number, tolerance] : llvm::zip(halves.ToDoubles(), numbers, tolerances)) {
    if (std::abs(half - number) > tolerance) return FloatList(numbers, name);
  }
  return rewriter_.Emit("Cast", {Constant(halves, name)}, {{"to", DType::kFloat32}});
}

Value* Writer::WithAddend(const Layer& layer, Value* product) {
  Value* addend = layer.Addend();
  if (!addend) return product;
  if (layer.beta() != 1)
    addend = rewriter_.Emit("Mul", {addend, rewriter_.Scalar(DType::kFloat32, layer.beta())});
  return rewriter_.Emit("Add", {product, addend});
}

Value* Writer::WithBias(const Layer& layer, Value* product, const std::vector<double>& lost,
                        const std::vector<double>& tolerances) {
  const Use* use = layer.BiasUse();
  if (!use) return WithAddend(layer, product);
  Node& holder = use->user();
  const size_t index = use->index();
  if (&holder != &layer.node() && lost.empty() && tolerances.empty()) return product;
  Value* bias = CompactList(layer.Bias(lost), tolerances, holder.input(index)->name());
  if (&holder == &layer.node()) return rewriter_.Emit("Add", {product, bias});
  rewriter_.SetInput(holder, index, bias);
  return product;
}

std::vector<std::string> Quantizer::Conditions(const std::vector<std::string>& more) {
  std::vector<std::string> names = {"not_listed",     "plain_layer",   "target_has_kernel",
                                    "finite_weights", "not_magnified", "within_budget"};
  names.insert(names.end() - 1, more.begin(), more.end());
  return names;
}

Quantizer::Quantizer(PassContext& context, std::string precision,
                     const std::function<Verdict(const Layer&)>& has_kernel)
    : context_(context), precision_(std::move(precision)), keep_list_(context), ledger_(context) {
  const Sensitivity sensitivity(context.model().graph(), RoundingChange::kNarrowing);
  size_t weight_bytes = 0;
  for (const Value* constant : context.model().Constants())
    weight_bytes += constant->constant()->byte_size();
  for (Node* node : AllNodes(context.model().graph())) {
    const bool table =
        FormOf(context.target()).dynamic && IsTable(*node) &&
        ConstantBehind(*node->input(0))->constant()->byte_size() >= weight_bytes / kTablesWorthIt;
    if (!table && !HasWeights(*node)) continue;
    ledger_.Add(*node, table ? "int8" : precision_);
    const auto require = [&](const char* condition, const Verdict& verdict) {
      return ledger_.Require(*node, condition, verdict);
    };
    if (!require("not_listed", keep_list_.Omits(*node, {node->op().id}))) continue;
    if (!table && !(require("plain_layer", Layer::Suits(*node)) &&
                    require("target_has_kernel", has_kernel(Layer(*node)))))
      continue;
    if (require("finite_weights", HasFiniteWeights(*node)))
      require("not_magnified", sensitivity.Tolerates(*node));
  }
}

std::vector<Layer> Quantizer::Layers() const {
  return LayersAmong(context_.model(), ledger_.Lowered());
}

Statistics Quantizer::Calibrate(std::span<Value* const> binned) const {
  const std::shared_ptr<Calibration> calibration = precision::CalibrationOf(context_);
  const std::vector<Layer> layers = Layers();
  if (!calibration || layers.empty()) return {};
  return {context_.model(), *calibration, context_.environment().runner, layers, binned};
}

void Quantizer::Lower(const Lowering& lowering) {
  if (ledger_.Lowered().empty()) return ReportNoChange();
  ledger_.Lower([&](Rewriter& rewriter, const NodeIds& ids) {
    Writer writer(rewriter);
    lowering(writer, ids);
    for (Node* node : AllNodes(rewriter.model().graph())) {
      if (ids.contains(node->id()) && IsTable(*node)) LowerTable(writer, *node);
    }
  });
}

const RoundedWeights& Quantizer::Rounded(const Node& node,
                                         const std::function<RoundedWeights()>& round) {
  RoundedWeights& rounded = rounded_[node.id()];
  if (!rounded.levels.defined()) rounded = round();
  return rounded;
}

// Only the rows that are looked up are widened: Gather(levels) * Gather(scales).
void Quantizer::LowerTable(Writer& writer, Node& gather) {
  const Value& table = *gather.input(0);
  const RoundedWeights& rounded = Rounded(gather, [&] {
    return RoundToBytes({ContentsOf(table), table.dim(1).number()}, nullptr, {});
  });
  Rewriter& rewriter = writer.rewriter();
  rewriter.Replace(gather, [&] {
    const auto look_up = [&](const Tensor& rows, const char* suffix) {
      return rewriter.Emit("Gather",
                           {writer.Constant(rows, table.name() + suffix), gather.input(1)});
    };
    Value* levels =
        rewriter.Emit("Cast", {look_up(rounded.levels, "_levels")}, {{"to", DType::kFloat32}});
    Value* scales = look_up(rounded.scales.Reshaped({rounded.scales.size(), 1}), "_scales");
    return Values{rewriter.Emit("Mul", {levels, scales})};
  });
}

// Warns. A model with nothing to quantise is an error, unless it is only to be run.
void Quantizer::ReportNoChange() const {
  const std::string summary = Format("precision {} changed nothing", precision_);
  std::string cause = ledger_.FirstRefusal();
  if (cause.empty() && precision::IsLoweredAlready(context_.model()))
    cause = "the model is quantised already";
  if (cause.empty()) {
    cause = "the model has no convolution or product with float weights";
    if (!context_.target().runs)
      throw InvalidArgument("{}: {}", summary, cause).WithHint("Leave out --precision.");
  }
  context_.logger().Warn(Format("{}: {}", summary, cause));
}

std::vector<Layer> LayersAmong(const Model& model, const NodeIds& ids) {
  std::vector<Layer> layers;
  for (Node* node : AllNodes(model.graph())) {
    if (ids.contains(node->id()) && !IsTable(*node)) layers.emplace_back(*node);
  }
  return layers;
}

}  // namespace tenon::quantize
