#include "verify/input_roles.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <string_view>
#include <utility>

#include "ir/walk.h"
#include "ops/op_def.h"
#include "verify/opened.h"

namespace tenon {
namespace {

using Kind = InputRole::Kind;

// Larger offsets and factors are not those of an index, and could overflow.
constexpr double kMaxFactor = 1 << 30;
// A factor this large turns a mask into a bias that a softmax ignores.
constexpr double kMaskingFactor = 1000;

struct TellingOperand {
  std::string_view op;
  size_t index;
  Kind kind;
};

constexpr TellingOperand kTellingOperands[] = {
    {"ConstantOfShape", 0, Kind::kCount},
    {"Expand", 1, Kind::kCount},
    {"Loop", 0, Kind::kCount},
    {"Pad", 1, Kind::kCount},
    {"Range", 1, Kind::kCount},
    {"Range", 2, Kind::kOne},
    {"Resize", 2, Kind::kOne},
    {"Resize", 3, Kind::kCount},
    {"Slice", 2, Kind::kCount},
    {"Slice", 4, Kind::kOne},
    {"Tile", 1, Kind::kCount},
    {"OneHot", 1, Kind::kCount},
    {"NonMaxSuppression", 2, Kind::kCount},
};

// Whether the node's results are made of elements of that operand.
bool Moves(const Node& node, size_t index) {
  if (node.IsOneOf({"Concat", "Min", "Max"})) return true;
  if (node.Is("Where")) return index > 0;
  return index == 0 && (Has(node, Trait::kReshapes) ||
                        node.IsOneOf({"Cast", "CastLike", "Transpose", "Slice", "Split", "Expand",
                                      "Tile", "Pad", "Gather", "GatherElements", "GatherND", "Abs",
                                      "Relu", "Clip", "Floor", "Round", "ReduceMax", "ReduceMin"}));
}

// The size that the elements of that operand must stay below, if they are positions.
std::optional<Dim> IndexEnd(const Node& node, size_t index) {
  const Value* data = node.input(0);
  if (index == 1 && node.IsOneOf({"Gather", "GatherElements", "ScatterElements"}))
    return data->dim(node.IntOr("axis", 0));
  if (index == 1 && node.IsOneOf({"GatherND", "ScatterND"})) {
    const int64_t first = node.IntOr("batch_dims", 0);
    const Dim depth = node.input(1)->dim(-1);
    Dim end = data->dim(first);
    for (int64_t axis = 1; depth.IsNumber() && axis < std::min(depth.number(), data->rank());
         ++axis)
      end = Min(end, data->dim(first + axis));
    return end;
  }
  if (index == 0 && node.Is("OneHot")) {
    const Tensor* depth = node.input(1)->constant();
    return depth && depth->size() == 1 ? Dim(depth->IntAt(0)) : Dim();
  }
  if (index == 1 && node.IsOneOf({"NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"}))
    return data->dim(1);
  if (index == 2 && node.Is("RoiAlign")) return data->dim(0);
  if ((index == 1 && node.Is("Slice")) || (index == 0 && node.Is("Range"))) return Dim(2);
  if ((index == 3 && node.Is("Slice")) ||
      (index == 1 &&
       (node.IsOneOf({"CumSum", "Squeeze", "Unsqueeze"}) || node.op().id.starts_with("Reduce")))) {
    return data->rank() > 0 ? Dim(data->rank()) : Dim();
  }
  return std::nullopt;
}

// The size that the elements of that operand may reach, if they are lengths along an axis.
std::optional<Dim> LengthEnd(const Node& node, size_t index) {
  const Value* data = node.input(0);
  if (index == 4 && node.IsOneOf({"LSTM", "GRU", "RNN"})) return data->dim(node.IntOr("layout", 0));
  if (index == 1 && node.Is("ReverseSequence")) return data->dim(node.IntOr("time_axis", 0));
  if (index == 1 && node.Is("TopK")) return data->dim(node.IntOr("axis", -1));
  return std::nullopt;
}

// The least and the greatest element of a constant, or of a value whose elements are known.
std::optional<std::pair<double, double>> KnownRange(const Value* value) {
  std::vector<double> elements;
  if (const Tensor* tensor = value ? value->constant() : nullptr) {
    if (IsComputable(tensor->dtype()) && tensor->size() <= 1 << 16) elements = tensor->ToDoubles();
  } else if (value && value->type().elements) {
    const Ints numbers = ToNumbers(*value->type().elements).value_or(Ints());
    elements.assign(numbers.begin(), numbers.end());
  }
  if (elements.empty()) return std::nullopt;
  const auto [low, high] = std::minmax_element(elements.begin(), elements.end());
  return std::pair(*low, *high);
}

class Tracer {
 public:
  explicit Tracer(const Value& input) : input_(input) {}

  InputRole Run() {
    if (llvm::StringRef(input_.name()).contains_insensitive("mask")) Note(Kind::kMask);
    Follow({&input_});
    while (!pending_.empty()) {
      const Trace trace = pending_.back();
      pending_.pop_back();
      for (const Use& use : trace.value->uses()) Visit(trace, use.user(), use.index());
    }
    return std::move(role_);
  }

 private:
  // The elements of `value` are `scale * x`, plus between `low` and `high`.
  struct Trace {
    const Value* value;
    double scale = 1;
    double low = 0;
    double high = 0;
  };

  void Note(Kind kind) { role_.kind = std::max(role_.kind, kind); }

  void Follow(const Trace& trace) {
    const bool modest = trace.scale <= kMaxFactor && std::abs(trace.low) <= kMaxFactor &&
                        std::abs(trace.high) <= kMaxFactor;
    if (modest && seen_.insert(trace.value).second) pending_.push_back(trace);
  }

  void Follow(Trace trace, const Value* value) {
    trace.value = value;
    Follow(trace);
  }

  void Limit(const Trace& trace, int64_t first, const Dim& end) {
    Note(Kind::kIndex);
    const double lowest = std::ceil((static_cast<double>(first) - trace.low) / trace.scale);
    role_.lowest = std::max(role_.lowest, static_cast<int64_t>(lowest));
    role_.limits.push_back(
        {end, static_cast<int64_t>(trace.scale), static_cast<int64_t>(trace.high)});
  }

  void Visit(const Trace& trace, const Node& node, size_t index) {
    if (node.IsReturn()) {
      const Node* owner = node.graph().parent();
      if (owner && owner->Is("If") && owner->output(index)) Follow(trace, owner->output(index));
      return;
    }
    if (const std::optional<Dim> end = IndexEnd(node, index)) return Limit(trace, 0, *end);
    if (const std::optional<Dim> end = LengthEnd(node, index)) return Limit(trace, 1, *end + 1);
    for (const TellingOperand& operand : kTellingOperands) {
      if (operand.index == index && node.Is(operand.op)) return Note(operand.kind);
    }
    // A power of integers that overflows, or is no number, has no defined result.
    if (node.Is("Pow") && IsInteger(node.output()->dtype()) && !node.input(1)->constant())
      return Note(Kind::kCount);
    if (index == 1 && node.Is("Reshape"))
      return Note(trace.value == &input_ ? Kind::kNewShape : Kind::kCount);

    if (node.IsOneOf({"Cast", "CastLike"}) && node.output()->dtype() == DType::kBool) {
      if (index == 0) Note(Kind::kMask);
    } else if (Moves(node, index)) {
      for (const Value* result : node.outputs()) Follow(trace, result);
    } else if (node.IsOneOf({"Loop", "Scan"})) {
      const Values& parameters = node.body("body").inputs();
      if (index < parameters.size()) Follow(trace, parameters[index]);
    } else if (node.inputs().size() == 2) {
      VisitArithmetic(trace, node, index);
    }
  }

  void VisitArithmetic(const Trace& trace, const Node& node, size_t index) {
    const bool is_integer = IsInteger(trace.value->dtype());
    const bool compares =
        node.IsOneOf({"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"});
    if (!compares && !node.IsOneOf({"Add", "Sub", "Mul"})) return;
    const auto other = KnownRange(node.input(1 - index));
    if (!other) {
      if (is_integer && node.Is("Add")) Follow(trace, node.output());
      return;
    }
    const auto [low, high] = *other;
    if (compares) {
      if (!is_integer || low != high || std::abs(low) > kMaxFactor) return;
      const auto landmark = static_cast<int64_t>((low - trace.low) / trace.scale);
      role_.landmarks.push_back(landmark);
      // The nearest number that gives the other answer.
      const bool above = node.IsOneOf({"Greater", "LessOrEqual"}) == (index == 0);
      if (!node.Is("Equal")) role_.landmarks.push_back(above ? landmark + 1 : landmark - 1);
    } else if (node.Is("Sub") && index == 1) {
      if (low == 1 && high == 1 && BecomesBias(*node.output())) Note(Kind::kMask);
    } else if (!is_integer) {
      if (node.Is("Sub") && low == 1 && high == 1 && BecomesBias(*node.output())) Note(Kind::kMask);
    } else if (node.Is("Add")) {
      Follow({node.output(), trace.scale, trace.low + low, trace.high + high});
    } else if (node.Is("Sub")) {
      Follow({node.output(), trace.scale, trace.low - high, trace.high - low});
    } else if (low >= 1) {
      Follow({node.output(), trace.scale * high, trace.low * low, trace.high * high});
    }
  }

  // Whether `1 - x` is used as attention uses it.
  static bool BecomesBias(const Value& complement) {
    for (const Use& use : complement.uses()) {
      const Node& node = use.user();
      if (node.Is("Cast") && node.output()->dtype() == DType::kBool) return true;
      if (!node.Is("Mul")) continue;
      const auto factor = KnownRange(node.input(1 - use.index()));
      if (factor && std::abs(factor->first) >= kMaskingFactor) return true;
    }
    return false;
  }

  const Value& input_;
  InputRole role_;
  std::vector<Trace> pending_;
  llvm::DenseSet<const Value*> seen_;
};

// The values from whose elements a size or a trip count is computed.
llvm::DenseSet<const Value*> SourcesOfSizes(const Graph& graph) {
  llvm::DenseSet<const Value*> sources;
  const std::vector<Node*> nodes = AllNodes(graph);
  for (const Node* node : llvm::reverse(nodes)) {
    for (const TellingOperand& operand : kTellingOperands) {
      if (node->Is(operand.op)) sources.insert(node->input(operand.index));
    }
    const auto is_source = [&](const Value* result) { return sources.contains(result); };
    if (Has(*node, Trait::kReadsShapeOnly) || llvm::none_of(node->outputs(), is_source)) continue;
    sources.insert(node->inputs().begin(), node->inputs().end());
    for (const std::unique_ptr<Graph>& body : node->bodies())
      sources.insert(body->outputs().begin(), body->outputs().end());
  }
  return sources;
}

}  // namespace

std::vector<InputRole> InputRoles(const Model& model) {
  const std::unique_ptr<Model> plain = Opened(model, [](const Node& node) {
    return !node.op().domain.empty() || Has(node, Trait::kLocalFunction) ||
           node.Is("RotaryEmbedding");
  });
  std::vector<InputRole> roles;
  const llvm::DenseSet<const Value*> sources = SourcesOfSizes(plain->graph());
  for (const Value* input : plain->graph().inputs())
    roles.emplace_back(Tracer(*input).Run()).decides_sizes = sources.contains(input);
  return roles;
}

}  // namespace tenon
