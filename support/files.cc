#include "support/files.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/raw_ostream.h>
#include <unistd.h>

#include <optional>
#include <utility>

#include "support/errors.h"

namespace tenon {

namespace fs = llvm::sys::fs;

Error FileError(std::error_code code, std::string_view action, std::string_view path) {
  using std::errc;
  ErrorCategory category = ErrorCategory::kUnavailable;
  if (code == errc::no_such_file_or_directory) {
    category = ErrorCategory::kNotFound;
  } else if (code == errc::permission_denied || code == errc::operation_not_permitted ||
             code == errc::read_only_file_system) {
    category = ErrorCategory::kPermissionDenied;
  } else if (code == errc::no_space_on_device || code == errc::file_too_large ||
             code == errc::not_enough_memory) {
    category = ErrorCategory::kResourceExhausted;
  } else if (code == errc::is_a_directory || code == errc::not_a_directory) {
    category = ErrorCategory::kInvalidArgument;
  }
  return {category, Format("cannot {} '{}': {}", action, path, code.message())};
}

MappedFile MapFile(const std::string& path) {
  auto opened =
      llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/false,
                                  /*IsVolatile=*/false, llvm::Align(64));
  if (!opened) throw FileError(opened.getError(), "open", path);
  const std::shared_ptr<llvm::MemoryBuffer> buffer = std::move(*opened);
  const auto* start = reinterpret_cast<const std::byte*>(buffer->getBufferStart());
  return {std::shared_ptr<const std::byte>(buffer, start), buffer->getBufferSize()};
}

std::string ReadTextFile(const std::string& path) {
  const MappedFile file = MapFile(path);
  llvm::StringRef text(file.text());
  text.consume_front("\xEF\xBB\xBF");
  return text.str();
}

void CreateDirectories(const std::string& path) {
  if (const std::error_code code = fs::create_directories(path)) {
    throw FileError(code, "create the folder", path);
  }
}

struct AtomicFile::State {
  std::string path;
  // Empty once committed, and for a pipe or device, which can only be written in place.
  std::string temporary_path;
  std::optional<llvm::raw_fd_ostream> stream;

  // An error that is left on an LLVM stream would abort the process when the stream closes.
  std::error_code TakeError() {
    const std::error_code code = stream->error();
    stream->clear_error();
    return code;
  }
};

AtomicFile::AtomicFile(std::string path) : state_(std::make_unique<State>()) {
  State& state = *state_;
  state.path = std::move(path);
  if (fs::exists(state.path) && !fs::is_regular_file(state.path)) {
    std::error_code code;
    state.stream.emplace(state.path, code);
    if (code) throw FileError(code, "write", state.path);
    return;
  }
  // Not fs::TempFile, which takes over the signal handlers and rewrites any "%" in the path.
  int descriptor = -1;
  for (unsigned attempt = 0; descriptor < 0; ++attempt) {
    state.temporary_path = Format("{}.{}-{}.tmp", state.path, getpid(), attempt);
    const std::error_code code =
        fs::openFileForWrite(state.temporary_path, descriptor, fs::CD_CreateNew);
    if (code && code != std::errc::file_exists) throw FileError(code, "write", state.path);
  }
  state.stream.emplace(descriptor, /*shouldClose=*/true);
}

AtomicFile::~AtomicFile() {
  state_->stream->flush();
  state_->TakeError();
  if (!state_->temporary_path.empty()) (void)fs::remove(state_->temporary_path);
}

void AtomicFile::Write(std::string_view bytes) {
  state_->stream->write(bytes.data(), bytes.size());
  if (const std::error_code code = state_->TakeError())
    throw FileError(code, "write", state_->path);
}

void AtomicFile::Commit() {
  state_->stream->close();
  std::error_code code = state_->TakeError();
  if (!code && !state_->temporary_path.empty())
    code = fs::rename(state_->temporary_path, state_->path);
  if (code) throw FileError(code, "write", state_->path);
  state_->temporary_path.clear();
}

void WriteFile(const std::string& path, std::string_view contents) {
  AtomicFile file(path);
  file.Write(contents);
  file.Commit();
}

}  // namespace tenon
