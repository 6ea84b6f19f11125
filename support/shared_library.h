// A maker's library, loaded at run time so that tenon starts without it.
#pragma once

#include <string>
#include <vector>

namespace tenon {

// Never unloaded, since drivers leave threads and exit handlers behind.
class SharedLibrary {
 public:
  // The first of `names` that the dynamic loader finds. Throws Unavailable, naming them all.
  // `what` is such as "the OpenCL loader".
  SharedLibrary(const std::string& what, const std::vector<std::string>& names);

  // Of the file that was loaded.
  const std::string& path() const { return path_; }
  // Null if it has no such symbol.
  void* Find(const char* symbol) const;
  // Throws Unavailable if it has none.
  template <typename Function>
  void Bind(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(Get(symbol));
  }

 private:
  void* Get(const char* symbol) const;

  void* handle_ = nullptr;
  std::string path_;
};

}  // namespace tenon
