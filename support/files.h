// File access. Every failure is an Error that names the path.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>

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

// Refuses a Git LFS pointer.
MappedFile MapFile(const std::string& path);

// The contents of a UTF-8 text file, less any byte order mark.
std::string ReadTextFile(const std::string& path);

void CreateDirectories(const std::string& path);

// A file that appears whole or not at all. Bytes go to a temporary beside `path`, which takes its
// place at Commit, so a reader that has the old file mapped is not disturbed. Where the file system
// allows, the temporary has no name until then, so that even a killed process leaves nothing.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void Write(std::string_view bytes);
  void Commit() { CommitTogether({this}); }
  // For files that refer to each other: none takes its place until all are written out.
  static void CommitTogether(std::initializer_list<AtomicFile*> files);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

void WriteFile(const std::string& path, std::string_view contents);

}  // namespace tenon
