#include "verify/variations.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <set>

#include "ir/walk.h"
#include "ops/op_def.h"
#include "support/make_error.h"
#include "verify/dice.h"
#include "verify/input_roles.h"
#include "verify/opened.h"
#include "verify/tensor_difference.h"
#include "verify/tolerance.h"

namespace tenon {
namespace {

constexpr double kFactor = 64;
// Beyond this a bound is a mask's, or stands for none.
constexpr double kLargestThreshold = 1e8;
// A float beside a threshold is this share of it away.
constexpr double kBeside = 1e-4;

// The numbers at which some node changes its formula.
std::vector<double> Thresholds(const std::vector<Node*>& nodes) {
  std::set<double> found;
  for (const Node* node : nodes) {
    if (node->Is("Round")) found.insert({0.5, 1.5});
    if (node->Is("Sign")) found.insert(0);
    if (node->Is("ThresholdedRelu")) found.insert(node->Float("alpha"));
    if (node->Is("Shrink")) found.insert({node->Float("lambd"), -node->Float("lambd")});
    if (!node->IsOneOf(
            {"Clip", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min"})) {
      continue;
    }
    for (const Value* operand : node->inputs()) {
      const Tensor* bound = operand ? operand->constant() : nullptr;
      if (bound && bound->size() == 1 && IsComputable(bound->dtype()) &&
          std::abs(bound->DoubleAt(0)) < kLargestThreshold) {
        found.insert(bound->DoubleAt(0));
      }
    }
  }
  return {found.begin(), found.end()};
}

// Gives the element at `index` a new value.
using Change = std::function<double(double element, size_t index, DType dtype, Dice& dice)>;

Change Scale(double factor) {
  return [factor](double element, size_t /*index*/, DType dtype, Dice& dice) {
    if (IsFloat(dtype)) return element * factor;
    return factor == kFactor && BitWidth(dtype) > 8 ? dice.Between(0, 255) : element;
  };
}

// Every other element, in turn at a threshold, below it and above it.
Change AtThresholds(const std::vector<double>& thresholds) {
  return [&thresholds](double element, size_t index, DType dtype, Dice& /*dice*/) {
    if (index % 2 == 1) return element;
    const double threshold = thresholds[index / 2 % thresholds.size()];
    const double side = static_cast<double>((index / 2 / thresholds.size() + 1) % 3) - 1;
    const double step = IsFloat(dtype) ? kBeside * std::max(std::abs(threshold), kBeside) : 1;
    return std::clamp(threshold + side * step, Lowest(dtype), Highest(dtype));
  };
}

// Every fourth float, with alternating signs.
Change Sprinkle(double value) {
  return [value](double element, size_t index, DType dtype, Dice& /*dice*/) {
    if (!IsFloat(dtype) || index % 4 != 0) return element;
    return index % 8 == 0 ? value : -value;
  };
}

double NegateSome(double element, size_t /*index*/, DType dtype, Dice& dice) {
  return IsFloat(dtype) && dice.Uniform() < 0.5 ? -element : element;
}

bool HasNegativeFloats(const NamedTensors& inputs) {
  return std::ranges::any_of(inputs, [](const auto& input) {
    return IsFloat(input.second.dtype()) && RangeOf(input.second).lowest < 0;
  });
}

bool IsData(const Tensor& tensor, const InputRole& role) {
  if (role.kind != InputRole::Kind::kData) return false;
  if (IsFloat(tensor.dtype())) return !role.IsSetting(tensor.size());
  // A few integers are more likely a size than data.
  return IsInteger(tensor.dtype()) && tensor.size() > InputRole::kFewElements;
}

NamedTensors WithDataChanged(NamedTensors inputs, const Graph& graph,
                             const std::vector<InputRole>& roles, const Change& change) {
  for (size_t input = 0; input < roles.size(); ++input) {
    const auto fed = inputs.find(graph.input_ports()[input].name);
    if (fed == inputs.end() || !IsData(fed->second, roles[input])) continue;
    Tensor& tensor = fed->second;
    Dice dice(input);
    std::vector<double> elements = tensor.ToDoubles();
    for (size_t index = 0; index < elements.size(); ++index)
      elements[index] = change(elements[index], index, tensor.dtype(), dice);
    tensor = Tensor::FromDoubles(tensor.dtype(), tensor.shape(), elements);
  }
  return inputs;
}

std::vector<double> Factors(const Model& model, const std::vector<double>& thresholds) {
  std::vector<double> factors = {1 / kFactor};
  // Where float16 overflows depends on the runtime, which may or may not store a tensor so.
  if (ArithmeticOf(model) == Arithmetic::kFloat16) return factors;
  factors.push_back(kFactor);
  const double largest = thresholds.empty() ? 0 : std::max(-thresholds.front(), thresholds.back());
  if (largest > 0 || IsSmall(model)) factors.push_back(kFactor * std::max(kFactor, largest));
  if (IsSmall(model)) factors.push_back(1 / kFactor / kFactor);
  return factors;
}

}  // namespace

std::vector<Variation> VariationsOf(const Model& model, const Sample& usual) {
  const std::unique_ptr<Model> plain =
      Opened(model, [](const Node& node) { return Has(node, Trait::kLocalFunction); });
  const std::vector<Node*> nodes = AllNodes(plain->graph());
  const auto has = [&](std::string_view op) {
    return std::ranges::any_of(nodes, [&](const Node* node) { return node->Is(op); });
  };
  const std::vector<InputRole> roles = InputRoles(model);
  std::vector<Variation> variations;
  const auto add = [&](const std::string& how, const Change& change,
                       SampleKind kind = SampleKind::kExtreme) {
    NamedTensors inputs = WithDataChanged(usual.inputs, model.graph(), roles, change);
    if (inputs != usual.inputs)
      variations.push_back({{Format("{}, {}", usual.label, how), std::move(inputs)}, kind});
  };

  const std::vector<double> thresholds = Thresholds(nodes);
  for (const double factor : Factors(model, thresholds))
    add(factor < 1 ? Format("over {:g}", 1 / factor) : Format("times {:g}", factor), Scale(factor));
  if (!IsSmall(model)) return variations;
  if (!thresholds.empty()) add("at the thresholds", AtThresholds(thresholds));
  if (has("IsNaN")) add("with NaNs", Sprinkle(std::numeric_limits<double>::quiet_NaN()));
  if (has("IsInf")) add("with infinities", Sprinkle(std::numeric_limits<double>::infinity()));
  add("all zero", Scale(0), SampleKind::kZeros);
  if (!HasNegativeFloats(usual.inputs))
    add("with both signs", NegateSome, SampleKind::kOutOfDomain);
  return variations;
}

}  // namespace tenon
