#include "backends/gpu/cuda/cudnn_patterns.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "eval/indexing.h"
#include "runtime/lowering/layout.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::cuda {
namespace {

using enum CudnnPort::Kind;

// With fewer queries or keys, as in the steps of a decoder, tensor cores have too little to do.
constexpr int64_t kShortestSequence = 16;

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

bool HasType(DType dtype) { return IsHalf(dtype) || dtype == DType::kFloat32; }

// How many elements of a row a kernel can load at once.
int64_t VectorWidth(int64_t row) { return std::gcd(row, 8); }

// What follows a convolution or a product. Precompiled engines take residual, bias and ReLU in that
// order.
struct Ending {
  DType dtype;
  Ints sizes;
  Ints strides;
  std::vector<Descriptor> addends = {};
  std::optional<ReluForm> relu = {};

  // `core` adds the operation that gives the tensor it is handed.
  void Build(CudnnGraph& graph, const std::function<void(const Descriptor&)>& core) const {
    size_t steps_left = addends.size() + (relu ? 1 : 0);
    const auto next = [&] {
      return steps_left-- == 0 ? graph.Port({kOutput}, dtype, sizes, strides)
                               : graph.Virtual(DType::kFloat32, sizes, strides);
    };
    Descriptor value = next();
    core(value);
    for (const Descriptor& addend : addends) {
      const Descriptor before = std::exchange(value, next());
      graph.Pointwise(CUDNN_POINTWISE_ADD, {before, addend}, value);
    }
    if (relu == ReluForm::kNative) graph.Pointwise(CUDNN_POINTWISE_RELU_FWD, {value}, next());
    if (relu != ReluForm::kSelect) return;
    const Descriptor zero = graph.Scalar(0, sizes.size());
    const Descriptor is_negative = graph.Virtual(DType::kBool, sizes, strides);
    graph.Pointwise(CUDNN_POINTWISE_CMP_LT, {value, zero}, is_negative);
    graph.Pointwise(CUDNN_POINTWISE_BINARY_SELECT, {zero, value, is_negative}, next());
  }
};

void BuildConvolution(const KernelRequest& request, ConvProblem conv, ReluForm relu,
                      CudnnGraph& graph) {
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

  Ending ending = {conv.dtype, image(y.shape), StridesIn(y.layout, image(y.shape))};
  if (conv.has_residual) ending.addends.push_back(operand(ConvProblem::kResidual));
  if (conv.has_bias) {
    Ints channels(y.shape.size(), 1);
    channels[1] = y.shape[1];
    ending.addends.push_back(port({kInput, ConvProblem::kBias}, channels, y.layout));
  }
  if (!conv.activation.op.empty()) ending.relu = relu;
  ending.Build(graph, [&](const Descriptor& sums) {
    graph.Convolve(conv.window, operand(ConvProblem::kInput), weights, sums);
  });
}

void BuildProduct(const ProductProblem& product, CudnnGraph& graph) {
  const auto matrix = [&](size_t index, int64_t rows, int64_t columns) {
    const Ints sizes = {1, rows, columns};
    return graph.Port({kInput, index}, product.dtype, sizes, RowMajorStrides(sizes));
  };
  const Ints sizes = {1, product.rows, product.columns};
  Ending ending = {product.dtype, sizes, RowMajorStrides(sizes), {}, ReluForm::kSelect};
  if (product.residual) {
    ending.addends.push_back(matrix(*product.residual, product.rows, product.columns));
  }
  if (product.bias) ending.addends.push_back(matrix(product.bias->index, 1, product.columns));
  ending.Build(graph, [&](const Descriptor& sums) {
    const Descriptor a = matrix(product.a.index, product.rows, product.depth);
    graph.Multiply(a, matrix(product.b.index, product.depth, product.columns), sums);
  });
}

void BuildAttention(const AttentionProblem& attention, const MaskPlan& masks, CudnnGraph& graph) {
  const Ints scores = {attention.batch, attention.heads, attention.queries, attention.keys};
  const Ints rows = {attention.batch, attention.heads, attention.queries, 1};
  const auto temporary = [&](const Ints& sizes, DType dtype = DType::kFloat32) {
    return graph.Virtual(dtype, sizes, RowMajorStrides(sizes));
  };
  const auto apply = [&](cudnnPointwiseMode_t op, const std::vector<Descriptor>& operands,
                         const Descriptor& y) {
    graph.Pointwise(op, operands, y);
    return y;
  };
  const auto reduce = [&](cudnnReduceTensorOp_t op, const Descriptor& x) {
    const Descriptor y = temporary(rows);
    graph.Reduce(op, x, y);
    return y;
  };

  const Descriptor q = HeadPort(graph, kInput, attention.q);
  const Descriptor k = HeadPort(graph, kInput, attention.k, /*transposed=*/true);
  const Descriptor v = HeadPort(graph, kInput, attention.v);
  const Descriptor scale = graph.Scalar(attention.scale, scores.size());
  Descriptor s = temporary(scores);
  graph.Multiply(q, k, s);
  s = apply(CUDNN_POINTWISE_MUL, {s, scale}, temporary(scores));
  if (const TensorSpec& bias = masks.bias; bias.present()) {
    const CudnnPort place = masks.bias_operand ? CudnnPort{kInput, *masks.bias_operand}
                                               : CudnnPort{kScratch, 0, masks.bias_offset};
    const Descriptor port = graph.Port(place, bias.dtype, bias.shape, RowMajorStrides(bias.shape));
    s = apply(CUDNN_POINTWISE_ADD, {s, port}, temporary(scores));
  }

  const Descriptor largest = reduce(CUDNN_REDUCE_TENSOR_MAX, s);
  s = apply(CUDNN_POINTWISE_SUB, {s, largest}, temporary(scores));
  s = apply(CUDNN_POINTWISE_EXP, {s}, temporary(scores));
  const Descriptor sum = reduce(CUDNN_REDUCE_TENSOR_ADD, s);
  // cuDNN does not recognise a softmax without the log of the sum, even if nothing reads it.
  const Descriptor log = apply(CUDNN_POINTWISE_LOG, {sum}, temporary(rows));
  apply(CUDNN_POINTWISE_ADD, {largest, log},
        masks.redoes ? graph.Port({kScratch}, DType::kFloat32, rows, RowMajorStrides(rows))
                     : temporary(rows));
  s = apply(CUDNN_POINTWISE_DIV, {s, sum}, temporary(scores, attention.dtype));
  graph.Multiply(s, v, HeadPort(graph, kOutput, attention.y));
}

// With odd numbers of queries and keys. The strides of longer sequences suit them too.
void BuildRaggedAttention(AttentionProblem attention, MaskPlan masks, CudnnGraph& graph) {
  const auto make_odd = [](int64_t& size) { size = (size - 1) | 1; };
  make_odd(attention.queries);
  make_odd(attention.keys);
  for (HeadTensor* heads : {&attention.q, &attention.k, &attention.v, &attention.y}) {
    make_odd(heads->sizes[2]);
  }
  if (masks.bias.present()) std::ranges::for_each(std::span(masks.bias.shape).last(2), make_odd);
  BuildAttention(attention, masks, graph);
}

}  // namespace

// A depthwise convolution is bound by memory, and cuDNN has no fast one with an epilogue.
std::optional<CudnnPattern> ConvolutionPattern(const KernelRequest& request,
                                               const ConvProblem& conv, ReluForm relu) {
  const WindowSizes& window = conv.window;
  if (!HasType(conv.dtype) || conv.transposed || window.kernel.size() > 3 ||
      (conv.groups > 1 && conv.inputs == 1) ||
      (!conv.activation.op.empty() && conv.activation.op != "Relu")) {
    return std::nullopt;
  }
  std::string family = Format(
      "convolution {} {} {} {} {} {} {} {} {}", ToString(window.kernel), ToString(window.strides),
      ToString(window.dilations), conv.groups, VectorWidth(conv.inputs), VectorWidth(conv.outputs),
      conv.activation.op, static_cast<int>(relu), ToString(request.outputs[0].layout));
  for (const TensorSpec& spec : request.inputs) {
    family += Format(" {} {}", ToString(spec.dtype), ToString(spec.layout));
  }
  return CudnnPattern{"cudnn_convolution", conv.dtype, family,
                      std::bind_front(BuildConvolution, std::cref(request), conv, relu)};
}

// Only tenon.FullyConnected has an activation, and its matrices are row-major.
std::optional<CudnnPattern> ProductPattern(const ProductProblem& product) {
  if (!HasType(product.dtype) || product.activation.op != "Relu" || !product.batch.empty()) {
    return std::nullopt;
  }
  return CudnnPattern{
      "cudnn_product", product.dtype,
      Format("product {} {} {} {} {}", ToString(product.dtype), VectorWidth(product.depth),
             VectorWidth(product.columns), product.bias.has_value(), product.residual.has_value()),
      std::bind_front(BuildProduct, product)};
}

std::optional<CudnnPattern> AttentionPattern(const AttentionProblem& attention,
                                             const MaskPlan& masks) {
  const HeadTensor& q = attention.q;
  if (!IsHalf(attention.dtype) || std::min(attention.queries, attention.keys) < kShortestSequence ||
      q.repeats != 1 || q.sizes[1] != attention.heads || q.sizes[2] != attention.queries ||
      attention.k.sizes[2] != attention.keys) {
    return std::nullopt;
  }
  std::string family = Format("attention {} {}", ToString(attention.dtype), masks.redoes);
  for (const HeadTensor* heads : {&attention.q, &attention.k, &attention.v, &attention.y}) {
    if (!HasAlignedRows(*heads) || heads->sizes[0] != attention.batch) return std::nullopt;
    family += Format(" {}x{}", heads->sizes[1] / heads->repeats, heads->sizes[3]);
  }
  for (const int64_t size : masks.bias.shape) family += size == 1 ? " broadcast" : " whole";
  return CudnnPattern{"cudnn_attention",
                      attention.dtype,
                      family,
                      std::bind_front(BuildAttention, attention, masks),
                      std::bind_front(BuildRaggedAttention, attention, masks),
                      masks.scratch_bytes};
}

}  // namespace tenon::cuda
