#include "backends/gpu/cuda/epilogues.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/MathExtras.h>

#include <memory>
#include <utility>
#include <vector>

#include "backends/gpu/codegen/generator_table.h"
#include "backends/gpu/codegen/sweep.h"
#include "backends/gpu/device/launches.h"

namespace tenon::cuda {
namespace {

GeneratedKernel ActivateInPlace(const KernelRequest& request, const Activation& activation) {
  const TensorSpec& y = request.outputs[0];
  const gpu::Sweep sweep = {y, [&](gpu::KernelWriter& writer, const gpu::Indices& at) {
                              const gpu::Pointer result = writer.Output();
                              const gpu::Index offset = gpu::OffsetOf(y, at);
                              const std::string x = writer.Read(result, offset);
                              writer.Write(result, offset, gpu::Activate(writer, activation, x));
                            }};
  GeneratedKernel kernel;
  gpu::AddSweeps(kernel, "activation", request, {&sweep, 1});
  return kernel;
}

Launch InTurn(Launch first, Launch second) {
  return [first = std::move(first), second = std::move(second)] {
    first();
    second();
  };
}

Candidate Helped(Candidate candidate, const KernelMaker& helper, bool comes_first) {
  candidate.helpers.push_back(helper);
  candidate.make = [make = std::move(candidate.make), helper, comes_first](
                       const KernelRequest& request, const Algorithm& algorithm) {
    Kernel kernel = make(request, algorithm);
    Kernel first = kernel, second = helper(request);
    if (comes_first) std::swap(first, second);
    kernel.bind = [first, second](const Buffers& buffers) {
      return InTurn(first.bind(buffers), second.bind(buffers));
    };
    return kernel;
  };
  return candidate;
}

// With the region's node, since weights are cached by the model's own constants.
KernelRequest ForCore(const KernelRequest& region, const gpu::SplitRegion& split) {
  return {region.node, split.core->inputs, split.core->outputs, region.threads, region.weights};
}

}  // namespace

Candidate FollowedBy(Candidate candidate, const std::string& name, const KernelMaker& helper) {
  candidate.name = Format("{}, then {}", candidate.name, name);
  return Helped(std::move(candidate), helper, /*comes_first=*/false);
}

Candidate PrecededBy(Candidate candidate, const std::string& name, const KernelMaker& helper) {
  candidate.name = Format("{}, then {}", name, candidate.name);
  return Helped(std::move(candidate), helper, /*comes_first=*/true);
}

Candidate ThenActivate(Candidate candidate, const Activation& activation, GpuDevice& device) {
  return FollowedBy(std::move(candidate), activation.op,
                    [activation, &device](const KernelRequest& request) {
                      return Launching(ActivateInPlace(request, activation), request, device);
                    });
}

// The scratch space holds the core's result, then the library's workspace.
Candidate ThenFinishRegion(Candidate candidate, const gpu::SplitRegion& split, GpuDevice& device) {
  const KernelMaker finish = [split, &device](const KernelRequest& request) {
    return Launching(split.rest, request, device);
  };
  for (KernelMaker& helper : candidate.helpers) {
    helper = [helper, split](const KernelRequest& request) {
      return helper(ForCore(request, split));
    };
  }
  candidate.helpers.push_back(finish);
  candidate.name += ", then an epilogue";
  candidate.make = [make = std::move(candidate.make), split, finish](const KernelRequest& request,
                                                                     const Algorithm& algorithm) {
    const Kernel core = make(ForCore(request, split), algorithm), rest = finish(request);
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
  };
  return candidate;
}

}  // namespace tenon::cuda
