#include "backends/gpu/opencl/opencl_api.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>

#include <algorithm>
#include <cstdlib>
#include <tuple>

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

// A loader that was installed beside tenon looks for drivers only in its own prefix, and would miss
// the GPU's. It reads one folder, once; so for that moment it is shown one with the files of both.
void ShowAllDrivers(const SharedLibrary& loader, const Api& api) {
  namespace fs = llvm::sys::fs;
  constexpr const char* kVariable = "OCL_ICD_VENDORS";
  const std::string system = "/etc/OpenCL/vendors";
  const std::string own = llvm::sys::path::parent_path(loader.path()).str() + "/.." + system;
  llvm::SmallString<128> both;
  if (std::getenv(kVariable) || !fs::is_directory(own) || fs::equivalent(own, system) ||
      fs::createUniqueDirectory("tenon-opencl", both)) {
    return;
  }
  int count = 0;
  for (const std::string& folder : {system, own}) {
    std::error_code error;
    for (fs::directory_iterator file(folder, error), end; !error && file != end;
         file.increment(error)) {
      if (!file->path().ends_with(".icd")) continue;
      // A file that cannot be read names no driver.
      std::ignore = fs::copy_file(file->path(), Format("{}/{}.icd", both.c_str(), count++));
    }
  }
  setenv(kVariable, both.c_str(), /*overwrite=*/0);
  List<cl_platform_id>(api.GetPlatformIDs);
  unsetenv(kVariable);
  std::ignore = fs::remove_directories(both);
}

}  // namespace

const Api& Cl() {
  static const Api kApi = [] {
    const SharedLibrary loader("the OpenCL loader", {"libOpenCL.so.1"});
    Api api;
#define TENON_BIND(name) loader.Bind(api.name, "cl" #name);
    TENON_OPENCL_FUNCTIONS(TENON_BIND)
#undef TENON_BIND
    ShowAllDrivers(loader, api);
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
  for (const cl_platform_id platform : List<cl_platform_id>(Cl().GetPlatformIDs)) {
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
