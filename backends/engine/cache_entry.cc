#include "backends/engine/cache_entry.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/xxhash.h>

#include <fstream>
#include <set>

#include "support/files.h"
#include "support/job_files.h"
#include "support/make_error.h"
#include "verify/scratch_folder.h"

namespace tenon {
namespace {

namespace fs = llvm::sys::fs;

constexpr const char* kChecksums = "checksums.txt";

// A line for each of the folder's other files.
std::string ChecksumsOf(const std::string& folder) {
  std::set<std::string> lines;
  std::error_code code;
  for (fs::directory_iterator file(folder, code), end; !code && file != end; file.increment(code)) {
    const llvm::StringRef name = llvm::sys::path::filename(file->path());
    if (name == kChecksums || !fs::is_regular_file(file->path())) continue;
    const MappedFile contents = MapFile(file->path());
    const uint64_t checksum = llvm::xxh3_64bits(llvm::arrayRefFromStringRef(contents.text()));
    lines.insert(Format("{} {}\n", llvm::utohexstr(checksum), name.str()));
  }
  return llvm::join(lines, "");
}

}  // namespace

void UseCacheEntry(const std::string& cache, const std::string& key, const FolderUser& read,
                   const FolderUser& write) {
  const JobFiles::Scope no_job(nullptr);
  const std::string entry = Format("{}/{}", cache, key);
  if (fs::exists(entry)) {
    try {
      if (MapFile(Format("{}/{}", entry, kChecksums)).text() == ChecksumsOf(entry))
        return read(entry);
      (void)fs::remove_directories(entry);
    } catch (const Error&) {
      (void)fs::remove_directories(entry);
    }
  }
  CreateDirectories(cache);
  const ScratchFolder staging(entry);
  const std::string staged = staging / "entry";
  CreateDirectories(staged);
  write(staged);
  WriteFile(Format("{}/{}", staged, kChecksums), ChecksumsOf(staged));
  // If another process was first, its entry is as good.
  (void)fs::rename(staged, entry);
}

std::string InstructionSets() {
  std::ifstream processors("/proc/cpuinfo");
  for (std::string line; std::getline(processors, line);) {
    if (line.starts_with("flags") || line.starts_with("Features")) return line;
  }
  return "";
}

}  // namespace tenon
