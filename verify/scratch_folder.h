#pragma once

#include <string>
#include <string_view>

#include "support/interrupts.h"

namespace tenon {

// A new folder that is removed, with all that is in it, when the object goes or an interrupt comes.
class ScratchFolder {
 public:
  // Among the system's temporary files.
  ScratchFolder();
  // On the file system of `path`, where a file that is bound for there will find room.
  explicit ScratchFolder(const std::string& path);

  std::string operator/(std::string_view name) const;

 private:
  Temporary folder_;
};

}  // namespace tenon
