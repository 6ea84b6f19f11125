#include "support/shared_library.h"

#include <dlfcn.h>
#include <link.h>

#include "support/make_error.h"
#include "support/text.h"

namespace tenon {

SharedLibrary::SharedLibrary(const std::string& what, const std::vector<std::string>& names) {
  std::vector<std::string> failures;
  for (const std::string& name : names) {
    handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_) break;
    failures.emplace_back(dlerror());
  }
  if (!handle_) {
    throw Unavailable("cannot load {} ({})", what, Join(names, " or "))
        .WithHint(Format("Install it, or add its folder to LD_LIBRARY_PATH. The loader says: {}",
                         Join(failures, "; ")));
  }
  link_map* map = nullptr;
  dlinfo(handle_, RTLD_DI_LINKMAP, &map);
  path_ = map->l_name;
}

void* SharedLibrary::Find(const char* symbol) const { return dlsym(handle_, symbol); }

void* SharedLibrary::Get(const char* symbol) const {
  if (void* const address = Find(symbol)) return address;
  throw Unavailable("'{}' has no function {}", path_, symbol).WithHint("It may be too old.");
}

}  // namespace tenon
