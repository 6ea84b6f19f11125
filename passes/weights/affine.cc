#include "passes/weights/affine.h"

#include <algorithm>
#include <cmath>

#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon::weights {
namespace {

constexpr std::string_view kBatchNorm = "BatchNormalization";

bool AllAre(const std::vector<double>& values, double expected) {
  return std::all_of(values.begin(), values.end(), [=](double v) { return v == expected; });
}

Verdict InInferenceMode(const Node& norm) {
  if (norm.Int("training_mode") == 0 && norm.outputs().size() == 1) return true;
  return Verdict::No(Format("{} takes its statistics from the batch", Describe(norm)));
}

Verdict HasConstantStatistics(const Node& norm) {
  static constexpr const char* kNames[] = {"scale", "bias", "mean", "variance"};
  for (size_t i = 1; i < norm.inputs().size(); ++i) {
    const Value& operand = *norm.input(i);
    if (!operand.constant() || !IsFloat(operand.dtype()))
      return Verdict::No(Format("the {} is {}", kNames[i - 1], Describe(operand)));
  }
  return true;
}

Verdict HasPositiveVariance(const Node& norm) {
  const double epsilon = norm.Float("epsilon");
  for (const double variance : norm.input(4)->constant()->ToDoubles()) {
    if (!(variance + epsilon > 0)) return Verdict::No(Format("a variance is {:.6g}", variance));
  }
  return true;
}

//   scale = gamma / sqrt(variance + epsilon)     shift = beta - mean * scale
std::optional<Affine> ReadBatchNorm(const Node& norm, const Value& x, Channels channels) {
  if (channels.axis != 1 && !(channels.axis == -1 && x.rank() == 2)) return std::nullopt;
  std::vector<double> lists[4];
  for (size_t i = 0; i < 4; ++i) {
    lists[i] = norm.input(i + 1)->constant()->ToDoubles();
    if (std::ssize(lists[i]) != channels.count) return std::nullopt;
  }
  auto& [gamma, beta, mean, variance] = lists;
  const double epsilon = norm.Float("epsilon");
  for (int64_t c = 0; c < channels.count; ++c) {
    gamma[c] /= std::sqrt(variance[c] + epsilon);
    beta[c] -= mean[c] * gamma[c];
  }
  return Affine{std::move(gamma), std::move(beta)};
}

const Value& OtherOperand(const Node& step, const Value& x) {
  return *step.input(step.input(0) == &x ? 1 : 0);
}

}  // namespace

bool Affine::Scales() const { return !AllAre(scale, 1); }
bool Affine::Shifts() const { return !AllAre(shift, 0); }

Var MatchStep(Rule& rule, Var x, StepKinds kinds) {
  std::vector<Var> forms;
  if (kinds.batch_norm) forms.push_back(rule.Node(kBatchNorm, {x, rule.Rest()}));
  if (kinds.arithmetic) {
    const Var c = rule.Value("the constant");
    forms.push_back(rule.Node({"Add", "Sub", "Mul", "Div"}, {x, c}));
    forms.push_back(rule.Node("Sub", {c, x}));
    forms.push_back(rule.Node("Neg", {x}));
    rule.Where(
        [=](const Match& m) { return !m.Has(c) || (m[c]->constant() && IsFloat(m[c]->dtype())); });
  }
  const Var step = rule.AnyOf(std::move(forms));
  if (kinds.batch_norm) RequireAffineBatchNorm(rule, step);
  return step;
}

void RequireAffineBatchNorm(Rule& rule, Var node) {
  const auto require = [&](const char* name, Verdict (*holds)(const Node&)) {
    rule.Require(name, [=](const Match& m) {
      return m.node(node).Is(kBatchNorm) ? holds(m.node(node)) : true;
    });
  };
  require("inference_mode", InInferenceMode);
  require("constant_statistics", HasConstantStatistics);
  require("positive_variance", HasPositiveVariance);
}

std::optional<Affine> ReadAffine(const Node& step, const Value& x, Channels channels) {
  if (step.Is(kBatchNorm)) return ReadBatchNorm(step, x, channels);
  const auto all = [&](double value) { return std::vector<double>(channels.count, value); };
  if (step.Is("Neg")) return Affine{all(-1), all(0)};

  const Value& constant = OtherOperand(step, x);
  if (!BroadcastsInto(constant.type(), x.type())) return std::nullopt;
  std::optional<std::vector<double>> values = PerChannel(*constant.constant(), channels, x.rank());
  if (!values) return std::nullopt;
  if (step.Is("Add")) return Affine{all(1), *values};
  if (step.Is("Mul")) return Affine{*values, all(0)};
  if (step.input(0) != &x) return Affine{all(-1), *values};
  for (double& value : *values) value = step.Is("Div") ? 1 / value : -value;
  return step.Is("Div") ? Affine{*values, all(0)} : Affine{all(1), *values};
}

Verdict NotPerChannel(const Node& step, const Value& x) {
  const std::string of = Format("channel of '{}', which is {}", x.name(), ToString(x.type()));
  if (step.Is(kBatchNorm))
    return Verdict::No(Format("{} works on axis 1, not on each {}", Describe(step), of));
  const Value& constant = OtherOperand(step, x);
  return Verdict::No(Format("{} is {}, not one number for each {}", Describe(constant),
                            ToString(constant.type()), of));
}

std::optional<std::vector<double>> PerChannel(const Tensor& constant, Channels channels,
                                              int64_t rank) {
  if (constant.size() == 1) return std::vector<double>(channels.count, constant.DoubleAt(0));
  const int64_t from_end = channels.axis < 0 ? channels.axis : channels.axis - rank;
  const bool along_channels = from_end < 0 && -from_end <= constant.rank() &&
                              constant.dim(from_end) == channels.count &&
                              constant.size() == channels.count;
  return along_channels ? std::optional(constant.ToDoubles()) : std::nullopt;
}

bool Swamps(double shift, DType dtype) {
  constexpr double kCoarseSpacing = 0x1p-6;
  return std::abs(shift) * Epsilon(dtype) > kCoarseSpacing;
}

Verdict StaysSmall(double term) {
  if (term <= kLargestCancelling) return true;
  return Verdict::No(Format("terms of {:.3g} would cancel only after rounding", term));
}

}  // namespace tenon::weights
