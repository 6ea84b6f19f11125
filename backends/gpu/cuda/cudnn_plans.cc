#include "backends/gpu/cuda/cudnn_plans.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "backends/gpu/cuda/drop_idle.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::cuda {
namespace {

// How many engines are tried on a graph, of those that are precompiled and of those that compile.
constexpr size_t kPrecompiledEngines = 10, kCompilingEngines = 2;
constexpr size_t kMostIdlePlans = 1024;
// The versions from which there is a kernel cache, and from which it can be written out.
constexpr size_t kHasKernelCache = 90500, kWritesKernelCache = 91000;
// The places in an Algorithm: whether the engine compiles, its number, and then each knob's type
// and value.
constexpr size_t kCompiles = 0, kEngine = 1, kFirstKnob = 2;

struct Configuration {
  Algorithm algorithm;
  bool uses_tensor_cores;
  // Apart from what tensor cores do to float32.
  bool is_faithful;
};

Configuration Read(const Descriptor& configuration) {
  const Descriptor engine =
      configuration.GetParts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  const auto behavior = engine.Get<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                                               2 * CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  Algorithm algorithm = {llvm::is_contained(behavior, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION),
                         engine.Get<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX).at(0)};
  for (const Descriptor& knob :
       configuration.GetParts(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                              CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, CUDNN_KNOB_TYPE_COUNTS)) {
    algorithm.push_back(knob.Get<cudnnBackendKnobType_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE).at(0));
    algorithm.push_back(knob.Get<int64_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE).at(0));
  }
  auto notes = engine.Get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                       CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  std::erase(notes, CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP);
  const bool uses_tensor_cores = std::erase(notes, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0;
  return {std::move(algorithm), uses_tensor_cores, notes.empty()};
}

// Best first.
std::vector<Descriptor> Favourites(const std::shared_ptr<const CudnnLibrary>& library,
                                   const Descriptor& graph) {
  const Descriptor heuristics = Descriptor(library, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                    .Set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
                                    .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_HEUR_MODE_A)
                                    .Finalized();
  return heuristics.GetParts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                             heuristics.CountParts(CUDNN_ATTR_ENGINEHEUR_RESULTS));
}

// Runs `step`, and gives the error if that is the library's refusal.
template <typename Step>
std::optional<Error> RefusalOf(const Step& step) {
  try {
    step();
    return std::nullopt;
  } catch (const Error& error) {
    if (error.category() != ErrorCategory::kExternal) throw;
    return error;
  }
}

}  // namespace

CudnnPlans::CudnnPlans(std::shared_ptr<const CudnnLibrary> library)
    : library_(std::move(library)),
      version_(library_->cudnnGetVersion()),
      disk_(Format("cuDNN {} on {} (sm_{}, {} multiprocessors)", version_,
                   library_->context->device_name(), library_->context->architecture(),
                   library_->context->multiprocessors())) {}

std::vector<Algorithm> CudnnPlans::Search(const CudnnPattern& pattern, const Terms& terms) {
  const auto lock = library_->context->ExcludeCaptures();
  const Context::Scope scope(*library_->context);
  library_->UseStream(nullptr);
  // On float32, tensor cores mean TF32.
  const bool wants_tensor_cores = pattern.dtype != DType::kFloat32 || terms.allows_tf32;
  std::vector<Algorithm> found;
  bool has_enough = false;
  Error refusal = External("cuDNN has no engine for it");

  const auto look = [&](bool compiles) {
    if (compiles && terms.sizes_vary && version_ < kHasKernelCache) {
      throw External("cuDNN before 9.5 would compile a kernel for each size");
    }
    size_t places = compiles ? kCompilingEngines : kPrecompiledEngines;
    const Descriptor graph = NewGraph(pattern.build, compiles && terms.sizes_vary).Finalized();
    for (const Descriptor& favourite : Favourites(library_, graph)) {
      const Configuration one = Read(favourite);
      if (!one.is_faithful || (one.uses_tensor_cores && !wants_tensor_cores) ||
          (one.algorithm[kCompiles] != 0) != compiles) {
        continue;
      }
      const std::optional<Error> error = RefusalOf([&] { PlanFor(pattern, terms, one.algorithm); });
      if (error) {
        refusal = *error;
      } else {
        found.push_back(one.algorithm);
        has_enough |= one.uses_tensor_cores == wants_tensor_cores;
      }
      // A refusal takes a place only if it may have cost a compilation.
      if ((!error || compiles) && --places == 0) return;
    }
  };
  for (const bool compiles : {false, true}) {
    if (!has_enough) refusal = RefusalOf([&] { look(compiles); }).value_or(refusal);
  }
  if (found.empty()) throw Error(refusal);
  return found;
}

std::shared_ptr<const CudnnPlan> CudnnPlans::PlanFor(const CudnnPattern& pattern,
                                                     const Terms& terms,
                                                     const Algorithm& algorithm) {
  const auto lock = library_->context->ExcludeCaptures();
  const Context::Scope scope(*library_->context);
  const bool compiles = algorithm.at(kCompiles) != 0;
  const Descriptor graph = NewGraph(pattern.build, compiles && terms.sizes_vary);
  const std::string key = ToString(algorithm) + graph.signature();
  if (!plans_.contains(key)) {
    DropIdle(*library_->context, plans_, kMostIdlePlans,
             [](const auto& plan) { return plan.use_count() == 1; });
    library_->UseStream(nullptr);
    graph.Finalized();
    const Descriptor plan = !compiles          ? NewPlan(graph, algorithm).Finalized()
                            : terms.sizes_vary ? ShareKernel(pattern, graph, algorithm)
                                               : CompileOnce(graph, algorithm, key);
    plans_[key] = std::make_shared<CudnnPlan>(
        plan, plan.Get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE).at(0));
  }
  const std::shared_ptr<const CudnnPlan>& plan = plans_[key];
  if (plan->workspace_bytes > terms.workspace_limit) {
    throw External("cuDNN's engine {} needs {} of scratch space", algorithm[kEngine],
                   FormatBytes(plan->workspace_bytes));
  }
  return plan;
}

// A dynamic graph has only the engines that compile.
Descriptor CudnnPlans::NewGraph(const CudnnPattern::Builder& build, bool is_dynamic) const {
  CudnnGraph graph(library_);
  build(graph);
  Descriptor operations = graph.OperationGraph();
  if (is_dynamic) operations.Set(CUDNN_ATTR_OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED, true);
  return operations;
}

Descriptor CudnnPlans::NewPlan(const Descriptor& graph, const Algorithm& algorithm) const {
  std::vector<Descriptor> knobs;
  for (size_t i = kFirstKnob; i + 1 < algorithm.size(); i += 2) {
    knobs.push_back(Descriptor(library_, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR)
                        .Set(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE,
                             static_cast<cudnnBackendKnobType_t>(algorithm[i]))
                        .Set(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, algorithm[i + 1])
                        .Finalized());
  }
  Descriptor configuration(library_, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  configuration.Set(CUDNN_ATTR_ENGINECFG_ENGINE,
                    Descriptor(library_, CUDNN_BACKEND_ENGINE_DESCRIPTOR)
                        .Set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph)
                        .Set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, algorithm.at(kEngine))
                        .Finalized());
  if (!knobs.empty()) configuration.Set(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, knobs);
  return Descriptor(library_, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
      .Set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration.Finalized())
      .Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, library_->handle.get());
}

// Here and below, text that cuDNN will not read or write costs only a compilation.
Descriptor CudnnPlans::CompileOnce(const Descriptor& graph, const Algorithm& algorithm,
                                   const std::string& key) const {
  if (const std::optional<std::string> text = disk_.Find(key)) {
    Descriptor stored(library_, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    const auto load = [&] {
      stored.Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, library_->handle.get())
          .SetText(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, *text)
          .Finalized();
    };
    if (!RefusalOf(load)) return stored;
  }
  const Descriptor plan = NewPlan(graph, algorithm).Finalized();
  RefusalOf([&] { disk_.Store(key, plan.GetText(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION)); });
  return plan;
}

Descriptor CudnnPlans::ShareKernel(const CudnnPattern& pattern, const Descriptor& graph,
                                   const Algorithm& algorithm) {
  const std::string key = Format("kernels of {} for {}", ToString(algorithm), pattern.family);
  if (!kernels_.contains(key)) kernels_.emplace(key, OpenKernels(pattern, algorithm, key));
  SharedKernels& kernels = kernels_.at(key);
  const Descriptor plan = NewPlan(graph, algorithm)
                              .Set(CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE, kernels.cache)
                              .Finalized();
  if (version_ < kWritesKernelCache) return plan;
  RefusalOf([&] {
    const std::string text = kernels.cache.GetText(CUDNN_ATTR_KERNEL_CACHE_JSON_REPRESENTATION);
    if (std::exchange(kernels.stored_bytes, text.size()) != text.size()) disk_.Store(key, text);
  });
  return plan;
}

CudnnPlans::SharedKernels CudnnPlans::OpenKernels(const CudnnPattern& pattern,
                                                  const Algorithm& algorithm,
                                                  const std::string& key) const {
  const Descriptor graph =
      NewGraph(pattern.build_ragged ? pattern.build_ragged : pattern.build, /*is_dynamic=*/true)
          .Finalized();
  const auto open = [&](const std::string& text) -> SharedKernels {
    Descriptor cache(library_, CUDNN_BACKEND_KERNEL_CACHE_DESCRIPTOR);
    if (!text.empty()) cache.SetText(CUDNN_ATTR_KERNEL_CACHE_JSON_REPRESENTATION, text);
    return {cache.Set(CUDNN_ATTR_KERNEL_CACHE_OPERATION_GRAPH, graph).Finalized(), text.size()};
  };
  std::optional<SharedKernels> kernels;
  if (const auto text = disk_.Find(key)) RefusalOf([&] { kernels = open(*text); });
  if (!kernels) kernels = open("");
  NewPlan(graph, algorithm).Set(CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE, kernels->cache).Finalized();
  return *kernels;
}

}  // namespace tenon::cuda
