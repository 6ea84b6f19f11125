#include "backends/cpu/kernels/float16_adaptor.h"

#include <llvm/ADT/STLExtras.h>

#include <utility>

#include "backends/cpu/kernels/narrow_floats.h"
#include "backends/cpu/kernels/operands.h"

namespace tenon::cpu {

Kernel AdaptToFloat16(const KernelRequest& request, const std::vector<size_t>& kept,
                      const std::function<Kernel(const KernelRequest&)>& make) {
  if (request.outputs[0].dtype != DType::kFloat16) return make(request);
  std::vector<TensorSpec> inputs(request.inputs.begin(), request.inputs.end());
  std::vector<TensorSpec> outputs(request.outputs.begin(), request.outputs.end());
  ScratchPlan scratch;
  std::vector<std::pair<size_t, PackedOperand>> widened;
  for (size_t index = 0; index < inputs.size(); ++index) {
    TensorSpec& input = inputs[index];
    if (input.dtype != DType::kFloat16 || llvm::is_contained(kept, index)) continue;
    const auto widen = [count = input.size()](const std::byte* from, float* to) {
      WidenFloat16(from, count, to);
    };
    widened.emplace_back(index,
                         PackedOperand(request, index, "float32", input.size(), widen, scratch));
    input = {DType::kFloat32, input.shape, input.layout};
  }
  outputs[0].dtype = DType::kFloat32;
  const int64_t count = outputs[0].size();
  const ScratchPlan::Part result = scratch.Floats(count);

  Kernel kernel = make({request.node, inputs, outputs, request.threads, request.weights});
  const ScratchPlan::Part own = scratch.Bytes(kernel.scratch_bytes);
  kernel.scratch_bytes = scratch.byte_size();
  kernel.may_overwrite.clear();
  kernel.bind = [=, bind = std::move(kernel.bind)](const Buffers& buffers) -> Launch {
    return [&, wide = buffers]() mutable {
      for (const auto& [index, operand] : widened)
        wide.inputs[index] = reinterpret_cast<const std::byte*>(operand.Get(buffers));
      wide.outputs[0] = result.In<std::byte>(buffers);
      wide.scratch = own.In<std::byte>(buffers);
      bind(wide)();
      NarrowToFloat16(wide.Out(), count, buffers.outputs[0]);
    };
  };
  return kernel;
}

}  // namespace tenon::cpu
