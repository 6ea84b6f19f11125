// Finds NVIDIA's libraries where pip, conda, the toolkit and JetPack put them.
#pragma once

#include <string>
#include <vector>

#include "support/shared_library.h"

namespace tenon::cuda {

// The first of `files` that loads, with what it needs. Each is taken from the process if it is
// loaded already; else from LD_LIBRARY_PATH or a Python environment; else from where the loader
// looks; else from InstalledCopies. Throws Unavailable. `what` is such as "NVRTC".
SharedLibrary LoadNvidiaLibrary(const std::string& what, const std::vector<std::string>& files);

// cuDNN 9 or 8, with the libraries that it loads for itself, for a driver of CUDA `cuda_major`.
SharedLibrary LoadCudnn(int cuda_major);

// The copies of `file` in CUDA_HOME, and in the toolkit's and JetPack's folders under `root`.
std::vector<std::string> InstalledCopies(const std::string& file, const std::string& root = "");

}  // namespace tenon::cuda
