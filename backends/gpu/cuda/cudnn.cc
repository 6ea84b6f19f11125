#include "backends/gpu/cuda/cudnn.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "backends/gpu/cuda/cudnn_patterns.h"
#include "backends/gpu/cuda/drop_idle.h"
#include "backends/gpu/cuda/stream.h"
#include "runtime/lowering/layout.h"
#include "support/make_error.h"

namespace tenon::cuda {
namespace {

// How many engines are tried on a graph, and how many of those may need compiling.
constexpr size_t kEngines = 10, kCompiledEngines = 2;
constexpr size_t kMostIdleGraphs = 256;

bool IsFaithful(const Descriptor& engine, DType dtype) {
  const auto notes = engine.Get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                             CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  return std::ranges::all_of(notes, [&](cudnnBackendNumericalNote_t note) {
    // On float32, tensor cores mean TF32.
    return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && dtype != DType::kFloat32);
  });
}

bool NeedsCompiling(const Descriptor& engine) {
  const auto notes = engine.Get<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                                            2 * CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  return std::ranges::count(notes, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
}

// The configurations worth trying, each with its engine's number.
std::vector<std::pair<Descriptor, int64_t>> Configurations(
    const std::shared_ptr<const CudnnLibrary>& library, const Descriptor& graph, DType dtype) {
  std::vector<std::pair<Descriptor, int64_t>> chosen;
  size_t compiled = 0;
  const Descriptor heuristics = Descriptor(library, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                    .Set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
                                    .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_HEUR_MODE_A)
                                    .Finalized();
  for (const Descriptor& configuration :
       heuristics.GetParts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                           heuristics.CountParts(CUDNN_ATTR_ENGINEHEUR_RESULTS))) {
    const Descriptor engine =
        configuration.GetParts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)
            .at(0);
    if (!IsFaithful(engine, dtype)) continue;
    if (NeedsCompiling(engine) && ++compiled > kCompiledEngines) continue;
    chosen.emplace_back(configuration, engine.Get<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX).at(0));
    if (chosen.size() == kEngines) break;
  }
  return chosen;
}

}  // namespace

// One configuration of one engine for one graph.
class Cudnn::Engine : public std::enable_shared_from_this<Engine> {
 public:
  Engine(std::shared_ptr<const CudnnLibrary> library, Descriptor configuration, std::string name)
      : api_(std::move(library)),
        configuration_(std::move(configuration)),
        name_(std::move(name)) {}

  const std::string& name() const { return name_; }

  Kernel MakeKernel(const KernelRequest& request, const std::vector<CudnnPort>& ports,
                    const char* kernel_name) {
    Kernel kernel = {.scratch_bytes = BuildPlan()};
    if (kernel.scratch_bytes > kMaxWorkspaceBytes) {
      throw ResourceExhausted("it needs {} bytes of scratch space", kernel.scratch_bytes);
    }
    // By port; null for those that lie in the buffers.
    std::vector<std::shared_ptr<void>> held(ports.size());
    for (size_t i = 0; i < ports.size(); ++i) {
      const CudnnPort& port = ports[i];
      if (port.kind == CudnnPort::Kind::kScalar) held[i] = std::make_shared<float>(port.value);
      if (port.kind != CudnnPort::Kind::kChannelsLast) continue;
      held[i] = request.Uploaded(port.index, "cudnn channels last", [&] {
        return Reordered(request.inputs[port.index].contents, Layout::kPlain,
                         Layout::kChannelsLast);
      });
      kernel.unread_inputs.push_back(port.index);
    }
    kernel.bind = [self = shared_from_this(), ports, held,
                   kernel_name](const Buffers& buffers) -> Launch {
      return [self, pack = self->VariantPack(ports, held, buffers), stream = buffers.stream,
              kernel_name] {
        self->Queue(pack, *stream);
        stream->Launched(kernel_name);
      };
    };
    return kernel;
  }

 private:
  // Returns the size of its workspace.
  size_t BuildPlan() {
    const auto lock = api_->context->ExcludeCaptures();
    const Context::Scope scope(*api_->context);
    if (!plan_) {
      api_->UseStream(nullptr);
      plan_ = Descriptor(api_, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                  .Set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration_)
                  .Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, api_->handle.get())
                  .Finalized();
    }
    return plan_->Get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE).at(0);
  }

  Descriptor VariantPack(const std::vector<CudnnPort>& ports,
                         const std::vector<std::shared_ptr<void>>& held,
                         const Buffers& buffers) const {
    Ints uids;
    std::vector<void*> addresses;
    for (size_t i = 0; i < ports.size(); ++i) {
      const CudnnPort& port = ports[i];
      uids.push_back(port.uid);
      if (held[i]) {
        addresses.push_back(held[i].get());
      } else if (port.kind == CudnnPort::Kind::kOutput) {
        addresses.push_back(buffers.outputs[0] + port.offset);
      } else {
        addresses.push_back(const_cast<std::byte*>(buffers.inputs[port.index]) + port.offset);
      }
    }
    const Context::Scope scope(*api_->context);
    return Descriptor(api_, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
        .Set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, addresses)
        .Set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, uids)
        .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, static_cast<void*>(buffers.scratch))
        .Finalized();
  }

  void Queue(const Descriptor& pack, Stream& stream) const {
    const auto lock = api_->context->ExcludeCaptures();
    const Context::Scope scope(*api_->context);
    api_->UseStream(CudaStream::HandleOf(stream));
    api_->Check(api_->cudnnBackendExecute(api_->handle.get(), plan_->get(), pack.get()),
                "run its plan");
  }

  std::shared_ptr<const CudnnLibrary> api_;
  Descriptor configuration_;
  std::string name_;
  std::optional<Descriptor> plan_;
};

Cudnn::Cudnn(std::shared_ptr<const Context> context)
    : library_(std::make_shared<CudnnLibrary>(std::move(context))) {}

Candidates Cudnn::Convolve(const KernelRequest& request, const ConvProblem& conv) {
  const Context::Scope scope(*library_->context);
  CudnnGraph graph(library_);
  BuildConvolution(graph, request, conv);
  return Offer(graph, conv.dtype, "cudnn_convolution");
}

Candidates Cudnn::Attend(const AttentionProblem& attention) {
  const Context::Scope scope(*library_->context);
  CudnnGraph graph(library_);
  BuildAttention(graph, attention);
  return Offer(graph, attention.dtype, "cudnn_attention");
}

Candidates Cudnn::Offer(const CudnnGraph& graph, DType dtype, const char* kernel_name) {
  const auto lock = library_->context->ExcludeCaptures();
  DropIdle(*library_->context, engines_, kMostIdleGraphs, [](const Engines& kept) {
    return std::ranges::all_of(kept, [](const auto& engine) { return engine.use_count() == 1; });
  });
  const Descriptor operations = graph.OperationGraph();
  const auto [entry, is_new] = engines_.try_emplace(operations.signature());
  Engines& engines = entry->second;
  if (is_new) {
    library_->UseStream(nullptr);
    for (auto& [configuration, number] : Configurations(library_, operations.Finalized(), dtype)) {
      engines.push_back(
          std::make_shared<Engine>(library_, std::move(configuration),
                                   Format("cuDNN {} choice {} (engine {})",
                                          library_->cudnnGetVersion(), engines.size(), number)));
    }
  }
  if (engines.empty()) throw External("cuDNN has no engine for it");
  Candidates candidates;
  for (const std::shared_ptr<Engine>& engine : engines) {
    candidates.push_back({engine->name(), [engine, ports = graph.ports(),
                                           kernel_name](const KernelRequest& request) {
                            return engine->MakeKernel(request, ports, kernel_name);
                          }});
  }
  return candidates;
}

}  // namespace tenon::cuda
