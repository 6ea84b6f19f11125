#include "runtime/engine/c_api.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Regex.h>
#include <llvm/Support/VersionTuple.h>

#include <atomic>
#include <cstdlib>

#include "runtime/engine/library_search.h"
#include "support/fork.h"
#include "support/make_error.h"
#include "support/shared_library.h"

namespace tenon {
namespace ort {
namespace {

constexpr const char* kLibrary = "libonnxruntime.so";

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

// On one line, and without the places in ONNX Runtime's source that it passed through.
std::string Tidied(std::string message) {
  static const llvm::Regex kPlace(
      R"([^ ]*\.(cc|h|cpp):[0-9]+ ([^()]*onnxruntime::[^()]*\([^()]*\)( const)?( \[with [^]]*\])? )?)");
  while (kPlace.match(message)) message = kPlace.sub("", message);
  llvm::SmallVector<llvm::StringRef> words;
  llvm::SplitString(message, words);
  return llvm::join(words, " ");
}

void Check(const OrtApi& api, OrtStatus* status) {
  if (!status) return;
  const Owned<OrtStatus> owned(status, api.ReleaseStatus);
  throw Error(CategoryOf(api.GetErrorCode(status)),
              "ONNX Runtime says: " + Tidied(api.GetErrorMessage(status)));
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

Runtime Load() {
  // The call that switches telemetry off comes too late for the first event.
  setenv("ORT_DISABLE_TELEMETRY", "1", /*overwrite=*/1);
  std::vector<std::string> candidates = LibraryCandidates(kLibrary, "onnxruntime/capi");
  candidates.push_back(Format("{}.1", kLibrary));
  std::string first_fault;
  for (const std::string& candidate : candidates) {
    bool exists = candidate.find('/') != std::string::npos;
    try {
      const SharedLibrary library("ONNX Runtime", {candidate});
      exists = true;
      return Start(library);
    } catch (const Error& error) {
      if (exists && first_fault.empty()) first_fault = error.summary();
    }
  }
  if (first_fault.empty()) first_fault = Format("ONNX Runtime ({}) is not installed", kLibrary);
  throw Unavailable("{}", first_fault)
      .WithHint(
          "Run `pip install --upgrade onnxruntime` in the Python environment that has tenon, or in "
          "the one that VIRTUAL_ENV or CONDA_PREFIX names. Or add the library's folder to "
          "LD_LIBRARY_PATH.");
}

}  // namespace

const Runtime& TheRuntime() {
  static std::atomic<const Runtime*> loaded;
  static ForkSafeMutex mutex;
  if (!loaded) {
    const std::lock_guard lock(mutex);
    if (!loaded) loaded = new Runtime(Load());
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
