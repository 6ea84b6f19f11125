#include "backends/gpu/tiled/score_steps.h"

#include <algorithm>
#include <array>
#include <map>

namespace tenon::gpu {

std::string ApplyStep(KernelWriter& writer, const AttentionProblem::Step& step,
                      const std::string& score, std::span<const std::string> operands) {
  // In {0} = the score, and the step's operands.
  static const std::map<std::string_view, std::string_view> kFormulas = {
      {"Add", "{0} + {1}"},  {"Sub", "{0} - {1}"},         {"Mul", "{0} * {1}"},
      {"Div", "{0} / {1}"},  {"Max", "max_nan({0}, {1})"}, {"Min", "min_nan({0}, {1})"},
      {"Tanh", "tanh({0})"}, {"Keep", "{1} ? {0} : {2}"},  {"Drop", "{1} ? {2} : {0}"}};
  // Sums of many such masks stay finite in float32.
  constexpr float kWidening = 0x1p100F;

  std::array<std::string, 2> values;
  std::ranges::copy(operands, values.begin());
  if (!step.operands.empty() && step.operands.back().dtype == DType::kFloat16 && step.op != "Mul" &&
      step.op != "Div") {
    std::string& mask = values[step.operands.size() - 1];
    mask = writer.Define("float", Format("fabs({0}) >= {1} ? {0} * {2} : {0}", mask,
                                         Literal(static_cast<float>(Highest(DType::kFloat16) / 2)),
                                         Literal(kWidening)));
  }
  return writer.Define("float",
                       Format(fmt::runtime(kFormulas.at(step.op)), score, values[0], values[1]));
}

}  // namespace tenon::gpu
