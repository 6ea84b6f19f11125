// NVIDIA's libraries ask the loader for each other by name, and few say where to look. The loader
// answers with a library of that name that is loaded already, so each is loaded here beforehand.
#include "backends/gpu/cuda/nvidia_libraries.h"

#include <dlfcn.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Path.h>

#include <cstdlib>
#include <optional>
#include <set>

#include "runtime/engine/library_search.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::cuda {
namespace {

// CUDA 12's wheels have a folder each, as nvidia/cublas/lib; CUDA 13's share nvidia/cu13/lib.
constexpr const char* kWheelFolders = "nvidia/*/lib";

bool IsPath(const std::string& name) { return llvm::is_contained(name, '/'); }

std::string FolderOf(const std::string& path) { return llvm::sys::path::parent_path(path).str(); }

// A copy that the user's environment names hides the system's, even if it is broken.
std::vector<std::string> Candidates(const std::string& file) {
  if (dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD)) return {file};
  std::vector<std::string> candidates = LibraryCandidates(file, kWheelFolders);
  std::erase_if(candidates, [](const std::string& name) { return !IsPath(name); });
  if (!candidates.empty()) return candidates;
  candidates = {file};
  llvm::append_range(candidates, InstalledCopies(file));
  return candidates;
}

class Loader {
 public:
  // The name that `file` has loaded under. A copy in the folder `beside` comes first.
  std::optional<std::string> Load(const std::string& file, const std::string& beside = "") {
    if (!asked_.insert(file).second) return std::nullopt;
    std::vector<std::string> candidates = Candidates(file);
    if (!beside.empty()) {
      const std::vector<std::string> near = Glob(beside, file);
      candidates.insert(candidates.begin(), near.begin(), near.end());
    }
    for (const std::string& candidate : candidates) {
      if (Open(candidate)) return candidate;
    }
    return std::nullopt;
  }

  Error Failure(const std::string& what, const std::vector<std::string>& files) const {
    return Unavailable("cannot load {} ({})", what, Join(files, " or "))
        .WithHint(Format(
            "Install it, in the Python environment that has tenon or on the system, or add its "
            "folder to LD_LIBRARY_PATH. The loader says: {}",
            Join(failures_, "; ")));
  }

 private:
  // The loader's message begins with the name of a dependency that it cannot find.
  bool Open(const std::string& name) {
    while (!dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
      const std::string failure = dlerror(), missing = failure.substr(0, failure.find(':'));
      if (!IsPath(missing) && Load(missing, FolderOf(name))) continue;
      failures_.push_back(failure);
      return false;
    }
    return true;
  }

  std::set<std::string> asked_;
  std::vector<std::string> failures_;
};

// Empty if `file` does not load.
std::optional<SharedLibrary> LoadWithCompanions(Loader& loader, const std::string& what,
                                                const std::string& file) {
  const std::optional<std::string> name = loader.Load(file);
  if (!name) return std::nullopt;
  const SharedLibrary library(what, {*name});
  const std::string folder = FolderOf(library.path());
  if (llvm::StringRef major = file; major.consume_front("libnvrtc.so.")) {
    for (const std::string& path : Glob(folder, Format("libnvrtc-builtins.so.{}.*", major.str())))
      dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  }
  // cuDNN ends the process if it cannot load the part that holds its backend API.
  const char* part = file == "libcudnn.so.9"   ? "libcudnn_graph.so.9"
                     : file == "libcudnn.so.8" ? "libcudnn_cnn_infer.so.8"
                                               : nullptr;
  if (part && !Glob(folder, part).empty() && !loader.Load(part, folder)) return std::nullopt;
  return library;
}

}  // namespace

std::vector<std::string> InstalledCopies(const std::string& file, const std::string& root) {
  std::vector<std::string> paths;
  if (const char* home = std::getenv("CUDA_HOME")) paths = Glob(home, "lib64/" + file);
  for (const char* folder :
       {"local/cuda/lib64", "local/cuda/targets/*/lib", "local/cuda-*/lib64",
        "lib/aarch64-linux-gnu", "lib/aarch64-linux-gnu/nvidia", "lib/aarch64-linux-gnu/tegra"}) {
    llvm::append_range(paths, Glob(root, Format("usr/{}/{}", folder, file)));
  }
  return paths;
}

SharedLibrary LoadNvidiaLibrary(const std::string& what, const std::vector<std::string>& files) {
  Loader loader;
  for (const std::string& file : files) {
    if (const auto library = LoadWithCompanions(loader, what, file)) return *library;
  }
  throw loader.Failure(what, files);
}

SharedLibrary LoadCudnn(int cuda_major) {
  SharedLibrary cudnn = LoadNvidiaLibrary("cuDNN", {"libcudnn.so.9", "libcudnn.so.8"});
  // Its builds for CUDA 12 and 13 have one name.
  const auto built_for = reinterpret_cast<size_t (*)()>(cudnn.Find("cudnnGetCudartVersion"));
  const int major = built_for ? static_cast<int>(built_for() / 1000) : cuda_major;
  if (major > cuda_major) {
    throw Unavailable("cuDNN ('{}') is for CUDA {}, but the driver for CUDA {}", cudnn.path(),
                      major, cuda_major);
  }
  // It does without the engines that need one which is missing.
  Loader loader;
  for (const char* name : {"nvrtc", "cublasLt"})
    LoadWithCompanions(loader, name, Format("lib{}.so.{}", name, major));
  return cudnn;
}

}  // namespace tenon::cuda
