#include "support/files.h"

#include <fcntl.h>
#include <llvm/Support/ConvertUTF.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/raw_ostream.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <optional>
#include <tuple>
#include <utility>

#include "support/interrupts.h"
#include "support/job_files.h"
#include "support/make_error.h"

namespace tenon {

namespace {

namespace fs = llvm::sys::fs;

constexpr mode_t kNewFileMode = 0666;
constexpr mode_t kPrivateMode = 0600;

// Gives the open `file` the owner and permissions of `path`, as far as this process may.
void CopyAccess(const std::string& path, int file) {
  struct stat old = {};
  if (stat(path.c_str(), &old) != 0) return;
  if (fchown(file, old.st_uid, old.st_gid) != 0 && fchown(file, -1, old.st_gid) != 0) {
    // The file has another group now, which gets no more than everyone had.
    std::ignore = fchmod(file, old.st_mode & (S_IRWXU | S_IRWXO | (old.st_mode & S_IRWXO) << 3U));
    return;
  }
  constexpr const char* kAcl = "system.posix_acl_access";
  std::string acl(std::max<ssize_t>(getxattr(path.c_str(), kAcl, nullptr, 0), 0), '\0');
  if (acl.empty()) {
    fremovexattr(file, kAcl);
  } else if (getxattr(path.c_str(), kAcl, acl.data(), acl.size()) > 0) {
    fsetxattr(file, kAcl, acl.data(), acl.size(), 0);
  }
  // Some file systems have no modes.
  std::ignore = fchmod(file, old.st_mode & ALLPERMS);
}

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
  if (JobFiles::Current()) JobFiles::Current()->AddInput(path);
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

Location Locate(const std::string& path) {
  namespace stdfs = std::filesystem;
  // The system has the say on whether the links may be followed, and on whether they end.
  std::error_code code;
  const stdfs::file_status status = stdfs::status(path, code);
  if (code == std::errc::too_many_symbolic_link_levels || code == std::errc::permission_denied)
    throw FileError(code, "use", path);
  Location location = {.path = path, .is_stream = exists(status) && !is_regular_file(status)};
  const stdfs::path descriptors = stdfs::canonical("/proc/self/fd", code);
  constexpr int kMaxLinks = 40;
  stdfs::path next = stdfs::absolute(path, code);
  for (int links = 0; links <= kMaxLinks; ++links) {
    const stdfs::path folder = stdfs::weakly_canonical(next.parent_path(), code);
    if (code) break;
    location.path = folder / next.filename();
    if (folder == descriptors &&
        !llvm::StringRef(next.filename().native()).getAsInteger(10, location.descriptor)) {
      location.is_stream = true;
    }
    next = folder / stdfs::read_symlink(location.path, code);
    if (code) break;
  }
  return location;
}

// Not fs::TempFile, which takes over the signal handlers for good and rewrites any "%" in the path.
struct AtomicFile::State {
  std::string path;
  Location location;
  // Whether a crash after the rename would cost an earlier file.
  bool must_sync = false;
  // -1 once it is closed.
  int descriptor = -1;
  // Empty until the temporary has a name, and for a stream.
  std::optional<Temporary> temporary;
  std::optional<llvm::raw_fd_ostream> stream;

  [[noreturn]] void Fail() const { throw FileError(llvm::errnoAsErrorCode(), "write", path); }

  // `create` makes a file of the name that it is given, or fails and sets errno.
  template <typename Create>
  void NameTemporary(Create create) {
    temporary.emplace([&] {
      for (unsigned attempt = 0;; ++attempt) {
        std::string name = Format("{}.{}-{}.tmp", location.path, getpid(), attempt);
        if (create(name.c_str())) return name;
        if (errno != EEXIST) Fail();
      }
    });
  }

  void OpenStream() {
    descriptor = location.descriptor >= 0 ? fcntl(location.descriptor, F_DUPFD_CLOEXEC, 3)
                                          : open(path.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor < 0) Fail();
  }

  void OpenTemporary(mode_t mode) {
    if (fs::exists("/proc/self/fd")) {
      descriptor = open(llvm::sys::path::parent_path(location.path).str().c_str(),
                        O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    }
    if (descriptor >= 0) return;
    // Network file systems have no unnamed files.
    NameTemporary([&](const char* name) {
      descriptor = open(name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
      return descriptor >= 0;
    });
  }

  // An error that is left on an LLVM stream would abort the process when the stream closes.
  void Check() {
    const std::error_code code = stream->error();
    stream->clear_error();
    if (code) throw FileError(code, "write", path);
  }

  void Flush() {
    if (descriptor < 0) return;
    stream->flush();
    Check();
    if (std::exchange(must_sync, false) && fsync(descriptor) != 0 && errno != EINVAL) Fail();
  }
};

AtomicFile::AtomicFile(std::string path, FileRole role, const std::string& like)
    : state_(std::make_unique<State>()) {
  if (JobFiles::Current()) JobFiles::Current()->AddOutput(path, role, /*writing=*/true);
  State& state = *state_;
  state.location = Locate(path);
  state.path = std::move(path);
  if (state.location.is_stream) {
    state.OpenStream();
  } else {
    const std::string& earlier = fs::exists(state.path) ? state.path : like;
    state.must_sync = fs::is_regular_file(earlier);
    state.OpenTemporary(state.must_sync ? kPrivateMode : kNewFileMode);
    if (state.must_sync) CopyAccess(earlier, state.descriptor);
  }
  state.stream.emplace(state.descriptor, /*shouldClose=*/true);
}

AtomicFile::~AtomicFile() {
  state_->stream->flush();
  state_->stream->clear_error();
}

void AtomicFile::Write(std::string_view bytes) {
  state_->stream->write(bytes.data(), bytes.size());
  state_->Check();
  // The disk gets on with it meanwhile, so that little is left to wait for.
  constexpr size_t kLargeWrite = size_t{1} << 20U;
  if (state_->must_sync && bytes.size() >= kLargeWrite)
    sync_file_range(state_->descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
}

void AtomicFile::Close() {
  State& state = *state_;
  if (state.descriptor < 0) return;
  state.Flush();
  if (!state.location.is_stream && !state.temporary) {
    const std::string link = Format("/proc/self/fd/{}", state.descriptor);
    state.NameTemporary([&](const char* name) {
      return linkat(AT_FDCWD, link.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    });
  }
  state.descriptor = -1;
  state.stream->close();
  state.Check();
}

void AtomicFile::CommitTogether(const std::vector<AtomicFile*>& files) {
  for (const AtomicFile* file : files) file->state_->Flush();
  if (JobFiles::Current()) JobFiles::Current()->ExpectBorrowedUnchanged();
  const InterruptsHeld held;
  for (AtomicFile* file : files) file->Close();
  for (const AtomicFile* file : files) {
    State& state = *file->state_;
    if (!state.temporary) continue;
    if (const std::error_code code = fs::rename(state.temporary->path(), state.location.path))
      throw FileError(code, "write", state.path);
    state.temporary.reset();
  }
}

void WriteFile(const std::string& path, std::string_view contents, FileRole role) {
  AtomicFile file(path, role);
  file.Write(contents);
  file.Commit();
}

}  // namespace tenon
