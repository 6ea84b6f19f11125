#pragma once

#include <string>
#include <string_view>

namespace tenon {

// A new folder that is removed, with all that is in it, when the object goes.
class ScratchFolder {
 public:
  // Among the system's temporary files.
  ScratchFolder();
  // On the file system of `path`, so that a file can be renamed from here to there.
  explicit ScratchFolder(const std::string& path);
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  std::string operator/(std::string_view name) const;

 private:
  std::string path_;
};

}  // namespace tenon
