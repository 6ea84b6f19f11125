#include "formats/npz/calibration_files.h"

#include <llvm/Support/FileSystem.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "formats/npz/npz.h"
#include "support/files.h"
#include "support/fork.h"
#include "support/make_error.h"

namespace tenon {
namespace {

std::vector<std::string> ListArchives(const std::string& path) {
  llvm::sys::fs::file_status status;
  std::error_code failure = llvm::sys::fs::status(path, status);
  if (!failure && !llvm::sys::fs::is_directory(status)) return {path};
  std::vector<std::string> archives;
  for (llvm::sys::fs::directory_iterator entry(path, failure), end; !failure && entry != end;
       entry.increment(failure)) {
    if (entry->path().ends_with(".npz")) archives.push_back(entry->path());
  }
  if (failure) throw FileError(failure, "open", path);
  if (archives.empty()) throw NotFound("the calibration folder '{}' has no .npz file", path);
  std::ranges::sort(archives);
  return archives;
}

class Archives {
 public:
  explicit Archives(std::string path) : path_(std::move(path)) {}

  const std::vector<std::string>& paths() {
    const std::scoped_lock lock(mutex_);
    if (paths_.empty()) paths_ = ListArchives(path_);
    return paths_;
  }

  // A lone archive is kept, since it may be a pipe.
  NamedTensors Read(size_t index) {
    if (paths().size() > 1) return ReadNpz(paths_[index]);
    const std::scoped_lock lock(mutex_);
    if (!lone_) lone_ = ReadNpz(paths_[0]);
    return *lone_;
  }

 private:
  std::string path_;
  ForkSafeMutex mutex_;
  std::vector<std::string> paths_;
  std::optional<NamedTensors> lone_;
};

}  // namespace

CalibrationData CalibrationFiles(const std::string& path) {
  const auto archives = std::make_shared<Archives>(path);
  return {path, [=] { return archives->paths().size(); },
          [=](size_t index) { return archives->Read(index); },
          [=](size_t index) { return archives->paths()[index]; }};
}

}  // namespace tenon
