#include "backends/gpu/cuda/compiler.h"

#include <llvm/ADT/ScopeExit.h>
#include <nvrtc.h>

#include <optional>
#include <utility>
#include <vector>

#include "support/make_error.h"
#include "support/text.h"

namespace tenon::cuda {

struct Compiler::Nvrtc {
  // Throws Unavailable if it cannot be loaded, or has no code for the device.
  Nvrtc(const std::string& file, int architecture) : library(LoadNvidiaLibrary("NVRTC", {file})) {
    int count = 0;
    Check(nvrtcGetNumSupportedArchs(&count));
    std::vector<int> supported(count);
    Check(nvrtcGetSupportedArchs(supported.data()));
    std::erase_if(supported, [&](int known) { return known > architecture; });
    if (supported.empty()) throw Unavailable("'{}' is too new for sm_{}", file, architecture);

    // They are in ascending order.
    makes_cubin = supported.back() == architecture;
    options = {Format("--gpu-architecture={}_{}", makes_cubin ? "sm" : "compute", supported.back()),
               "--std=c++17"};
    if (!makes_cubin) return;
    options.emplace_back("--ptxas-options=--verbose");
    // Left alone, the assembler spills a few registers to fit one more block on a multiprocessor.
    options.emplace_back("--ptxas-options=--minnctapersm=1");
  }

  void Check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS) throw External("NVRTC failed: {}", nvrtcGetErrorString(result));
  }

  std::string Toolchain() const {
    int major = 0, minor = 0;
    Check(nvrtcVersion(&major, &minor));
    return Format("NVRTC {}.{} {}", major, minor, Join(options, " "));
  }

  template <typename GetSize, typename Get>
  std::string Fetch(nvrtcProgram program, GetSize get_size, Get get) const {
    size_t size = 0;
    Check(get_size(program, &size));
    std::string bytes(size, '\0');
    Check(get(program, bytes.data()));
    return bytes;
  }

  SharedLibrary library;
  TENON_ENTRY_POINT(nvrtcVersion);
  TENON_ENTRY_POINT(nvrtcGetErrorString);
  TENON_ENTRY_POINT(nvrtcGetNumSupportedArchs);
  TENON_ENTRY_POINT(nvrtcGetSupportedArchs);
  TENON_ENTRY_POINT(nvrtcCreateProgram);
  TENON_ENTRY_POINT(nvrtcDestroyProgram);
  TENON_ENTRY_POINT(nvrtcCompileProgram);
  TENON_ENTRY_POINT(nvrtcGetProgramLogSize);
  TENON_ENTRY_POINT(nvrtcGetProgramLog);
  TENON_ENTRY_POINT(nvrtcGetCUBINSize);
  TENON_ENTRY_POINT(nvrtcGetCUBIN);
  TENON_ENTRY_POINT(nvrtcGetPTXSize);
  TENON_ENTRY_POINT(nvrtcGetPTX);

  bool makes_cubin = false;
  std::vector<std::string> options;
};

std::unique_ptr<const Compiler::Nvrtc> Compiler::Load(const Context& context) {
  std::vector<std::string> failures;
  for (const std::string& file : ToolkitFiles(context, "nvrtc")) {
    try {
      return std::make_unique<Nvrtc>(file, context.architecture());
    } catch (const Error& error) {
      failures.push_back(error.summary());
    }
  }
  throw Unavailable("no CUDA compiler suits {} and its CUDA {} driver: {}", context.device_name(),
                    context.cuda_major(), Join(failures, "; "))
      .WithHint(
          "NVRTC comes with the CUDA toolkit, JetPack and PyTorch. Or run `pip install "
          "nvidia-cuda-nvrtc-cu12` in tenon's environment, or add its folder to LD_LIBRARY_PATH.");
}

Compiler::Compiler(const Context& context) : nvrtc_(Load(context)), cache_(nvrtc_->Toolchain()) {
  context.logger().Info(Format("{} (sm_{}): kernels are compiled by {}", context.device_name(),
                               context.architecture(), nvrtc_->library.path()));
}

Compiler::~Compiler() = default;

Compiler::Output Compiler::Compile(const std::string& name, const std::string& source) const {
  if (std::optional<std::string> image = cache_.Find(source)) return {std::move(*image)};

  const Nvrtc& api = *nvrtc_;
  nvrtcProgram program = nullptr;
  api.Check(api.nvrtcCreateProgram(&program, source.c_str(), Format("{}.cu", name).c_str(), 0,
                                   nullptr, nullptr));
  const llvm::scope_exit destroy([&] { api.nvrtcDestroyProgram(&program); });
  std::vector<const char*> options;
  for (const std::string& option : api.options) options.push_back(option.c_str());
  const nvrtcResult result =
      api.nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  // It ends in a null character.
  const std::string log =
      api.Fetch(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog).c_str();
  if (result != NVRTC_SUCCESS) {
    throw External("NVRTC cannot compile the kernel {}: {}", name, api.nvrtcGetErrorString(result))
        .WithHint(log);
  }
  std::string image = api.makes_cubin ? api.Fetch(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN)
                                      : api.Fetch(program, api.nvrtcGetPTXSize, api.nvrtcGetPTX);
  cache_.Store(source, image);
  return {std::move(image), log};
}

}  // namespace tenon::cuda
