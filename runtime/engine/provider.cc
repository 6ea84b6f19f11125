#include "runtime/engine/provider.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <span>

#include "runtime/engine/c_api.h"
#include "runtime/engine/library_search.h"
#include "support/fork.h"
#include "support/make_error.h"
#include "support/shared_library.h"
#include "support/text.h"

namespace tenon {
namespace {

using ort::Api, ort::Check, ort::TheRuntime;
using Devices = std::vector<const OrtEpDevice*>;

std::vector<std::string> ProvidersOfBuild() {
  char** names = nullptr;
  int count = 0;
  Check(Api().GetAvailableProviders(&names, &count));
  std::vector<std::string> providers(names, names + count);
  Check(Api().ReleaseAvailableProviders(names, count));
  return providers;
}

Devices AllDevices() {
  const OrtEpDevice* const* devices = nullptr;
  size_t count = 0;
  Check(Api().GetEpDevices(TheRuntime().environment, &devices, &count));
  return {devices, devices + count};
}

// The devices that the plugin offers, processors first. It is registered once for the process.
Devices DevicesOfPlugin(const Provider& provider) {
  static ForkSafeMutex mutex;
  static std::map<std::string, Devices> registered;
  const std::lock_guard lock(mutex);
  if (const auto known = registered.find(provider.plugin); known != registered.end())
    return known->second;

  const bool is_path = llvm::is_contained(provider.plugin, '/');
  const SharedLibrary library("the provider's plugin",
                              is_path ? std::vector{provider.plugin}
                                      : LibraryCandidates(provider.plugin, provider.package));
  if (TheRuntime().level < ort::kPluginsLevel) {
    throw Unavailable("its plugin needs ONNX Runtime 1.{} or later", ort::kPluginsLevel);
  }
  const Devices before = AllDevices();
  Check(Api().RegisterExecutionProviderLibrary(TheRuntime().environment,
                                               Format("tenon_{}", registered.size()).c_str(),
                                               library.path().c_str()));
  Devices added = AllDevices();
  std::erase_if(added,
                [&](const OrtEpDevice* device) { return llvm::is_contained(before, device); });
  std::ranges::stable_sort(added, {}, [](const OrtEpDevice* device) {
    return Api().HardwareDevice_Type(Api().EpDevice_Device(device));
  });
  return registered[provider.plugin] = added;
}

// Null for a provider of the build.
const OrtEpDevice* DeviceOf(const Provider& provider) {
  const std::vector<std::string> built_in = ProvidersOfBuild();
  if (llvm::is_contained(built_in, provider.name)) return nullptr;
  const OnnxRuntimeBuild& build = TheRuntime().build;
  std::string fault = Format("it has only {}", Join(built_in));
  Devices devices;
  try {
    if (!provider.plugin.empty()) {
      devices = DevicesOfPlugin(provider);
      fault = "the plugin finds no device";
    }
  } catch (const Error& error) {
    if (provider.name.empty() || !error.summary().starts_with("cannot load"))
      fault = error.summary();
  }
  const llvm::StringRef name = provider.name.empty() && !devices.empty()
                                   ? Api().EpDevice_EpName(devices[0])
                                   : provider.name.c_str();
  std::erase_if(devices,
                [&](const OrtEpDevice* one) { return name != Api().EpDevice_EpName(one); });
  if (devices.empty()) {
    throw Unavailable("ONNX Runtime {} at '{}' cannot use {}: {}", build.version, build.path,
                      name.empty() ? provider.plugin : name.str(), fault)
        .WithHint(provider.advice);
  }
  if (provider.device >= std::ssize(devices)) {
    throw Unavailable("{} has no device {}", name.str(), provider.device)
        .WithHint(Format("It offers {}, numbered from 0.", devices.size()));
  }
  return devices[provider.device];
}

// Three of the older providers have functions of their own.
void AppendBuiltIn(llvm::StringRef name, const ort::OptionLists& lists,
                   OrtSessionOptions* session) {
  const OrtApi& api = Api();
  const auto with_options = [&](auto function, auto... head) {
    Check(function(head..., lists.keys.data(), lists.values.data(), lists.keys.size()));
  };
  if (name == "TensorrtExecutionProvider") {
    const auto own =
        ort::Make(api.ReleaseTensorRTProviderOptions, api.CreateTensorRTProviderOptions);
    with_options(api.UpdateTensorRTProviderOptions, own.get());
    Check(api.SessionOptionsAppendExecutionProvider_TensorRT_V2(session, own.get()));
  } else if (name == "CUDAExecutionProvider") {
    const auto own = ort::Make(api.ReleaseCUDAProviderOptions, api.CreateCUDAProviderOptions);
    with_options(api.UpdateCUDAProviderOptions, own.get());
    Check(api.SessionOptionsAppendExecutionProvider_CUDA_V2(session, own.get()));
  } else if (name == "OpenVINOExecutionProvider") {
    with_options(api.SessionOptionsAppendExecutionProvider_OpenVINO_V2, session);
  } else if (name != kCpuProvider) {
    if (TheRuntime().level < ort::kPluginsLevel) name.consume_back("ExecutionProvider");
    with_options(api.SessionOptionsAppendExecutionProvider, session, name.str().c_str());
  }
}

}  // namespace

void LoadProvider(const Provider& provider) {
  AppendProvider(provider, *ort::Make(Api().ReleaseSessionOptions, Api().CreateSessionOptions));
}

void AppendProvider(const Provider& provider, OrtSessionOptions& session) {
  const ort::OptionLists lists(provider.options);
  if (const OrtEpDevice* const device = DeviceOf(provider)) {
    Check(Api().SessionOptionsAppendExecutionProvider_V2(&session, TheRuntime().environment,
                                                         &device, 1, lists.keys.data(),
                                                         lists.values.data(), lists.keys.size()));
    return;
  }
  try {
    AppendBuiltIn(provider.name, lists, &session);
  } catch (const Error& error) {
    if (error.category() == ErrorCategory::kInvalidArgument) throw;
    // A build lists a provider whether or not the maker's libraries and a device are there.
    throw Unavailable("{} does not start: {}", provider.name, error.summary())
        .WithHint(provider.advice);
  }
}

}  // namespace tenon
