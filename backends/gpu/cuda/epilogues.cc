#include "backends/gpu/cuda/epilogues.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/MathExtras.h>

#include <memory>
#include <utility>
#include <vector>

#include "backends/gpu/codegen/generator_table.h"
#include "backends/gpu/device/launches.h"

namespace tenon::cuda {
namespace {

KernelSource ActivateInPlace(const KernelRequest& request, const Activation& activation) {
  using gpu::Index, gpu::KernelWriter;
  const int64_t size = request.outputs[0].size();
  const int64_t lanes = size % KernelWriter::kLanes == 0 ? KernelWriter::kLanes : 1;
  const int64_t threads = size / lanes;
  KernelWriter writer("activation", request);
  const gpu::Pointer y = writer.Output();
  const std::string thread = writer.Define(
      writer.index_type(),
      Format("({})GROUP_ID(0) * {} + LOCAL_ID(0)", writer.index_type(), kMaxGroupSize));
  writer.Open("if ({} < {})", thread, threads);
  writer.ForLanes(lanes, [&](const Index& lane) {
    const Index offset = Index::Variable(thread, threads) * lanes + lane;
    writer.Write(y, offset, gpu::Activate(writer, activation, writer.Read(y, offset)));
  });
  writer.Close();
  return writer.Finish({gpu::CeilDiv(threads, kMaxGroupSize), 1, 1}, {kMaxGroupSize, 1, 1});
}

Launch InTurn(Launch first, Launch second) {
  return [first = std::move(first), second = std::move(second)] {
    first();
    second();
  };
}

}  // namespace

Candidate ThenActivate(Candidate candidate, const Activation& activation, GpuDevice& device) {
  return {Format("{}, then {}", candidate.name, activation.op),
          [make = std::move(candidate.make), activation, &device](const KernelRequest& request) {
            Kernel kernel = make(request);
            const Kernel last =
                Launching({{ActivateInPlace(request, activation)}}, request, device);
            kernel.bind = [first = kernel, last](const Buffers& buffers) {
              return InTurn(first.bind(buffers), last.bind(buffers));
            };
            return kernel;
          }};
}

// The scratch space holds the core's result, then the library's workspace.
Candidate ThenFinishRegion(Candidate candidate, const gpu::SplitRegion& split, GpuDevice& device) {
  return {
      Format("{}, then an epilogue", candidate.name),
      [make = std::move(candidate.make), split, &device](const KernelRequest& request) {
        // The region's node, since weights are cached by the model's own constants.
        const Kernel core = make({request.node, split.core->inputs, split.core->outputs,
                                  request.threads, request.weights});
        const Kernel rest = Launching(split.rest, request, device);
        const size_t workspace = llvm::alignTo(rest.scratch_bytes, kDeviceAlignment);
        Kernel kernel = {.scratch_bytes = workspace + core.scratch_bytes, .faults = rest.faults};
        for (const size_t index : rest.unread_inputs) {
          if (index >= split.core->inputs.size() || llvm::is_contained(core.unread_inputs, index)) {
            kernel.unread_inputs.push_back(index);
          }
        }
        kernel.bind = [core, rest, workspace](const Buffers& buffers) {
          const auto inner = std::make_shared<Buffers>(
              buffers.inputs, std::vector{buffers.scratch},
              core.scratch_bytes > 0 ? buffers.scratch + workspace : nullptr, buffers.stream);
          return InTurn([inner, launch = core.bind(*inner)] { launch(); }, rest.bind(buffers));
        };
        return kernel;
      }};
}

}  // namespace tenon::cuda
