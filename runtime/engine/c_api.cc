#include "runtime/engine/c_api.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Regex.h>
#include <llvm/Support/VersionTuple.h>

#include <atomic>
#include <cstdlib>

#include "runtime/engine/guards.h"
#include "runtime/engine/library_search.h"
#include "support/fork.h"
#include "support/make_error.h"
#include "support/shared_library.h"

namespace tenon {
namespace ort {
namespace {

ErrorCategory CategoryOf(OrtErrorCode code) {
  switch (code) {
    case ORT_INVALID_ARGUMENT:
    case ORT_INVALID_PROTOBUF:
    case ORT_INVALID_GRAPH:
      return ErrorCategory::kInvalidArgument;
    case ORT_NO_SUCHFILE:
      return ErrorCategory::kNotFound;
    case ORT_NOT_IMPLEMENTED:
      return ErrorCategory::kUnimplemented;
    default:
      return ErrorCategory::kExternal;
  }
}

void Check(const OrtApi& api, OrtStatus* status) {
  if (!status) return;
  const Owned<OrtStatus> owned(status, api.ReleaseStatus);
  static const llvm::Regex kPlace(
      R"([^ ]*\.(cc|h|cpp):[0-9]+ ([^()]*onnxruntime::[^()]*\([^()]*\)( const)?( \[with [^]]*\])? )?)");
  throw Error(CategoryOf(api.GetErrorCode(status)),
              "ONNX Runtime says: " + Tidied(api.GetErrorMessage(status), kPlace));
}

// Every failure also comes back as a status.
void DropMessage(void* /*context*/, OrtLoggingLevel /*level*/, const char* /*category*/,
                 const char* /*id*/, const char* /*place*/, const char* /*message*/) {}

Runtime Start(const SharedLibrary& library) {
  const OrtApiBase* (*get_base)() = nullptr;
  library.Bind(get_base, "OrtGetApiBase");
  Runtime runtime = {{library.path(), get_base()->GetVersionString()}};
  llvm::VersionTuple version;
  (void)version.tryParse(llvm::StringRef(runtime.build.version).take_while([](char letter) {
    return letter == '.' || llvm::isDigit(letter);
  }));
  runtime.level =
      version.getMajor() > 1 ? ORT_API_VERSION : static_cast<int>(version.getMinor().value_or(0));
  if (runtime.level >= kOldestLevel) runtime.api = get_base()->GetApi(kOldestLevel);
  if (!runtime.api) {
    throw Unavailable("'{}' is ONNX Runtime {}, and 1.{} or later is needed", library.path(),
                      runtime.build.version, kOldestLevel);
  }
  const OrtApi& api = *runtime.api;
  Check(api, api.CreateEnvWithCustomLogger(DropMessage, nullptr, ORT_LOGGING_LEVEL_FATAL, "tenon",
                                           &runtime.environment));
  Check(api, api.DisableTelemetryEvents(runtime.environment));
  Check(api, api.GetAllocatorWithDefaultOptions(&runtime.allocator));
  Check(api, api.CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &runtime.host_memory));
  return runtime;
}

}  // namespace

const Runtime& TheRuntime() {
  static std::atomic<const Runtime*> loaded;
  static ForkSafeMutex mutex;
  if (!loaded) {
    const std::lock_guard lock(mutex);
    if (loaded) return *loaded;
    // The call that switches telemetry off comes too late for the first event.
    setenv("ORT_DISABLE_TELEMETRY", "1", /*overwrite=*/1);
    StartFirst({"ONNX Runtime", "libonnxruntime.so", "onnxruntime/capi", "onnxruntime"},
               [](const SharedLibrary& library) { loaded = new Runtime(Start(library)); });
  }
  return *loaded;
}

void Check(OrtStatus* status) {
  if (status) Check(Api(), status);
}

OptionLists::OptionLists(const std::map<std::string, std::string>& options) {
  for (const auto& [key, value] : options) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
}

}  // namespace ort

const OnnxRuntimeBuild& LoadOnnxRuntime() { return ort::TheRuntime().build; }

Verdict OnnxRuntimeLoads() {
  try {
    LoadOnnxRuntime();
    return true;
  } catch (const Error& error) {
    return Verdict::No(error.summary());
  }
}

}  // namespace tenon
