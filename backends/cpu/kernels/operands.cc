#include "backends/cpu/kernels/operands.h"

#include <utility>

#include "backends/cpu/simd/pointwise.h"
#include "eval/indexing.h"
#include "runtime/lowering/layout.h"
#include "runtime/plan/memory_plan.h"
#include "support/make_error.h"

namespace tenon::cpu {

ScratchPlan::Part ScratchPlan::Bytes(size_t count) {
  const size_t offset = (byte_size_ + kArenaAlignment - 1) / kArenaAlignment * kArenaAlignment;
  byte_size_ = offset + count;
  return {offset};
}

float* ThreadsOwnFloats(int64_t count) {
  thread_local Tensor floats;
  if (!floats.defined() || floats.size() < count)
    floats = Tensor::Allocate(DType::kFloat32, {count});
  return floats.mutable_data<float>();
}

PackedOperand::PackedOperand(const KernelRequest& request, size_t input, const std::string& format,
                             int64_t float_count, Pack pack, ScratchPlan& scratch)
    : input_(input) {
  const Tensor& contents = request.inputs[input].contents;
  if (!contents.defined()) {
    pack_ = std::move(pack);
    scratch_ = scratch.Floats(float_count);
    return;
  }
  packed_ = request.Packed(input, format, [&] {
    Tensor packed = Tensor::Allocate(DType::kFloat32, {float_count});
    pack(contents.bytes(), packed.mutable_data<float>());
    return packed;
  });
}

const float* PackedOperand::Get(const Buffers& buffers) const {
  if (pack_) pack_(buffers.inputs[input_], scratch_.In(buffers));
  return Address(buffers);
}

const float* PackedOperand::Address(const Buffers& buffers) const {
  return pack_ ? scratch_.In(buffers) : packed_.data<float>();
}

Ints Numbers(const Dims& dims) { return ToNumbers(dims).value(); }

Ints Offsets(const Ints& shape, const Ints& strides) {
  Ints offsets = {0};
  for (size_t axis = shape.size(); axis-- > 0;) {
    const size_t inner = offsets.size();
    offsets.resize(inner * shape[axis]);
    for (size_t i = inner; i < offsets.size(); ++i) offsets[i] = offsets[i - inner] + strides[axis];
  }
  return offsets;
}

View DenseView(const Ints& shape, DType dtype) {
  return {RowMajorStrides(shape), ByteWidth(dtype)};
}

LoopNest Transposition(const Ints& shape, const Ints& permutation, DType dtype) {
  const Ints own = RowMajorStrides(shape);
  Ints result, strides;
  for (const int64_t axis : permutation) {
    result.push_back(shape[axis]);
    strides.push_back(own[axis]);
  }
  return LoopNest::Copy(result, DenseView(result, dtype), {strides, ByteWidth(dtype)});
}

PackedOperand PackedTransposed(const KernelRequest& request, size_t input,
                               const std::string& format, const Ints& shape,
                               const Ints& permutation, ScratchPlan& scratch) {
  const LoopNest copy = Transposition(shape, permutation, DType::kFloat32);
  const auto pack = [copy](const std::byte* from, float* to) { copy.Run(1, to, {from}); };
  return {request, input, format, request.inputs[input].size(), pack, scratch};
}

LoopNest Broadcasting(const TensorSpec& result, const std::vector<TensorSpec>& operands,
                      PlaneOp op) {
  const auto view = [&](const TensorSpec& spec) -> View {
    Ints strides = StridesIn(spec.layout, spec.shape);
    for (size_t axis = 0; axis < strides.size(); ++axis) strides[axis] *= spec.shape[axis] != 1;
    strides.insert(strides.begin(), result.shape.size() - strides.size(), 0);
    return {strides, ByteWidth(spec.dtype)};
  };
  std::vector<View> views = {view(result)};
  for (const TensorSpec& operand : operands) views.push_back(view(operand));
  return {result.shape, views, op};
}

std::vector<size_t> AlignedOperands(const KernelRequest& request, size_t count) {
  const TensorSpec& y = request.outputs[0];
  std::vector<size_t> aligned;
  for (size_t index = 0; index < count; ++index) {
    const TensorSpec& x = request.inputs[index];
    if (x.shape == y.shape && x.layout == y.layout) aligned.push_back(index);
  }
  return aligned;
}

PlaneOp ActivationOp(const Activation& activation) {
  TENON_CHECK(activation.op.empty() || FloatRoutine(activation.op));
  return {FloatRoutine(activation.approximates_with_tanh ? "GeluTanh" : activation.op),
          activation.alpha, activation.beta};
}

Epilogue EpilogueOf(const Node& node) {
  if (!node.FindAttr("activation")) return {};
  const Activation activation = FusedActivation(node);
  if (activation.op == "Relu") return {.low = 0};
  if (activation.op == "Clip") return {activation.alpha, activation.beta};
  return {.then = ActivationOp(activation)};
}

}  // namespace tenon::cpu
