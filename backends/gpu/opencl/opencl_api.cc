#include "backends/gpu/opencl/opencl_api.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/FileSystem.h>

#include <algorithm>

#include "backends/gpu/device/shared_library.h"
#include "support/errors.h"
#include "support/files.h"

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

// An .icd file names a driver, which offers its platforms as the extension cl_khr_icd says.
std::vector<cl_platform_id> PlatformsOfDriver(const std::string& icd_file) {
  try {
    const SharedLibrary driver("a driver", {llvm::StringRef(ReadTextFile(icd_file)).trim().str()});
    void* (*find)(const char*) = nullptr;
    driver.Bind(find, "clGetExtensionFunctionAddress");
    const auto list = reinterpret_cast<decltype(&clGetPlatformIDs)>(find("clIcdGetPlatformIDsKHR"));
    if (list) return List<cl_platform_id>(list);
  } catch (const Error&) {
    // Drivers that have been removed often leave their file behind.
  }
  return {};
}

std::vector<cl_platform_id> ListPlatforms(const std::string& vendors_folder) {
  std::vector<std::string> icd_files;
  std::error_code error;
  for (llvm::sys::fs::directory_iterator file(vendors_folder, error), end; !error && file != end;
       file.increment(error)) {
    if (file->path().ends_with(".icd")) icd_files.push_back(file->path());
  }
  std::sort(icd_files.begin(), icd_files.end());

  std::vector<cl_platform_id> platforms = List<cl_platform_id>(Cl().GetPlatformIDs);
  for (const std::string& file : icd_files) {
    for (const cl_platform_id platform : PlatformsOfDriver(file)) {
      if (!llvm::is_contained(platforms, platform)) platforms.push_back(platform);
    }
  }
  return platforms;
}

}  // namespace

const Api& Cl() {
  static const Api kApi = [] {
    const SharedLibrary loader("the OpenCL loader", {"libOpenCL.so.1"});
    Api api;
#define TENON_BIND(name) loader.Bind(api.name, "cl" #name);
    TENON_OPENCL_FUNCTIONS(TENON_BIND)
#undef TENON_BIND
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

std::vector<cl_device_id> ListDevices(const std::string& vendors_folder) {
  std::vector<cl_device_id> devices;
  for (const cl_platform_id platform : ListPlatforms(vendors_folder)) {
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
