#include "backends/gpu/codegen/generator_table.h"
#include "ops/interfaces.h"

namespace tenon::gpu {
namespace {

// In {0} = x, {2} = alpha and {3} = beta.
std::string_view FormulaOf(const Activation& activation) {
  if (activation.op == "Clip") return "min_nan(max_nan({0}, {2}), {3})";
  if (!activation.approximates_with_tanh)
    return FindActivationOp(activation.op)->Find<PointwiseFormula>()->real;
  // (1 + tanh(u)) / 2 is the sigmoid of 2 u, which does not cancel.
  return "{0} / (1.0f + exp(-1.5957691f * ({0} + 0.044715f * {0} * {0} * {0})))";
}

}  // namespace

std::string Activate(KernelWriter& writer, const Activation& activation, const std::string& x) {
  if (activation.op.empty()) return x;
  const std::string alpha = Literal(activation.alpha), beta = Literal(activation.beta);
  return writer.Define("float", Format(fmt::runtime(FormulaOf(activation)), x, "", alpha, beta));
}

}  // namespace tenon::gpu
