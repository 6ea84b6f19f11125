// ONNX Runtime's C API, with its statuses as errors and its objects owned.
#pragma once

#include <onnxruntime/core/session/onnxruntime_c_api.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/engine/onnx_runtime.h"

namespace tenon::ort {

// Version 1.N has the functions of level N. Those past `kOldestLevel` need a look at `level`.
inline constexpr int kOldestLevel = 17;
inline constexpr int kPluginsLevel = 22;
inline constexpr int kAssignmentsLevel = 24;
inline constexpr int kShapeReferenceLevel = 24;

// Never released, since a session may be destroyed as late as the process's exit.
struct Runtime {
  OnnxRuntimeBuild build;
  int level = 0;
  const OrtApi* api = nullptr;
  OrtEnv* environment = nullptr;
  OrtAllocator* allocator = nullptr;
  OrtMemoryInfo* host_memory = nullptr;
};

// Both throw Unavailable.
const Runtime& TheRuntime();
inline const OrtApi& Api() { return *TheRuntime().api; }

// Takes the status over, and throws if it is a failure.
void Check(OrtStatus* status);

// The last argument of a function that returns a status.
template <typename Result, typename Function, typename... Arguments>
Result Ask(Function function, Arguments... arguments) {
  Result result = {};
  Check(function(arguments..., &result));
  return result;
}

template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

// The same, for an object that the caller must release.
template <typename Object, typename Function, typename... Arguments>
Owned<Object> Make(void (*release)(Object*), Function function, Arguments... arguments) {
  return {Ask<Object*>(function, arguments...), release};
}

// Options as the API takes them. They point into the map.
struct OptionLists {
  explicit OptionLists(const std::map<std::string, std::string>& options);

  std::vector<const char*> keys;
  std::vector<const char*> values;
};

}  // namespace tenon::ort
