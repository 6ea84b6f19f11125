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
REFUSE(cuLibraryGetKernel)
REFUSE(cuLibraryLoadData)
REFUSE(cuLibraryLoadFromFile)
REFUSE(cuLibraryUnload)
REFUSE(cuLinkAddData)
REFUSE(cuLinkComplete)
REFUSE(cuLinkCreate)
REFUSE(cuLinkDestroy)
REFUSE(cuOccupancyMaxActiveBlocksPerMultiprocessor)
REFUSE(cuOccupancyMaxPotentialClusterSize)
