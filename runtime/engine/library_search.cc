#include "runtime/engine/library_search.h"

#include <dlfcn.h>
#include <glob.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Path.h>

#include <cstdlib>
#include <utility>

#include "runtime/engine/onnx_runtime.h"
#include "support/fork.h"
#include "support/make_error.h"

namespace tenon {
namespace {

ForkSafeMutex python_path_mutex;

std::vector<std::string>& PythonPath() {
  static std::vector<std::string> folders;
  return folders;
}

llvm::StringRef Variable(const char* name) { return std::getenv(name); }

// Those of the interpreter, and the one that holds this library if it came in a wheel.
std::vector<std::string> OwnSitePackages() {
  const std::lock_guard lock(python_path_mutex);
  std::vector<std::string> folders = PythonPath();
  Dl_info own = {};
  dladdr(&python_path_mutex, &own);
  for (llvm::StringRef path = own.dli_fname; !path.empty();
       path = llvm::sys::path::parent_path(path)) {
    if (path.ends_with("-packages")) folders.push_back(path.str());
  }
  return folders;
}

}  // namespace

std::vector<std::string> Glob(std::string_view folder, const std::string& pattern) {
  std::string escaped;
  for (const char letter : folder) {
    if (llvm::StringRef("*?[\\").contains(letter)) escaped += '\\';
    escaped += letter;
  }
  glob_t found = {};
  std::vector<std::string> paths;
  if (glob((escaped + "/" + pattern).c_str(), 0, nullptr, &found) == 0)
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

void SetPythonPath(std::vector<std::string> folders) {
  const std::lock_guard lock(python_path_mutex);
  PythonPath() = std::move(folders);
}

std::vector<std::string> LibraryCandidates(const std::string& name, const std::string& package) {
  std::vector<std::string> paths;
  const auto look = [&](llvm::StringRef folder, const std::string& within) {
    if (folder.empty()) return;
    for (const char* version : {"", ".[0-9]*"})
      llvm::append_range(paths, Glob(folder, within + name + version));
  };
  for (const llvm::StringRef folder : llvm::split(Variable("LD_LIBRARY_PATH"), ':'))
    look(folder, "");
  for (const std::string& folder : OwnSitePackages()) look(folder, package + "/");
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    look(Variable(variable), "lib/python3*/site-packages/" + package + "/");
    look(Variable(variable), "lib/");
  }
  paths.push_back(name);
  paths.push_back(name + ".1");
  return paths;
}

void StartFirst(const EngineLibrary& engine,
                const std::function<void(const SharedLibrary&)>& start) {
  std::string first_fault;
  for (const std::string& candidate : LibraryCandidates(engine.name, engine.package)) {
    bool exists = llvm::is_contained(candidate, '/');
    try {
      const SharedLibrary library(engine.title, {candidate});
      exists = true;
      return start(library);
    } catch (const Error& error) {
      if (exists && first_fault.empty()) first_fault = error.summary();
    }
  }
  if (first_fault.empty())
    first_fault = Format("{} ({}) is not installed", engine.title, engine.name);
  throw Unavailable("{}", first_fault)
      .WithHint(Format(
          "Run `pip install --upgrade {}` in the Python environment that has tenon, or in the one "
          "that VIRTUAL_ENV or CONDA_PREFIX names. Or add the library's folder to LD_LIBRARY_PATH.",
          engine.distribution));
}

}  // namespace tenon
