#include "runtime/engine/session.h"

#include <llvm/ADT/SmallVector.h>

#include <functional>
#include <utility>

#include "runtime/engine/guards.h"
#include "runtime/engine/values.h"
#include "runtime/threads.h"
#include "support/fork.h"
#include "support/make_error.h"

namespace tenon {
namespace {

using ort::Api, ort::Ask, ort::Check, ort::Owned, ort::TheRuntime;
using Opener = std::function<OrtSession*(const OrtSessionOptions*)>;

// A run with no more inputs or outputs than this keeps its lists on the stack.
constexpr size_t kUsualPorts = 16;

Owned<OrtSessionOptions> Configure(const EngineSessionOptions& options) {
  const OrtApi& api = Api();
  Owned<OrtSessionOptions> made = ort::Make(api.ReleaseSessionOptions, api.CreateSessionOptions);
  Check(api.SetSessionLogSeverityLevel(made.get(), ORT_LOGGING_LEVEL_FATAL));
  Check(api.SetSessionGraphOptimizationLevel(made.get(),
                                             options.optimizes ? ORT_ENABLE_ALL : ORT_DISABLE_ALL));
  Check(api.SetIntraOpNumThreads(made.get(), ThreadCount(options.threads)));
  std::map<std::string, std::string> config = options.config;
  config.emplace("session.force_spinning_stop", options.spins_between_runs ? "0" : "1");
  for (const auto& [key, value] : config)
    Check(api.AddSessionConfigEntry(made.get(), key.c_str(), value.c_str()));
  if (!options.rewritten_path.empty())
    Check(api.SetOptimizedModelFilePath(made.get(), options.rewritten_path.c_str()));
  for (const std::string& library : options.op_libraries) {
    try {
      Check(api.RegisterCustomOpsLibrary_V2(made.get(), library.c_str()));
    } catch (const Error& error) {
      throw InvalidArgument("'{}' is no library of custom operators: {}", library, error.summary());
    }
  }
  return made;
}

std::vector<std::string> Names(const OrtSession* session, auto count, auto name) {
  std::vector<std::string> names(Ask<size_t>(count, session));
  for (size_t index = 0; index < names.size(); ++index) {
    char* const text = Ask<char*>(name, session, index, TheRuntime().allocator);
    names[index] = text;
    Check(Api().AllocatorFree(TheRuntime().allocator, text));
  }
  return names;
}

template <typename Item, typename Owner>
std::span<const Item* const> List(auto function, const Owner* owner) {
  const Item* const* items = nullptr;
  size_t count = 0;
  Check(function(owner, &items, &count));
  return {items, count};
}

std::vector<EngineSession::RefusedNode> NodesOnCpu(const OrtSession* session) {
  const OrtApi& api = Api();
  std::vector<EngineSession::RefusedNode> nodes;
  for (const auto* group :
       List<OrtEpAssignedSubgraph>(api.Session_GetEpGraphAssignmentInfo, session)) {
    if (std::string_view(Ask<const char*>(api.EpAssignedSubgraph_GetEpName, group)) != kCpuProvider)
      continue;
    for (const auto* node : List<OrtEpAssignedNode>(api.EpAssignedSubgraph_GetNodes, group)) {
      nodes.push_back({Ask<const char*>(api.EpAssignedNode_GetName, node),
                       Ask<const char*>(api.EpAssignedNode_GetOperatorType, node)});
    }
  }
  return nodes;
}

Type OutputType(const OrtSession* session, size_t index) {
  const OrtApi& api = Api();
  const auto type = ort::Make(api.ReleaseTypeInfo, api.SessionGetOutputTypeInfo, session, index);
  const auto* tensor =
      Ask<const OrtTensorTypeAndShapeInfo*>(api.CastTypeInfoToTensorInfo, type.get());
  return tensor ? Type::OfTensor(ort::ElementType(tensor), std::nullopt) : Type();
}

}  // namespace

struct EngineSession::State {
  State(const Opener& open, const EngineSessionOptions& options)
      : on_cpu(options.provider.name == kCpuProvider) {
    const Owned<OrtSessionOptions> configured = Configure(options);
    if (on_cpu) {
      session.reset(open(configured.get()));
    } else {
      ExpectEnginesUsable();
      AppendProvider(options.provider, *configured);
      OpenOnProvider(open, configured.get());
    }
    inputs = Names(session.get(), Api().SessionGetInputCount, Api().SessionGetInputName);
    outputs = Names(session.get(), Api().SessionGetOutputCount, Api().SessionGetOutputName);
    for (const std::string& name : outputs) wanted.push_back(name.c_str());
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    // To release it is to join its threads, which a forked child does not have.
    if (fork_depth != ForkDepth()) std::ignore = session.release();
  }

  void OpenOnProvider(const Opener& open, OrtSessionOptions* configured) {
    const auto set = [&](const char* key, const char* value) {
      Check(Api().AddSessionConfigEntry(configured, key, value));
    };
    if (TheRuntime().level >= ort::kAssignmentsLevel) {
      set("session.record_ep_graph_assignment_info", "1");
      session.reset(open(configured));
      refused = NodesOnCpu(session.get());
      return;
    }
    try {
      set("session.disable_cpu_ep_fallback", "1");
      session.reset(open(configured));
    } catch (const Error&) {
      set("session.disable_cpu_ep_fallback", "0");
      session.reset(open(configured));
      refused.emplace_back();
    }
  }

  bool on_cpu;
  int fork_depth = ForkDepth();
  Owned<OrtSession> session{nullptr, Api().ReleaseSession};
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  // The names of `outputs`, as a run takes them.
  std::vector<const char*> wanted;
  std::vector<RefusedNode> refused;
};

EngineSession::EngineSession(std::shared_ptr<const State> state) : state_(std::move(state)) {}

EngineSession EngineSession::FromFile(const std::string& path,
                                      const EngineSessionOptions& options) {
  const Opener open = [&](const OrtSessionOptions* configured) {
    return Ask<OrtSession*>(Api().CreateSession, TheRuntime().environment, path.c_str(),
                            configured);
  };
  return EngineSession(std::make_shared<const State>(open, options));
}

EngineSession EngineSession::FromBytes(std::string_view bytes,
                                       const EngineSessionOptions& options) {
  const Opener open = [&](const OrtSessionOptions* configured) {
    return Ask<OrtSession*>(Api().CreateSessionFromArray, TheRuntime().environment, bytes.data(),
                            bytes.size(), configured);
  };
  return EngineSession(std::make_shared<const State>(open, options));
}

const std::vector<std::string>& EngineSession::input_names() const { return state_->inputs; }
const std::vector<std::string>& EngineSession::output_names() const { return state_->outputs; }

std::vector<Type> EngineSession::OutputTypes() const {
  std::vector<Type> types(state_->outputs.size());
  for (size_t index = 0; index < types.size(); ++index)
    types[index] = OutputType(state_->session.get(), index);
  return types;
}

const std::vector<EngineSession::RefusedNode>& EngineSession::refused_nodes() const {
  return state_->refused;
}

std::vector<Datum> EngineSession::Run(const std::map<std::string, Datum>& inputs) const {
  std::vector<std::string> names;
  std::vector<Datum> data;
  for (const auto& [name, datum] : inputs) {
    names.push_back(name);
    data.push_back(datum);
  }
  return Run(names, data);
}

std::vector<Datum> EngineSession::Run(std::span<const std::string> names,
                                      std::span<const Datum> inputs) const {
  // On the CPU provider the caller does the work that no other thread takes up, even after a fork.
  if (!state_->on_cpu) ExpectEnginesUsable();
  llvm::SmallVector<Owned<OrtValue>, kUsualPorts> lent, owned;
  llvm::SmallVector<const OrtValue*, kUsualPorts> fed;
  llvm::SmallVector<const char*, kUsualPorts> fed_names;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index].IsNone()) continue;
    fed.push_back(lent.emplace_back(ort::Lend(inputs[index])).get());
    fed_names.push_back(names[index].c_str());
  }

  const std::vector<const char*>& wanted = state_->wanted;
  llvm::SmallVector<OrtValue*, kUsualPorts> made(wanted.size());
  Check(Api().Run(state_->session.get(), nullptr, fed_names.data(), fed.data(), fed.size(),
                  wanted.data(), wanted.size(), made.data()));
  for (OrtValue* value : made) owned.emplace_back(value, Api().ReleaseValue);

  std::vector<Datum> results;
  results.reserve(owned.size());
  for (Owned<OrtValue>& value : owned) {
    // Another provider's memory may go with its session.
    results.push_back(ort::Adopt(std::move(value), state_->on_cpu ? nullptr : state_));
  }
  DetachFromInputs(results, inputs);
  return results;
}

}  // namespace tenon
