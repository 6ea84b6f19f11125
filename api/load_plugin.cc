#include "api/load_plugin.h"

#include <dlfcn.h>

#include <cstring>
#include <exception>

#include "support/files.h"
#include "support/make_error.h"
#include "tenon/plugin.h"

namespace tenon {
namespace {

constexpr const char* kRebuild = "Compile it again, against the headers of this tenon.";

void CheckStamp(const std::string& path) {
  const MappedFile file = MapFile(path);
  const std::string_view bytes = file.text();
  if (!bytes.starts_with("\177ELF")) throw InvalidArgument("'{}' is not a shared library", path);
  const PluginStamp ours;
  const size_t start = bytes.find(std::string_view(ours.marker, sizeof ours.marker));
  PluginStamp theirs;
  if (start == std::string_view::npos || bytes.size() - start < sizeof theirs) {
    throw NotFound("'{}' has no entry point, so it is not a tenon plugin", path)
        .WithHint("Define one with TENON_PLUGIN(registry) { ... }, from <tenon/pass.h>.");
  }
  std::memcpy(&theirs, bytes.data() + start, sizeof theirs);
  const std::string version(theirs.version, strnlen(theirs.version, sizeof theirs.version));
  if (version != ours.version) {
    throw PreconditionNotMet("'{}' was built for tenon version {}, but this is version {}", path,
                             version, TENON_VERSION)
        .WithHint(kRebuild);
  }
  if (theirs.layout != ours.layout) {
    throw PreconditionNotMet(
        "'{}' was built with another version of tenon's headers or of the C++ library", path)
        .WithHint(kRebuild);
  }
}

// A plugin need not link against libtenon.so, even where that was loaded privately, as by Python.
void ShareOwnSymbols() {
  Dl_info self;
  if (dladdr(reinterpret_cast<void*>(&ShareOwnSymbols), &self) != 0)
    dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
}

void Load(const std::string& path, Registry& registry) {
  CheckStamp(path);
  ShareOwnSymbols();
  // Without a slash, the loader would search its own folders for another file of that name.
  void* library = dlopen((path.starts_with('/') ? path : "./" + path).c_str(), RTLD_NOW);
  if (!library) throw External("cannot load '{}': {}", path, dlerror()).WithHint(kRebuild);
  void* entry = dlsym(library, "TenonPluginMain");
  if (!entry) throw NotFound("'{}' does not export its entry point, TenonPluginMain", path);
  try {
    reinterpret_cast<void (*)(Registry&)>(entry)(registry);
  } catch (const Error& error) {
    throw error.At(Format("'{}'", path));
  } catch (const std::exception& error) {
    throw External("'{}': {}", path, error.what());
  }
}

}  // namespace

void LoadPlugin(const PluginPath& plugin, Registry& registry) {
  try {
    Load(plugin.path, registry);
  } catch (const Error& error) {
    throw error.At(plugin.place);
  }
}

}  // namespace tenon
