#include "backends/gpu/cuda/cudnn_patterns.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "backends/gpu/cuda/cudnn.h"
#include "eval/indexing.h"
#include "runtime/lowering/layout.h"

namespace tenon::cuda {
namespace {

using enum CudnnPort::Kind;

// Fewer queries are the steps of a decoder. Each has a new length, and so would compile a plan.
constexpr int64_t kFewestQueries = 16;

bool IsHalf(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }

// A sequence becomes an image of height 1.
void LiftToImage(WindowSizes& window) {
  for (Ints* sizes : {&window.kernel, &window.strides, &window.dilations}) {
    sizes->insert(sizes->begin(), 1);
  }
  for (Ints* pads : {&window.pads_begin, &window.pads_end}) pads->insert(pads->begin(), 0);
}

// Whether each row of each head is dense, and starts on an aligned address.
bool HasAlignedRows(const HeadTensor& heads) {
  const auto aligned = [&](int64_t elements) {
    return elements * ByteWidth(heads.dtype) % kDeviceOperandAlignment == 0;
  };
  return heads.strides[3] == 1 && aligned(heads.first) && aligned(heads.sizes[3]) &&
         std::all_of(heads.strides.begin(), heads.strides.end() - 1, aligned);
}

// cuDNN repeats grouped heads by itself, and takes no stride of 0.
Descriptor HeadPort(CudnnGraph& graph, CudnnPort::Kind kind, const HeadTensor& heads,
                    bool transposed = false) {
  Ints sizes(heads.sizes.begin(), heads.sizes.end());
  Ints strides(heads.strides.begin(), heads.strides.end());
  sizes[1] /= heads.repeats;
  int64_t extent = 1;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    extent = std::max(extent, sizes[axis] * strides[axis]);
  }
  std::ranges::replace(strides, 0, extent);
  if (transposed) {
    std::swap(sizes[2], sizes[3]);
    std::swap(strides[2], strides[3]);
  }
  return graph.Port({kind, heads.index, heads.first * ByteWidth(heads.dtype)}, heads.dtype, sizes,
                    strides);
}

}  // namespace

// A depthwise convolution is bound by memory, and cuDNN has no fast one with an epilogue.
bool Cudnn::CanExpress(const ConvProblem& conv) {
  return (IsHalf(conv.dtype) || conv.dtype == DType::kFloat32) && !conv.transposed &&
         conv.window.kernel.size() <= 3 && (conv.groups == 1 || conv.inputs > 1) &&
         (conv.activation.op.empty() || conv.activation.op == "Relu");
}

// The precompiled engines take convolution, residual, bias and ReLU, in that order.
void BuildConvolution(CudnnGraph& graph, const KernelRequest& request, ConvProblem conv) {
  const bool is_sequence = conv.window.kernel.size() == 1;
  if (is_sequence) LiftToImage(conv.window);
  const auto image = [&](Ints shape) {
    if (is_sequence) shape.insert(shape.begin() + 2, 1);
    return shape;
  };
  const auto port = [&](CudnnPort place, const Ints& shape, Layout layout) {
    return graph.Port(place, conv.dtype, image(shape), StridesIn(layout, image(shape)));
  };
  const auto operand = [&](size_t index) {
    return port({kInput, index}, request.inputs[index].shape, request.inputs[index].layout);
  };
  const TensorSpec &w = request.inputs[ConvProblem::kWeights], &y = request.outputs[0];

  // The weights follow the image's layout where they can.
  const Layout layout = request.inputs[ConvProblem::kInput].layout;
  const bool same_in_both = conv.inputs == 1 || ElementCount(conv.window.kernel) == 1;
  const bool reorders = layout != w.layout && !same_in_both && w.contents.defined();
  const Descriptor weights = port({reorders ? kChannelsLast : kInput, ConvProblem::kWeights},
                                  w.shape, reorders || same_in_both ? layout : w.layout);

  std::vector<std::pair<cudnnPointwiseMode_t, std::optional<Descriptor>>> steps;
  if (conv.has_residual) steps.emplace_back(CUDNN_POINTWISE_ADD, operand(ConvProblem::kResidual));
  if (conv.has_bias) {
    Ints channels(y.shape.size(), 1);
    channels[1] = y.shape[1];
    steps.emplace_back(CUDNN_POINTWISE_ADD, port({kInput, ConvProblem::kBias}, channels, y.layout));
  }
  if (!conv.activation.op.empty()) steps.emplace_back(CUDNN_POINTWISE_RELU_FWD, std::nullopt);

  const auto result_after = [&](size_t steps_done) {
    if (steps_done == steps.size()) return port({kOutput}, y.shape, y.layout);
    return graph.Virtual(DType::kFloat32, image(y.shape), StridesIn(y.layout, image(y.shape)));
  };
  Descriptor value = result_after(0);
  graph.Convolve(conv.window, operand(ConvProblem::kInput), weights, value);
  for (size_t i = 0; i < steps.size(); ++i) {
    const Descriptor next = result_after(i + 1);
    graph.Pointwise(steps[i].first, value, steps[i].second, next);
    value = next;
  }
}

bool Cudnn::CanExpress(const AttentionProblem& attention) {
  if (!IsHalf(attention.dtype) || attention.nans_to_zero || attention.queries < kFewestQueries) {
    return false;
  }
  for (const HeadTensor* heads : {&attention.q, &attention.k, &attention.v, &attention.y}) {
    if (!HasAlignedRows(*heads) || heads->sizes[0] != attention.batch) return false;
  }
  const HeadTensor& q = attention.q;
  if (q.repeats != 1 || q.sizes[1] != attention.heads || q.sizes[2] != attention.queries ||
      attention.k.sizes[2] != attention.keys) {
    return false;
  }
  if (attention.steps.empty()) return true;
  if (attention.steps.size() > 1 || attention.steps[0].op != "Add") return false;
  const HeadTensor& mask = attention.steps[0].operands[0];
  return mask.sizes[3] == attention.keys && (IsHalf(mask.dtype) || mask.dtype == DType::kFloat32);
}

void BuildAttention(CudnnGraph& graph, const AttentionProblem& attention) {
  const Ints scores = {attention.batch, attention.heads, attention.queries, attention.keys};
  const Ints rows = {attention.batch, attention.heads, attention.queries, 1};
  const auto temporary = [&](const Ints& sizes, DType dtype = DType::kFloat32) {
    return graph.Virtual(dtype, sizes, RowMajorStrides(sizes));
  };
  const auto apply = [&](cudnnPointwiseMode_t op, const Descriptor& x,
                         const std::optional<Descriptor>& b, const Descriptor& y) {
    graph.Pointwise(op, x, b, y);
    return y;
  };
  const auto reduce = [&](cudnnReduceTensorOp_t op, const Descriptor& x) {
    const Descriptor y = temporary(rows);
    graph.Reduce(op, x, y);
    return y;
  };

  Descriptor s = temporary(scores);
  graph.Multiply(HeadPort(graph, kInput, attention.q),
                 HeadPort(graph, kInput, attention.k, /*transposed=*/true), s);
  const Ints ones(scores.size(), 1);
  const Descriptor scale =
      graph.Port({.kind = kScalar, .value = attention.scale}, DType::kFloat32, ones, ones);
  s = apply(CUDNN_POINTWISE_MUL, s, scale, temporary(scores));
  for (const AttentionProblem::Step& step : attention.steps) {
    const HeadTensor& mask = step.operands[0];
    const Ints sizes(mask.sizes.begin(), mask.sizes.end());
    s = apply(CUDNN_POINTWISE_ADD, s,
              graph.Port({kInput, mask.index}, mask.dtype, sizes, RowMajorStrides(sizes)),
              temporary(scores));
  }

  const Descriptor largest = reduce(CUDNN_REDUCE_TENSOR_MAX, s);
  s = apply(CUDNN_POINTWISE_SUB, s, largest, temporary(scores));
  s = apply(CUDNN_POINTWISE_EXP, s, std::nullopt, temporary(scores));
  const Descriptor sum = reduce(CUDNN_REDUCE_TENSOR_ADD, s);
  // Nothing reads the log of the sum, but cuDNN does not recognise a softmax without it.
  const Descriptor log = apply(CUDNN_POINTWISE_LOG, sum, std::nullopt, temporary(rows));
  apply(CUDNN_POINTWISE_ADD, largest, log, temporary(rows));
  s = apply(CUDNN_POINTWISE_DIV, s, sum, temporary(scores, attention.dtype));
  graph.Multiply(s, HeadPort(graph, kInput, attention.v), HeadPort(graph, kOutput, attention.y));
}

}  // namespace tenon::cuda
