#include "runtime/engine/openvino_api.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Regex.h>

#include <atomic>

#include "runtime/engine/guards.h"
#include "runtime/engine/library_search.h"
#include "support/fork.h"
#include "support/make_error.h"
#include "support/shared_library.h"

namespace tenon::openvino {
namespace {

constexpr int kOldestYear = 2024;

std::string VersionOf(const SharedLibrary& library) {
  struct Version {
    const char* build;
    const char* description;
  } version = {};
  Status (*get)(Version*) = nullptr;
  void (*release)(Version*) = nullptr;
  library.Bind(get, "ov_get_openvino_version");
  library.Bind(release, "ov_version_free");
  if (get(&version) != 0) return "of no known version";
  std::string build = version.build;
  release(&version);
  return build;
}

Api Start(const SharedLibrary& library) {
  Api api = {};
  api.version = VersionOf(library);
  if (int year = 0; llvm::StringRef(api.version).consumeInteger(10, year) || year < kOldestYear) {
    throw Unavailable("'{}' is OpenVINO {}, and {} or later is needed", library.path(), api.version,
                      kOldestYear);
  }
#define TENON_BIND(name) library.Bind(api.name, "ov_" #name)
  TENON_BIND(get_last_err_msg);
  TENON_BIND(free);
  TENON_BIND(core_create);
  TENON_BIND(core_read_model);
  TENON_BIND(core_read_model_from_memory_buffer);
  TENON_BIND(model_free);
  TENON_BIND(core_compile_model);
  TENON_BIND(compiled_model_free);
  TENON_BIND(compiled_model_inputs_size);
  TENON_BIND(compiled_model_outputs_size);
  TENON_BIND(compiled_model_input_by_index);
  TENON_BIND(compiled_model_create_infer_request);
  TENON_BIND(port_get_element_type);
  TENON_BIND(output_const_port_free);
  TENON_BIND(infer_request_set_input_tensor_by_index);
  TENON_BIND(infer_request_infer);
  TENON_BIND(infer_request_get_output_tensor_by_index);
  TENON_BIND(infer_request_free);
  TENON_BIND(tensor_create_from_host_ptr);
  TENON_BIND(tensor_get_shape);
  TENON_BIND(tensor_get_byte_size);
  TENON_BIND(tensor_data);
  TENON_BIND(tensor_free);
  TENON_BIND(shape_free);
#undef TENON_BIND
  if (api.core_create(&api.core) != 0) throw Unavailable("'{}' does not start", library.path());
  return api;
}

}  // namespace

const Api& TheApi() {
  static std::atomic<const Api*> loaded;
  static ForkSafeMutex mutex;
  if (!loaded) {
    const std::lock_guard lock(mutex);
    if (loaded) return *loaded;
    StartFirst({"OpenVINO", "libopenvino_c.so", "openvino/libs", "openvino"},
               [](const SharedLibrary& library) { loaded = new Api(Start(library)); });
  }
  return *loaded;
}

void Check(Status status) {
  if (status == 0) return;
  if (status == kBadArgument) throw External("OpenVINO refuses an argument");
  const std::unique_ptr<const char, void (*)(const char*)> message(TheApi().get_last_err_msg(),
                                                                   TheApi().free);
  static const llvm::Regex kPlace("(Exception from|Check '[^\n]*' failed at) src/[^ ]*:[0-9]+:");
  throw External("OpenVINO says: {}",
                 Tidied(message ? message.get() : Format("status {}", status), kPlace));
}

}  // namespace tenon::openvino
