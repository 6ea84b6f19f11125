// Entry points that NVIDIA's real libraries look for in a driver, and that tenon must not call.
// NVRTC asks for the driver's cache; cuDNN offers the engines that it compiles only if it finds the
// rest. <cuda.h> is left out, since it would rename some.

constexpr int kNotSupported = 801;

#define REFUSE(name) \
  extern "C" int name() { return kNotSupported; }

REFUSE(cuGetExportTable)

REFUSE(cuCtxGetLimit)
REFUSE(cuCtxPopCurrent)
REFUSE(cuCtxPushCurrent)
REFUSE(cuFuncSetAttribute)
REFUSE(cuKernelGetAttribute)
REFUSE(cuKernelGetFunction)
REFUSE(cuKernelSetAttribute)
REFUSE(cuLaunchCooperativeKernel)
REFUSE(cuLaunchKernelEx)
REFUSE(cuLibraryLoadFromFile)
REFUSE(cuLinkAddData)
REFUSE(cuLinkComplete)
REFUSE(cuLinkCreate)
REFUSE(cuLinkDestroy)
REFUSE(cuOccupancyMaxActiveBlocksPerMultiprocessor)
REFUSE(cuOccupancyMaxPotentialClusterSize)

// cuDNN finishes a plan only if it can load the kernel that it has compiled. Nothing launches it.
extern "C" {

int cuLibraryLoadData(void** library) {
  *library = library;
  return 0;
}

int cuLibraryGetKernel(void** kernel) { return cuLibraryLoadData(kernel); }
int cuLibraryUnload() { return 0; }

}  // extern "C"
