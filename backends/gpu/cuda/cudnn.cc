#include "backends/gpu/cuda/cudnn.h"

#include <utility>
#include <vector>

#include "backends/gpu/cuda/cudnn_plans.h"
#include "backends/gpu/cuda/stream.h"
#include "runtime/lowering/layout.h"
#include "support/make_error.h"

namespace tenon::cuda {
namespace {

// A plan, and where its tensors lie.
struct Call {
  std::shared_ptr<const CudnnLibrary> api;
  std::shared_ptr<const CudnnPlan> plan;
  const char* name;
  size_t workspace_offset;
  std::vector<CudnnPort> ports = {};
  // By port; null for those that lie in the buffers.
  std::vector<std::shared_ptr<void>> held = {};

  Descriptor VariantPack(const Buffers& buffers) const {
    Ints uids;
    std::vector<void*> addresses;
    for (size_t i = 0; i < ports.size(); ++i) {
      const CudnnPort& port = ports[i];
      uids.push_back(port.uid);
      if (held[i]) {
        addresses.push_back(held[i].get());
      } else if (port.kind == CudnnPort::Kind::kOutput) {
        addresses.push_back(buffers.outputs[0] + port.offset);
      } else if (port.kind == CudnnPort::Kind::kScratch) {
        addresses.push_back(buffers.scratch + port.offset);
      } else {
        addresses.push_back(const_cast<std::byte*>(buffers.inputs[port.index]) + port.offset);
      }
    }
    void* const workspace =
        plan->workspace_bytes > 0 ? buffers.scratch + workspace_offset : nullptr;
    const Context::Scope scope(*api->context);
    return Descriptor(api, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
        .Set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, addresses)
        .Set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, uids)
        .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, workspace)
        .Finalized();
  }

  void Queue(const Descriptor& pack, Stream& stream) const {
    {
      const auto lock = api->context->ExcludeCaptures();
      const Context::Scope scope(*api->context);
      api->UseStream(CudaStream::HandleOf(stream));
      api->Check(api->cudnnBackendExecute(api->handle.get(), plan->descriptor.get(), pack.get()),
                 "run its plan");
    }
    stream.Launched(name);
  }
};

Kernel MakeKernel(const std::shared_ptr<const CudnnLibrary>& library,
                  std::shared_ptr<const CudnnPlan> plan, const CudnnPattern& pattern,
                  const KernelRequest& request) {
  Kernel kernel = {.scratch_bytes = pattern.scratch_bytes + plan->workspace_bytes};
  const auto call =
      std::make_shared<Call>(library, std::move(plan), pattern.kernel_name, pattern.scratch_bytes);
  {
    const Context::Scope scope(*library->context);
    CudnnGraph graph(library);
    pattern.build(graph);
    call->ports = graph.ports();
  }
  for (const CudnnPort& port : call->ports) {
    std::shared_ptr<void>& held = call->held.emplace_back();
    if (port.kind == CudnnPort::Kind::kScalar) held = std::make_shared<float>(port.value);
    if (port.kind != CudnnPort::Kind::kChannelsLast) continue;
    held = request.Uploaded(port.index, "cudnn channels last", [&] {
      return Reordered(request.inputs[port.index].contents, Layout::kPlain, Layout::kChannelsLast);
    });
    kernel.unread_inputs.push_back(port.index);
  }
  kernel.bind = [call](const Buffers& buffers) -> Launch {
    return [call, pack = call->VariantPack(buffers), stream = buffers.stream] {
      call->Queue(pack, *stream);
    };
  };
  return kernel;
}

}  // namespace

Cudnn::Cudnn(std::shared_ptr<const Context> context)
    : library_(std::make_shared<CudnnLibrary>(std::move(context))),
      plans_(std::make_shared<CudnnPlans>(library_)) {}

Candidate Cudnn::Offer(const CudnnPattern& pattern, const Terms& terms) const {
  return {Format("cuDNN {}", library_->cudnnGetVersion()),
          [plans = plans_, pattern, terms] { return plans->Search(pattern, terms); },
          [library = library_, plans = plans_, pattern, terms](const KernelRequest& request,
                                                               const Algorithm& algorithm) {
            return MakeKernel(library, plans->PlanFor(pattern, terms, algorithm), pattern, request);
          }};
}

}  // namespace tenon::cuda
