#include "backends/gpu/opencl/opencl_api.h"

#include <CL/cl_ext.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "backends/gpu/device/forked_driver.h"
#include "runtime/engine/library_search.h"
#include "support/fork.h"
#include "support/make_error.h"
#include "support/shared_library.h"

namespace tenon::opencl {
namespace {

// Calls one of the functions that first give a count and then a list. Empty if it fails, which is
// how OpenCL says that there are none.
template <typename T, typename Function>
std::vector<T> List(Function list) {
  cl_uint count = 0;
  if (list(0, nullptr, &count) != CL_SUCCESS) return {};
  std::vector<T> items(count);
  return count > 0 && list(count, items.data(), nullptr) == CL_SUCCESS ? items : std::vector<T>();
}

// How a platform begins, by cl_khr_icd. Only version 2, which tags its table, has the second field.
struct PlatformHead {
  intptr_t* table;
  void* loaders_table;
};

// Each of a driver's objects points to a table of its functions, through which a loader calls it.
// So the loader's functions also work on a platform that it has not listed.
std::vector<cl_platform_id> PlatformsOfDriver(const std::string& file) try {
  const SharedLibrary driver("an OpenCL driver", {file});
  void* (*find)(const char*) = nullptr;
  driver.Bind(find, "clGetExtensionFunctionAddress");
  const auto list = reinterpret_cast<clIcdGetPlatformIDsKHR_fn>(find("clIcdGetPlatformIDsKHR"));
  if (!list) return {};
  const std::vector<cl_platform_id> platforms = List<cl_platform_id>(list);
  const auto set_table =
      reinterpret_cast<clIcdSetPlatformDispatchDataKHR_fn>(find("clIcdSetPlatformDispatchDataKHR"));
  for (const cl_platform_id platform : platforms) {
    const auto* head = reinterpret_cast<const PlatformHead*>(platform);
    if (set_table && head->table[0] == CL_ICD2_TAG_KHR && !head->loaders_table)
      set_table(platform, head->table);
  }
  return platforms;
} catch (const Error&) {
  // As a loader does, pass over a driver that is listed but not installed.
  return {};
}

// A loader that was installed beside tenon reads only its own prefix's list, and so would miss the
// GPU's driver. Only some loaders read OCL_ICD_FILENAMES.
std::vector<std::string> ListedDrivers() {
  std::vector<std::string> files;
  for (const llvm::StringRef file : llvm::split(std::getenv("OCL_ICD_FILENAMES"), ':')) {
    if (!file.empty()) files.push_back(file.str());
  }
  if (std::getenv("OCL_ICD_VENDORS")) return files;
  for (const std::string& entry : Glob("/etc/OpenCL/vendors", "*.icd")) {
    std::string file;
    if (std::getline(std::ifstream(entry), file))
      files.push_back(llvm::StringRef(file).trim().str());
  }
  return files;
}

std::vector<cl_platform_id> ListPlatforms() {
  std::vector<cl_platform_id> platforms = List<cl_platform_id>(Cl().GetPlatformIDs);
  for (const std::string& file : ListedDrivers()) {
    for (const cl_platform_id platform : PlatformsOfDriver(file)) {
      if (!llvm::is_contained(platforms, platform)) platforms.push_back(platform);
    }
  }
  return platforms;
}

template <typename Handle>
void SkipAfterFork(cl_int (*&release)(Handle)) {
  static const auto kRelease = release;
  release = [](Handle handle) { return IsForked() ? CL_SUCCESS : kRelease(handle); };
}

}  // namespace

bool IsForked() {
  static const int kStartedAt = ForkDepth();
  return ForkDepth() != kStartedAt;
}

const Api& Cl() {
  if (IsForked()) throw ForkedDriver("opencl");
  static const Api kApi = [] {
    const SharedLibrary loader("the OpenCL loader", {"libOpenCL.so.1"});
    Api api;
#define TENON_BIND(name) loader.Bind(api.name, "cl" #name);
    TENON_OPENCL_FUNCTIONS(TENON_BIND)
#undef TENON_BIND
    SkipAfterFork(api.ReleaseCommandQueue);
    SkipAfterFork(api.ReleaseContext);
    SkipAfterFork(api.ReleaseKernel);
    SkipAfterFork(api.ReleaseMemObject);
    SkipAfterFork(api.ReleaseProgram);
    return api;
  }();
  return kApi;
}

void Check(cl_int status, std::string_view doing) {
  switch (status) {
    case CL_SUCCESS:
      return;
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_OUT_OF_RESOURCES:
    case CL_OUT_OF_HOST_MEMORY:
      throw ResourceExhausted("the OpenCL device has too little memory to {} (error {})", doing,
                              status);
    default:
      throw External("OpenCL failed to {} (error {})", doing, status);
  }
}

void ExpectRan(cl_event launch) {
  const Owned<cl_event> owned(launch, Cl().ReleaseEvent);
  const cl_int status = Cl().WaitForEvents(1, &launch);
  if (status == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST) {
    throw External("the OpenCL driver failed to run a kernel")
        .WithHint("If the driver is PoCL, it needs a linker, ld, on the PATH.");
  }
  Check(status, "run a kernel");
}

std::string DeviceText(cl_device_id device, cl_device_info what) {
  size_t size = 0;
  Check(Cl().GetDeviceInfo(device, what, 0, nullptr, &size), "describe a device");
  std::string text(size, '\0');
  Check(Cl().GetDeviceInfo(device, what, size, text.data(), nullptr), "describe a device");
  return text.c_str();
}

std::vector<cl_device_id> ListDevices() {
  std::vector<cl_device_id> devices;
  for (const cl_platform_id platform : ListPlatforms()) {
    llvm::append_range(devices, List<cl_device_id>([&](auto... arguments) {
                         return Cl().GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, arguments...);
                       }));
  }
  std::stable_partition(devices.begin(), devices.end(), [](cl_device_id device) {
    return (DeviceInfo<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
  });
  return devices;
}

}  // namespace tenon::opencl
