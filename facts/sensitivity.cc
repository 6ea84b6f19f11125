#include "facts/sensitivity.h"

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallSet.h>

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "ir/walk.h"
#include "ops/interfaces.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// Whether it may hold numbers that round.
bool IsReal(const Value* value) {
  return value && (IsFloat(value->dtype()) || value->dtype() == DType::kUnknown);
}

// NaN unless the value is a constant of one element.
double ScalarOf(const Value* value) {
  const Tensor* tensor = value ? value->constant() : nullptr;
  return tensor && tensor->size() == 1 && IsComputable(tensor->dtype()) ? tensor->DoubleAt(0) : NAN;
}

// Where(x > 20, x, Softplus(x)) has no step, since its two sides agree there.
bool GuardsSoftplus(const Node& test) {
  constexpr double kSidesAgree = 15;
  const Node* choice = test.Is("Greater") ? test.output()->OnlyUser() : nullptr;
  const Node* softplus =
      choice && choice->Is("Where") ? choice->input(2)->ProducedBy("Softplus") : nullptr;
  return softplus && softplus->input(0) == test.input(0) && choice->input(1) == test.input(0) &&
         ScalarOf(test.input(1)) >= kSidesAgree;
}

// What the operator's gain comes to at this node.
ErrorGain GainAt(const Node& node, ErrorGain gain) {
  if (gain == ErrorGain::kPole && node.Is("Pow")) {
    const double exponent = ScalarOf(node.input(1));
    return exponent >= 0 && exponent == std::trunc(exponent) ? ErrorGain::kNone : gain;
  }
  // No rounding takes a value across a mask's infinity.
  if (gain == ErrorGain::kThreshold &&
      (std::isinf(ScalarOf(node.input(1))) || GuardsSoftplus(node)))
    return ErrorGain::kNone;
  // The test that guards a division.
  if (gain == ErrorGain::kThreshold && node.Is("Equal") && ScalarOf(node.input(1)) == 0)
    return ErrorGain::kPole;
  if (gain == ErrorGain::kSteps && node.IsOneOf({"Cast", "CastLike"})) {
    if (node.output()->dtype() == DType::kBool) return ErrorGain::kThreshold;
    return IsFloat(node.output()->dtype()) ? ErrorGain::kNone : gain;
  }
  return gain;
}

bool IsNeverNegative(const Value& value) {
  const Node* maker = value.producer();
  return maker && (maker->Is("Abs") || (maker->Is("Mul") && maker->input(0) == maker->input(1)) ||
                   (maker->Is("Pow") && ScalarOf(maker->input(1)) == 2));
}

// An exponential, a sum of terms that are never negative, or such a term that a constant keeps well
// away from zero, as in |x| + 1.
bool CannotCancel(const Node& node) {
  constexpr double kFarFromZero = 0.1;
  if (node.IsOneOf(
          {"Exp", "ReduceL1", "ReduceL2", "ReduceSumSquare", "Sigmoid", "Softmax", "Softplus"})) {
    return true;
  }
  if (node.IsOneOf({"ReduceMean", "ReduceSum"})) return IsNeverNegative(*node.input(0));
  const auto is_lifted = [&](size_t term) {
    return IsNeverNegative(*node.input(term)) && ScalarOf(node.input(1 - term)) >= kFarFromZero;
  };
  return node.Is("Add") && (is_lifted(0) || is_lifted(1));
}

// A filter that was written by hand has whole numbers, or few different ones.
bool IsLearned(const Value* operand) {
  constexpr int64_t kMostRead = 1024;
  constexpr unsigned kLeastFractions = 16;
  const Node* maker = operand->producer();
  if (maker && maker->IsOneOf({"Cast", "Reshape", "Transpose"})) operand = maker->input(0);
  if (!operand->constant() || !IsFloat(operand->dtype())) return false;
  const Tensor& weights = *operand->constant();
  llvm::SmallSet<double, kLeastFractions> fractions;
  for (int64_t i = 0; i < std::min(weights.size(), kMostRead); ++i) {
    const double weight = weights.DoubleAt(i);
    if (std::abs(weight - std::trunc(weight)) > 0) fractions.insert(weight);
    if (fractions.size() == kLeastFractions) return true;
  }
  return false;
}

enum class Noise : std::uint8_t {
  kNone,
  // After one layer with learned weights. Such a value is zero only by chance, but stays the same
  // to the last bit in one runtime if nothing before it is rewritten.
  kGeneric,
  kNoisy,
};

// What is known of a node's results, from all that they are computed from.
struct Trace {
  // The node is a layer with learned weights, or one lies before it.
  bool learned = false;
  Noise noise = Noise::kNone;
  // The node is a layer whose result is noisy whatever its operands.
  bool makes_noise = false;
};

// The operands, and for a node with nested graphs their outputs too.
template <typename Visit>
void ForEachSource(const Node& node, Visit visit) {
  llvm::for_each(node.inputs(), visit);
  for (const std::unique_ptr<Graph>& body : node.bodies()) llvm::for_each(body->outputs(), visit);
}

}  // namespace

struct Sensitivity::State {
  struct Reach {
    ErrorGain gain = ErrorGain::kNone;
    const Node* magnifier = nullptr;
  };

  RoundingRule RuleOf(const Node& node) {
    const auto [entry, is_new] = rules.try_emplace(&node.op());
    const auto* rule = is_new ? FindInAnyOpset<RoundingRule>(node) : nullptr;
    if (rule) entry->second = *rule;
    return entry->second;
  }

  void FindMagnifiers(const Node& node) {
    const RoundingRule rule = RuleOf(node);
    ErrorGain gain = GainAt(node, rule.gain);
    if (gain == ErrorGain::kCoordinate) gain = narrows ? ErrorGain::kSteps : ErrorGain::kThreshold;
    if (gain == ErrorGain::kNone || (gain == ErrorGain::kPole && narrows)) return;
    for (size_t index = rule.first_operand; index < node.inputs().size(); ++index)
      Reached(node.input(index), {gain, &node});
  }

  // A nested graph's input is made by the node that holds the graph.
  void Reached(const Value* value, const Reach& reach) {
    if (!IsReal(value) || value->constant()) return;
    const Node* maker = value->producer() ? value->producer() : value->graph()->parent();
    if (maker) pending.emplace_back(maker, reach);
  }

  void FollowForwards(const Node& node) {
    Trace trace;
    Noise least = Noise::kNoisy;
    ForEachSource(node, [&](const Value* source) {
      const Trace before = traces.lookup(source ? source->producer() : nullptr);
      trace.learned |= before.learned;
      trace.noise = std::max(trace.noise, before.noise);
      if (IsReal(source)) least = std::min(least, before.noise);
    });
    const NoiseFlow flow = RuleOf(node).flow;
    if (flow == NoiseFlow::kSelects) trace.noise = std::min(trace.noise, least);
    if (flow == NoiseFlow::kFlattens || !IsReal(node.output())) trace.noise = Noise::kNone;
    if (flow == NoiseFlow::kLayer) AddWeights(node, trace);
    if (trace.learned) traces[&node] = trace;
  }

  // Runtimes compute a quantised layer in integers or in floats as they please, so even the first
  // is noisy.
  static void AddWeights(const Node& layer, Trace& trace) {
    const Values& operands = layer.inputs();
    const bool learned = llvm::any_of(llvm::ArrayRef(operands).take_front(2), IsLearned);
    const Value* weights = layer.input(1);
    const bool quantized =
        weights && (weights->ProducedBy("DequantizeLinear") ||
                    (IsInteger(weights->dtype()) && BitWidth(weights->dtype()) == 8));
    trace.makes_noise = quantized || (learned && trace.learned);
    if (learned) trace.noise = Noise::kGeneric;
    if (trace.makes_noise) trace.noise = Noise::kNoisy;
    trace.learned |= learned || quantized;
  }

  Noise NoiseThatHides(ErrorGain gain) const {
    return gain == ErrorGain::kPole || narrows ? Noise::kGeneric : Noise::kNoisy;
  }

  void FollowBackwards() {
    while (!pending.empty()) {
      const auto [node, reach] = pending.back();
      pending.pop_back();
      const Trace trace = traces.lookup(node);
      if (trace.noise >= NoiseThatHides(reach.gain) && reach.gain != ErrorGain::kSteps) continue;
      if (reach.gain == ErrorGain::kPole && CannotCancel(*node)) continue;
      // Such a layer is what narrowing is for.
      if (trace.makes_noise && narrows) continue;
      Reach& known = sensitive[node];
      if (known.gain >= reach.gain) continue;
      known = reach;
      if (!trace.makes_noise)
        ForEachSource(*node, [&](const Value* source) { Reached(source, reach); });
    }
  }

  bool narrows = false;
  llvm::DenseMap<const Operator*, RoundingRule> rules;
  llvm::DenseMap<const Node*, Trace> traces;
  llvm::DenseMap<const Node*, Reach> sensitive;
  std::vector<std::pair<const Node*, Reach>> pending;
};

Sensitivity::Sensitivity(const Graph& graph, RoundingChange change)
    : state_(std::make_unique<State>()) {
  state_->narrows = change == RoundingChange::kNarrowing;
  const std::vector<Node*> nodes = AllNodes(graph);
  for (const Node* node : nodes) state_->FindMagnifiers(*node);
  if (state_->pending.empty()) return;
  for (const Node* node : nodes) state_->FollowForwards(*node);
  state_->FollowBackwards();
}

Sensitivity::~Sensitivity() = default;

Verdict Sensitivity::Tolerates(const Node& node) const {
  const Node* magnifier = state_->sensitive.lookup(&node).magnifier;
  if (!magnifier) return true;
  return Verdict::No(Format("{} would magnify a change in rounding", Describe(*magnifier)));
}

void Sensitivity::Inherit(const Node& replacement, const Node& original) {
  const State::Reach reach = state_->sensitive.lookup(&original);
  if (reach.magnifier) state_->sensitive[&replacement] = reach;
}

}  // namespace tenon
