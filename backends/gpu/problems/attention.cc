#include "backends/gpu/problems/attention.h"

#include <algorithm>
#include <utility>

#include "eval/indexing.h"

namespace tenon {
namespace {

HeadTensor InPlace(size_t index, const HeadLayout& layout, const TensorSpec& spec) {
  HeadTensor heads = {.index = index,
                      .dtype = spec.dtype,
                      .first = layout.columns.first,
                      .repeats = layout.repeats};
  const Dims shape = HeadShape(layout, Type::OfTensor(spec.dtype, ToDims(spec.shape)));
  std::ranges::transform(shape, heads.sizes.begin(), &Dim::number);
  const Ints own = RowMajorStrides(spec.shape);
  for (size_t axis = 0; axis < own.size(); ++axis) {
    heads.strides[kHeadAxes.find(layout.axes[axis])] = spec.shape[axis] == 1 ? 0 : own[axis];
  }
  if (layout.columns.heads > 1) heads.strides[1] = layout.columns.step;
  return heads;
}

HeadTensor Result(const KernelRequest& request, int64_t depth) {
  HeadLayout layout = {ResultAxes(request.node)};
  if (layout.axes.find('h') == std::string::npos) {
    layout.columns = {0, depth, request.outputs[0].shape.back() / depth, depth};
  }
  return InPlace(0, layout, request.outputs[0]);
}

std::vector<AttentionProblem::Step> Steps(const KernelRequest& request) {
  std::vector<AttentionProblem::Step> steps;
  for (const ScoreStep& step : ScoreSteps(request.node)) {
    std::vector<HeadTensor> operands;
    for (size_t i = step.first_operand; i < step.first_operand + step.operand_count; ++i) {
      TensorSpec spec = request.inputs[i];
      spec.shape.insert(spec.shape.begin(), kHeadAxes.size() - spec.shape.size(), 1);
      operands.push_back(InPlace(i, {std::string(kHeadAxes)}, spec));
    }
    steps.push_back({step.op, std::move(operands)});
  }
  return steps;
}

}  // namespace

AttentionProblem ReadAttention(const KernelRequest& request) {
  const auto operand = [&](size_t index) {
    return InPlace(index, LayoutOfOperand(request.node, index), request.inputs[index]);
  };
  const HeadTensor q = operand(kQueries), v = operand(kValues), y = Result(request, v.sizes[3]);
  return {.dtype = q.dtype,
          .batch = y.sizes[0],
          .heads = y.sizes[1],
          .queries = y.sizes[2],
          .keys = v.sizes[2],
          .q = q,
          .k = operand(kKeys),
          .v = v,
          .y = y,
          .scale = request.node.Float("scale"),
          .steps = Steps(request),
          .nans_to_zero = request.node.Int("nans_to_zero") != 0};
}

}  // namespace tenon
