#include "backends/gpu/cuda/attention_masks.h"

#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <utility>

#include "backends/gpu/codegen/sweep.h"
#include "backends/gpu/cuda/epilogues.h"
#include "backends/gpu/device/launches.h"
#include "backends/gpu/tiled/attention.h"
#include "backends/gpu/tiled/score_steps.h"

namespace tenon::cuda {
namespace {

using gpu::Index, gpu::Indices, gpu::KernelWriter, gpu::Literal;

// Ordinary scores are smaller than this. Beside one of them, a score of kHidden or less has a
// weight of exactly 0.
constexpr float kOrdinary = 4096, kHidden = -2 * kOrdinary;
constexpr size_t kScoreAxes = 4;

bool Replaces(const AttentionProblem::Step& step) { return step.op == "Keep" || step.op == "Drop"; }

// Whether the contents are known, and all are such.
bool AllAre(const TensorSpec& spec, bool (*is_such)(double)) {
  return spec.contents.defined() && std::ranges::all_of(spec.contents.ToDoubles(), is_such);
}

// The steps' operands, broadcast against each other.
TensorSpec BiasSpec(const KernelRequest& request, DType dtype) {
  TensorSpec bias = {dtype, Ints(kScoreAxes, 1)};
  bias.dims = Dims(kScoreAxes, 1);
  for (const TensorSpec& operand : request.inputs.subspan(kFirstStepOperand)) {
    size_t axis = kScoreAxes - operand.shape.size();
    for (const gpu::Size& size : gpu::SizesOf(operand)) {
      if (size.value() > bias.shape[axis] || bias.dims[axis] == 1) {
        bias.shape[axis] = size.value();
        bias.dims[axis] = size.form();
      }
      ++axis;
    }
  }
  return bias;
}

// The bias is what the steps make of a score of 0. Where they replace the score, it is -inf; or
// NaN, which has the query redone, if what takes the score's place may have weight.
GeneratedKernel FoldMasks(const KernelRequest& request, const MaskPlan& plan) {
  const AttentionProblem attention = ReadAttention(request);
  const auto fold = [&](KernelWriter& writer, const Indices& at) {
    std::string bias = Literal(0), kept = "true";
    for (const AttentionProblem::Step& step : attention.steps) {
      std::vector<std::string> operands;
      for (const HeadTensor& operand : step.operands) {
        const Indices place = gpu::BroadcastTo(gpu::SizesOf(request.inputs[operand.index]), at);
        operands.push_back(gpu::ReadOperand(writer, request, operand.index, place));
      }
      bias = gpu::ApplyStep(writer, step, bias, operands);
      if (Replaces(step)) kept += Format(" && {}{}", step.op == "Drop" ? "!" : "", operands[0]);
    }
    writer.Write(writer.Scratch("bias", plan.bias.dtype, plan.bias_offset),
                 gpu::OffsetOf(plan.bias, at),
                 writer.Define("float", Format("{0} ? {1} : {1} <= {2} ? -INFINITY : {3}", kept,
                                               bias, Literal(kHidden),
                                               Literal(std::numeric_limits<float>::quiet_NaN()))));
  };
  const gpu::Sweep sweep = {plan.bias, fold};
  GeneratedKernel kernel;
  gpu::AddSweeps(kernel, "fold_masks", request, {&sweep, 1});
  return kernel;
}

// For a query that sees no key, a library may also give a log of 0.
GeneratedKernel RedoQueries(const KernelRequest& request) {
  const auto sequence = static_cast<int64_t>(ResultAxes(request.node).find('s'));
  const gpu::Size queries = gpu::SizeOf(request.outputs[0], sequence);
  KernelSource launch = gpu::WriteAttentionWhere(
      request, [&](KernelWriter& writer, const Index& head, const Index& query) {
        const std::string log =
            writer.Read(writer.Scratch("logs", DType::kFloat32, 0), head * queries + query);
        return Format("(!(fabs({0}) < {1}) || {0} == 0.0f)", log, Literal(kOrdinary));
      });
  launch.name = "redo_queries";
  return {{std::move(launch)}};
}

}  // namespace

std::optional<MaskPlan> PlanMasks(const KernelRequest& request, const AttentionProblem& attention,
                                  const Terms& terms) {
  MaskPlan plan = {.redoes = attention.nans_to_zero};
  for (const AttentionProblem::Step& step : attention.steps) {
    if (step.op != "Add" && step.op != "Sub" && !Replaces(step)) return std::nullopt;
    const TensorSpec& value = request.inputs[step.operands.back().index];
    if (Replaces(step)) {
      // With another value in the scores' place, every query would be redone.
      if (!AllAre(value, [](double x) { return x <= kHidden; })) return std::nullopt;
      plan.hides_finitely |= !AllAre(value, [](double x) { return std::isinf(x); });
    } else if (AllAre(value, [](double x) { return std::abs(x) < kOrdinary; })) {
      continue;
    }
    plan.redoes = true;
    plan.masks.push_back(step.operands[0].index);
  }
  const auto reserve = [&](size_t bytes) {
    return std::exchange(plan.scratch_bytes,
                         plan.scratch_bytes + llvm::alignTo(bytes, kDeviceAlignment));
  };
  if (plan.redoes) reserve(attention.batch * attention.heads * attention.queries * sizeof(float));
  if (attention.steps.empty()) return plan;

  plan.bias = BiasSpec(request, attention.dtype);
  if (plan.bias.shape.back() != attention.keys) return std::nullopt;
  if (attention.steps.size() == 1 && attention.steps[0].op == "Add") {
    plan.bias_operand = kFirstStepOperand;
  } else {
    // The fold's indices are only as wide as its operands need.
    if (plan.bias.byte_size() > terms.workspace_limit ||
        !std::in_range<int32_t>(plan.bias.size())) {
      return std::nullopt;
    }
    plan.bias_offset = reserve(plan.bias.byte_size());
  }
  return plan;
}

Candidate WithMasks(Candidate candidate, const KernelRequest& request, const MaskPlan& plan,
                    GpuDevice& device) {
  if (plan.bias.present() && !plan.bias_operand) {
    candidate = PrecededBy(std::move(candidate), "a fold of the masks",
                           [&request, plan, &device](const KernelRequest& owner) {
                             return Launching(FoldMasks(request, plan), owner, device);
                           });
  }
  if (!plan.redoes) return candidate;
  return FollowedBy(std::move(candidate), "a check of each query",
                    [&request, &device](const KernelRequest& owner) {
                      return Launching(RedoQueries(request), owner, device);
                    });
}

}  // namespace tenon::cuda
