#include "verify/scratch_folder.h"

#include <llvm/ADT/SmallString.h>
#include <llvm/Support/Path.h>

#include <cerrno>
#include <cstdlib>

#include "support/files.h"
#include "support/make_error.h"

namespace tenon {
namespace {

std::string AmongTemporaries() {
  llvm::SmallString<64> path;
  llvm::sys::path::system_temp_directory(/*erasedOnReboot=*/true, path);
  return (path + "/tenon").str();
}

}  // namespace

ScratchFolder::ScratchFolder() : ScratchFolder(AmongTemporaries()) {}

ScratchFolder::ScratchFolder(const std::string& path)
    : folder_([&] {
        std::string name = path + ".XXXXXX";
        if (!mkdtemp(name.data())) throw FileError({errno, std::generic_category()}, "write", path);
        return name;
      }) {}

std::string ScratchFolder::operator/(std::string_view name) const {
  return Format("{}/{}", folder_.path(), name);
}

}  // namespace tenon
