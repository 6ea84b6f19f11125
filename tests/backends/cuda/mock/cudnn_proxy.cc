// Stands where cuDNN does, and hands every descriptor to the real one. From 9.8 on, that can pick
// engines and build plans for a device that is only described: here an H100. Nothing is run.
#include <cudnn_graph.h>
#include <dlfcn.h>

#include <algorithm>
#include <map>
#include <string>
#include <string_view>

#include "tests/backends/cuda/mock/mock.h"

#define REAL(function) reinterpret_cast<decltype(&function)>(dlsym(Library(), #function))

namespace {

constexpr std::string_view kH100 = R"({"cudnnVersion": 90800, "schemaVersion": 5,
  "deviceName": "H100", "deviceVer": 900, "driverVer": 13000, "cudaDeviceId": 0, "pciDeviceId": 0,
  "multiProcessorCount": 132, "warpSize": 32, "maxCtasPerSM": 32, "maxThreadsPerSM": 2048,
  "maxThreadsPerBlock": 1024, "maxBlockSize": [1024, 1024, 64],
  "maxGridSize": [2147483647, 65535, 65535], "maxRegistersPerSM": 65536, "regsPerBlock": 65536,
  "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448,
  "reservedSharedMemoryPerBlock": 1024, "l2CacheSize": 52428800, "totalGlobalMem": 85000000000,
  "smClockRateKHz": 1980000, "memClockRateKHz": 2619000, "isTccDriver": 0, "supportCoopLaunch": 1})";

void* Library() {
  static void* const library = dlopen("libcudnn_graph.so.9", RTLD_LAZY | RTLD_DEEPBIND);
  mock::Require(library, "the real cuDNN is installed");
  return library;
}

cudnnStatus_t Logged(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) {
    char reason[300] = {};
    REAL(cudnnGetLastErrorString)(reason, sizeof reason);
    mock::Log(std::string("refused ") + REAL(cudnnGetErrorString)(status) + " " + reason);
  }
  return status;
}

cudnnStatus_t GiveDevice(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name) {
  static void* const device = [] {
    void* made = nullptr;
    REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &made);
    REAL(cudnnBackendSetAttribute)(made, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                                   kH100.size() + 1, kH100.data());
    mock::Require(Logged(REAL(cudnnBackendFinalize)(made)) == CUDNN_STATUS_SUCCESS,
                  "the real cuDNN takes the device's description");
    return made;
  }();
  return Logged(
      REAL(cudnnBackendSetAttribute)(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &device));
}

cudaStream_t current_stream = nullptr;
// What is logged when a plan runs, by plan and by the configuration that it is made from.
std::map<const void*, std::string> labels;

std::string NotesOf(cudnnBackendDescriptor_t engine) {
  cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT] = {};
  int64_t count = 0;
  REAL(cudnnBackendGetAttribute)(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                 CUDNN_TYPE_NUMERICAL_NOTE, std::ssize(notes), &count, notes);
  return std::count(notes, notes + count, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0 ? "tensor_cores"
                                                                                : "plain";
}

}  // namespace

extern "C" {

size_t cudnnGetVersion() { return REAL(cudnnGetVersion)(); }
const char* cudnnGetErrorString(cudnnStatus_t status) { return REAL(cudnnGetErrorString)(status); }
cudnnStatus_t cudnnCreate(cudnnHandle_t*) { return CUDNN_STATUS_SUCCESS; }
cudnnStatus_t cudnnDestroy(cudnnHandle_t) { return CUDNN_STATUS_SUCCESS; }

cudnnStatus_t cudnnSetStream(cudnnHandle_t, cudaStream_t stream) {
  current_stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* descriptor) {
  return Logged(REAL(cudnnBackendCreateDescriptor)(type, descriptor));
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  return Logged(REAL(cudnnBackendDestroyDescriptor)(descriptor));
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* values) {
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    void* const part = *static_cast<void* const*>(values);
    if (name == CUDNN_ATTR_ENGINECFG_ENGINE) labels[descriptor] = NotesOf(part);
    if (name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG) labels[descriptor] = labels[part];
  }
  if (name == CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION) labels[descriptor] = "stored";
  if (name == CUDNN_ATTR_ENGINE_GLOBAL_INDEX) GiveDevice(descriptor, CUDNN_ATTR_ENGINE_DEVICEPROP);
  if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) return CUDNN_STATUS_SUCCESS;
  if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE) {
    return GiveDevice(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
  }
  if (name == CUDNN_ATTR_ENGINEHEUR_MODE) GiveDevice(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
  return Logged(REAL(cudnnBackendSetAttribute)(descriptor, name, type, count, values));
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  return Logged(REAL(cudnnBackendFinalize)(descriptor));
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t most,
                                       int64_t* count, void* values) {
  const cudnnStatus_t status =
      Logged(REAL(cudnnBackendGetAttribute)(descriptor, name, type, most, count, values));
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS && values) {
    mock::Log("engines " + std::to_string(*count));
  }
  if (name == CUDNN_ATTR_KERNEL_CACHE_JSON_REPRESENTATION && values) {
    // It grows with each kernel that is compiled.
    mock::Log("kernel_cache " + std::to_string(*count));
  }
  return status;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t) {
  mock::Log("execute " + labels[plan]);
  const bool queued = mock::EnqueueLibraryCall(current_stream, "cudnnBackendExecute", [] {});
  return queued ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED;
}

}  // extern "C"
