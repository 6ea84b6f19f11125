#include "backends/gpu/codegen/generator_table.h"

namespace tenon::gpu {
namespace {

// In {0} = x, {1} = alpha and {2} = beta. A NaN fails every comparison, and so passes through.
std::string_view FormulaOf(const Activation& activation) {
  static const std::map<std::string_view, std::string_view> kFormulas = {
      {"Relu", "{0} < 0.0f ? 0.0f : {0}"},
      {"Clip", "min_nan(max_nan({0}, {1}), {2})"},
      {"LeakyRelu", "{0} < 0.0f ? {1} * {0} : {0}"},
      {"Elu", "{0} < 0.0f ? {1} * expm1({0}) : {0}"},
      {"Sigmoid", "1.0f / (1.0f + exp(-{0}))"},
      {"Tanh", "tanh({0})"},
      {"HardSigmoid", "min_nan(max_nan({1} * {0} + {2}, 0.0f), 1.0f)"},
      {"HardSwish", "{0} * min_nan(max_nan({0} * 0.16666667f + 0.5f, 0.0f), 1.0f)"},
      {"Swish", "{0} / (1.0f + exp(-{1} * {0}))"},
      {"Gelu", "0.5f * {0} * (1.0f + erf({0} * 0.70710678f))"}};
  if (!activation.approximates_with_tanh) return kFormulas.at(activation.op);
  // (1 + tanh(u)) / 2 is the sigmoid of 2 u, which does not cancel.
  return "{0} / (1.0f + exp(-1.5957691f * ({0} + 0.044715f * {0} * {0} * {0})))";
}

}  // namespace

std::string Activate(KernelWriter& writer, const Activation& activation, const std::string& x) {
  if (activation.op.empty()) return x;
  const std::string alpha = Literal(activation.alpha), beta = Literal(activation.beta);
  return writer.Define("float", Format(fmt::runtime(FormulaOf(activation)), x, alpha, beta));
}

}  // namespace tenon::gpu
