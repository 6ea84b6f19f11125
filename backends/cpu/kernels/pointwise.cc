// Operators that work element by element, with broadcasting, in any layout.

#include "backends/cpu/simd/pointwise.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <vector>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/kernels/scalar_routines.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

PlaneOp OpOf(const Node& node) {
  const DType dtype = node.inputs().back()->dtype();
  if (dtype == DType::kFloat32) {
    if (const auto activation = AsActivation(node)) return ActivationOp(*activation);
    if (const PlaneRoutine routine = FloatRoutine(node.op().id)) return {routine};
  }
  return {ScalarRoutine(node.op().id, dtype)};
}

Verdict SupportsPointwise(const Node& node) {
  const Values& inputs = node.inputs();
  if (std::find(inputs.begin(), inputs.end(), nullptr) != inputs.end()) {
    return Verdict::No("an operand is left out");
  }
  if (node.Is("Pow")) return OnFloat32(node);
  if (node.IntOr("fmod", 0) != 0) return Verdict::No("'fmod' is set");
  if (OpOf(node).routine) return true;
  return Verdict::No(Format("its operands are {}", ToString(inputs.back()->dtype())));
}

// `op` of the first `count` operands.
Kernel Map(const KernelRequest& request, size_t count, PlaneOp op) {
  const LoopNest nest = Broadcasting(request.outputs[0],
                                     {request.inputs.begin(), request.inputs.begin() + count}, op);
  Kernel kernel = Kernel::Running([nest, threads = request.threads](const Buffers& buffers) {
    nest.Run(threads, buffers.Out(), {buffers.In(0), buffers.In(1), buffers.In(2)});
  });
  kernel.may_overwrite = AlignedOperands(request, count);
  return kernel;
}

Kernel MakePointwise(const KernelRequest& request) {
  return Map(request, request.inputs.size(), OpOf(request.node));
}

// Folds the operands into the result, from the left.
Kernel MakeVariadic(const KernelRequest& request) {
  const TensorSpec& y = request.outputs[0];
  const size_t count = request.inputs.size();
  if (count == 1) return Kernel::View();
  std::vector<LoopNest> nests;
  for (size_t index = 1; index < count; ++index) {
    const TensorSpec& so_far = index == 1 ? request.inputs[0] : y;
    nests.push_back(Broadcasting(y, {so_far, request.inputs[index]}, OpOf(request.node)));
  }
  Kernel kernel = Kernel::Running([nests, threads = request.threads](const Buffers& buffers) {
    for (size_t index = 0; index < nests.size(); ++index) {
      const float* so_far = index == 0 ? buffers.In(0) : buffers.Out();
      nests[index].Run(threads, buffers.Out(), {so_far, buffers.In(index + 1)});
    }
  });
  kernel.may_overwrite = AlignedOperands(request, 2);
  return kernel;
}

Convention VariadicConvention(const Node& node, Layout hint) {
  return node.inputs().size() == 1 ? KeepsLayout(node, hint) : FollowsResult(node, hint);
}

Kernel MakePow(const KernelRequest& request) {
  const Tensor& exponent = request.inputs[1].contents;
  const double power = exponent.defined() && exponent.size() == 1 ? exponent.DoubleAt(0) : 0;
  if (power == 2) return Map(request, 1, {FloatRoutine("Square")});
  if (power == 3) return Map(request, 1, {FloatRoutine("Cube")});
  return MakePointwise(request);
}

Kernel MakeClip(const KernelRequest& request) {
  if (const auto fixed = AsActivation(request.node)) return Map(request, 1, ActivationOp(*fixed));
  const TensorSpec scalar = {DType::kFloat32};
  const LoopNest nest = Broadcasting(request.outputs[0], {request.inputs[0], scalar, scalar},
                                     {FloatRoutine("Clamp")});
  return Kernel::Running([nest, threads = request.threads](const Buffers& buffers) {
    const float low = buffers.In(1) ? *buffers.In(1) : -FLT_MAX;
    const float high = buffers.In(2) ? *buffers.In(2) : FLT_MAX;
    nest.Run(threads, buffers.Out(), {buffers.In(0), &low, &high});
  });
}

}  // namespace

void AddPointwiseKernels(KernelTable& table) {
  std::vector<std::string> ops = {
      "Abs",   "Add",      "And",         "Ceil",  "Cos",        "Div",
      "Equal", "Erf",      "Exp",         "Floor", "Greater",    "GreaterOrEqual",
      "IsNaN", "Less",     "LessOrEqual", "Log",   "Mod",        "Mul",
      "Neg",   "Not",      "Or",          "PRelu", "Reciprocal", "Round",
      "Sin",   "Softplus", "Sqrt",        "Sub",   "Where",      "Xor"};
  ops.insert(ops.end(), ActivationOps().begin(), ActivationOps().end());
  for (const std::string& op : ops) {
    table[op] = {MakePointwise, SupportsPointwise, FollowsResult};
  }
  for (const char* op : {"Max", "Min", "Sum"}) {
    table[op] = {MakeVariadic, SupportsPointwise, VariadicConvention};
  }
  table["Pow"] = {MakePow, SupportsPointwise, FollowsResult};
  table["Clip"] = {MakeClip, OnFloat32, KeepsLayout};
}

}  // namespace tenon::cpu
