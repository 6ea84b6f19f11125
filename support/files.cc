#include "support/files.h"

#include <fcntl.h>
#include <llvm/Support/ConvertUTF.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/raw_ostream.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <optional>
#include <utility>

#include "support/errors.h"

namespace tenon {

namespace {

namespace fs = llvm::sys::fs;

constexpr mode_t kNewFileMode = 0666;

// Puts off the calling thread's interrupts for as long as it lives.
class InterruptsHeld {
 public:
  InterruptsHeld() {
    sigset_t interrupts;
    sigemptyset(&interrupts);
    for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) sigaddset(&interrupts, signal);
    pthread_sigmask(SIG_BLOCK, &interrupts, &before_);
  }
  InterruptsHeld(const InterruptsHeld&) = delete;
  InterruptsHeld& operator=(const InterruptsHeld&) = delete;
  ~InterruptsHeld() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_ = {};
};

}  // namespace

Error FileError(std::error_code code, std::string_view action, std::string_view path) {
  using std::errc;
  ErrorCategory category = ErrorCategory::kUnavailable;
  if (code == errc::no_such_file_or_directory) {
    category = ErrorCategory::kNotFound;
  } else if (code == errc::permission_denied || code == errc::operation_not_permitted ||
             code == errc::read_only_file_system) {
    category = ErrorCategory::kPermissionDenied;
  } else if (code == errc::no_space_on_device || code == errc::file_too_large ||
             code == errc::not_enough_memory ||
             code == std::error_condition(EDQUOT, std::generic_category())) {
    category = ErrorCategory::kResourceExhausted;
  } else if (code == errc::is_a_directory || code == errc::not_a_directory) {
    category = ErrorCategory::kInvalidArgument;
  }
  return {category, Format("cannot {} '{}': {}", action, path, code.message())};
}

void RefuseLfsPointer(std::string_view bytes) {
  if (!bytes.starts_with("version https://git-lfs")) return;
  throw InvalidArgument("it is a Git LFS pointer").WithHint("Fetch the file with `git lfs pull`.");
}

MappedFile MapFile(const std::string& path) {
  auto opened =
      llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/false,
                                  /*IsVolatile=*/false, llvm::Align(64));
  if (!opened) throw FileError(opened.getError(), "open", path);
  const std::shared_ptr<llvm::MemoryBuffer> buffer = std::move(*opened);
  try {
    RefuseLfsPointer(buffer->getBuffer());
  } catch (const Error& error) {
    throw error.At(Format("cannot read '{}'", path));
  }
  const auto* start = reinterpret_cast<const std::byte*>(buffer->getBufferStart());
  return {std::shared_ptr<const std::byte>(buffer, start), buffer->getBufferSize(),
          buffer->getBufferKind() == llvm::MemoryBuffer::MemoryBuffer_MMap};
}

std::string ReadTextFile(const std::string& path) {
  const MappedFile file = MapFile(path);
  llvm::StringRef text(file.text());
  if (llvm::hasUTF16ByteOrderMark({text.data(), text.size()})) {
    throw InvalidArgument("cannot read '{}': it is not UTF-8 text, but UTF-16", path)
        .WithHint("Save the file as UTF-8.");
  }
  text.consume_front("\xEF\xBB\xBF");
  return text.str();
}

void CreateDirectories(const std::string& path) {
  if (const std::error_code code = fs::create_directories(path)) {
    throw FileError(code, "create the folder", path);
  }
}

// Not fs::TempFile, which takes over the signal handlers and rewrites any "%" in the path.
struct AtomicFile::State {
  std::string path;
  // Empty until the temporary has a name, and for a pipe or device, which is written in place.
  std::string temporary_path;
  // The descriptor of a temporary that has no name yet, or -1.
  int unnamed = -1;
  std::optional<llvm::raw_fd_ostream> stream;

  // `create` makes a file of the name that it is given, or fails and sets errno.
  template <typename Create>
  void NameTemporary(Create create) {
    for (unsigned attempt = 0; temporary_path.empty(); ++attempt) {
      const std::string name = Format("{}.{}-{}.tmp", path, getpid(), attempt);
      if (create(name.c_str())) {
        temporary_path = name;
      } else if (errno != EEXIST) {
        throw FileError(llvm::errnoAsErrorCode(), "write", path);
      }
    }
  }

  // An error that is left on an LLVM stream would abort the process when the stream closes.
  void Check() {
    const std::error_code code = stream->error();
    stream->clear_error();
    if (code) throw FileError(code, "write", path);
  }

  void Close() {
    if (unnamed >= 0) {
      const std::string link = Format("/proc/self/fd/{}", unnamed);
      NameTemporary([&](const char* name) {
        return linkat(AT_FDCWD, link.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
      });
    }
    stream->close();
    Check();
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
  if (fs::exists("/proc/self/fd")) {
    const llvm::StringRef folder = llvm::sys::path::parent_path(state.path);
    state.unnamed = open(folder.empty() ? "." : folder.str().c_str(),
                         O_TMPFILE | O_WRONLY | O_CLOEXEC, kNewFileMode);
  }
  int descriptor = state.unnamed;
  // Network file systems have no unnamed files.
  if (descriptor < 0) {
    state.NameTemporary([&](const char* name) {
      descriptor = open(name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kNewFileMode);
      return descriptor >= 0;
    });
  }
  state.stream.emplace(descriptor, /*shouldClose=*/true);
}

AtomicFile::~AtomicFile() {
  state_->stream->flush();
  state_->stream->clear_error();
  if (!state_->temporary_path.empty()) (void)fs::remove(state_->temporary_path);
}

void AtomicFile::Write(std::string_view bytes) {
  state_->stream->write(bytes.data(), bytes.size());
  state_->Check();
}

void AtomicFile::CommitTogether(std::initializer_list<AtomicFile*> files) {
  for (const AtomicFile* file : files) {
    file->state_->stream->flush();
    file->state_->Check();
  }
  const InterruptsHeld held;
  for (const AtomicFile* file : files) file->state_->Close();
  for (const AtomicFile* file : files) {
    State& state = *file->state_;
    if (state.temporary_path.empty()) continue;
    if (const std::error_code code = fs::rename(state.temporary_path, state.path))
      throw FileError(code, "write", state.path);
    state.temporary_path.clear();
  }
}

void WriteFile(const std::string& path, std::string_view contents) {
  AtomicFile file(path);
  file.Write(contents);
  file.Commit();
}

}  // namespace tenon
