#include "verify/extreme_samples.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "ir/walk.h"
#include "ops/op_def.h"
#include "support/make_error.h"
#include "verify/dice.h"
#include "verify/input_roles.h"
#include "verify/opened.h"
#include "verify/tolerance.h"

namespace tenon {
namespace {

constexpr double kFactor = 64;
// Beyond this a bound is a mask's, or stands for none.
constexpr double kLargestThreshold = 1e8;
// A float beside a threshold is this share of it away.
constexpr double kBeside = 1e-4;

// The numbers at which some node changes its formula.
std::vector<double> Thresholds(const Model& model) {
  const std::unique_ptr<Model> plain =
      Opened(model, [](const Node& node) { return Has(node, Trait::kLocalFunction); });
  std::set<double> found;
  for (const Node* node : AllNodes(plain->graph())) {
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

}  // namespace

std::vector<Sample> ExtremeSamples(const Model& model, const Sample& usual) {
  const std::vector<InputRole> roles = InputRoles(model);
  std::vector<Sample> samples;
  const auto add = [&](const std::string& how, const Change& change) {
    Sample sample = {Format("{}, {}", usual.label, how), usual.inputs};
    for (const Value* input : model.graph().inputs()) {
      const InputRole& role = roles[input->index()];
      const auto fed = sample.inputs.find(model.graph().input_ports()[input->index()].name);
      if (fed == sample.inputs.end() || role.kind != InputRole::Kind::kData) continue;
      Tensor& tensor = fed->second;
      // A few integers are more likely a size than data.
      const bool is_data = IsFloat(tensor.dtype()) ? !role.IsSetting(tensor.size())
                                                   : IsInteger(tensor.dtype()) &&
                                                         tensor.size() > InputRole::kFewElements;
      if (!is_data) continue;
      Dice dice(input->index());
      std::vector<double> elements = tensor.ToDoubles();
      for (size_t index = 0; index < elements.size(); ++index)
        elements[index] = change(elements[index], index, tensor.dtype(), dice);
      tensor = Tensor::FromDoubles(tensor.dtype(), tensor.shape(), elements);
    }
    if (sample.inputs != usual.inputs) samples.push_back(std::move(sample));
  };

  const std::vector<double> thresholds = Thresholds(model);
  const double largest = thresholds.empty() ? 0 : std::max(-thresholds.front(), thresholds.back());
  std::vector<double> factors = {1 / kFactor};
  // Where float16 overflows depends on the runtime, which may or may not store a tensor so.
  if (ArithmeticOf(model) != Arithmetic::kFloat16) {
    factors.push_back(kFactor);
    if (largest > 0 || IsSmall(model)) factors.push_back(kFactor * std::max(kFactor, largest));
    if (IsSmall(model)) factors.push_back(1 / kFactor / kFactor);
  }
  for (const double factor : factors)
    add(factor < 1 ? Format("over {:g}", 1 / factor) : Format("times {:g}", factor), Scale(factor));
  if (!thresholds.empty() && IsSmall(model)) add("at the thresholds", AtThresholds(thresholds));
  return samples;
}

}  // namespace tenon
