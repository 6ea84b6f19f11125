// File access. Every failure is an Error that names the path.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "support/error.h"

namespace tenon {

// The categorised form of a failure to `action` ("open", "write") a path.
Error FileError(std::error_code code, std::string_view action, std::string_view path);

// A read-only view of a whole file, valid for as long as a copy of `data` lives.
struct MappedFile {
  std::shared_ptr<const std::byte> data;
  size_t size = 0;
  // Whether the pages are the file's own. Small files and pipes are read into the heap.
  bool file_backed = false;

  std::string_view text() const { return {reinterpret_cast<const char*>(data.get()), size}; }
};

// Throws InvalidArgument for the stub that Git LFS leaves in place of a file that was not fetched.
void RefuseLfsPointer(std::string_view bytes);

// Refuses a Git LFS pointer. The file becomes an input of the current job (support/job_files.h).
MappedFile MapFile(const std::string& path);

// The contents of a UTF-8 text file, less any byte order mark.
std::string ReadTextFile(const std::string& path);

void CreateDirectories(const std::string& path);

// Where a path leads. Nothing need be there.
struct Location {
  // Absolute, with every link followed.
  std::string path;
  // The descriptor of this process that the path names, as /dev/stdout names 1; or -1.
  int descriptor = -1;
  // Whether it is a descriptor, a pipe or a device, which can be written to but not replaced.
  bool is_stream = false;
};

Location Locate(const std::string& path);

// What an output is to its job.
enum class FileRole : std::uint8_t { kOutput, kModel, kExternalData, kReport, kDrawing };

// A file that appears whole or not at all. Bytes go to a temporary beside the file that `path`
// leads to, which takes its place at Commit, so a reader that has the old file mapped is not
// disturbed. Where the file system allows, the temporary has no name until then, so that even a
// killed process leaves nothing. If it replaces a file, it takes that file's permissions and owner,
// and is synced first. A stream is written in place.
class AtomicFile {
 public:
  // Throws if the current job may not write there (support/job_files.h). A file that replaces none
  // takes the permissions of `like`, if that exists.
  explicit AtomicFile(std::string path, FileRole role = FileRole::kOutput,
                      const std::string& like = {});
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void Write(std::string_view bytes);
  // Ends the writing and frees the descriptor, for a caller that commits many files together.
  void Close();
  void Commit() { CommitTogether({this}); }
  // For files that refer to each other: none takes its place until all are written out.
  static void CommitTogether(const std::vector<AtomicFile*>& files);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

void WriteFile(const std::string& path, std::string_view contents,
               FileRole role = FileRole::kOutput);

}  // namespace tenon
