#include "support/job_files.h"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/FileSystem.h>
#include <sys/stat.h>

#include <mutex>
#include <utility>

#include "support/make_error.h"

namespace tenon {
namespace {

namespace fs = llvm::sys::fs;

thread_local std::shared_ptr<JobFiles> current;
thread_local const std::function<void(const std::string&)>* input_listener = nullptr;

const char* Describe(FileRole role) {
  // In the order of FileRole.
  constexpr const char* kNames[] = {"the output", "the written model", "the external data",
                                    "the report", "the drawing"};
  return kNames[static_cast<size_t>(role)];
}

Error Changed(const std::string& name) {
  return PreconditionNotMet("'{}' has changed since this job read it", name);
}

}  // namespace

void JobFiles::WatchInputs(const std::function<void(const std::string&)>& listener,
                           const std::function<void()>& work) {
  const llvm::scope_exit restore(
      [outer = std::exchange(input_listener, &listener)] { input_listener = outer; });
  work();
}

JobFiles::Scope::Scope(std::shared_ptr<JobFiles> files)
    : outer_(std::exchange(current, std::move(files))) {}

JobFiles::Scope::~Scope() { current = std::move(outer_); }

const std::shared_ptr<JobFiles>& JobFiles::Current() { return current; }

std::shared_ptr<JobFiles> JobFiles::CurrentOrNew() {
  return current ? current : std::make_shared<JobFiles>();
}

JobFiles::Stamp JobFiles::StampOf(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return {};
  return {status.st_ino, status.st_size,
          status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

void JobFiles::AddInput(const std::string& path) {
  if (!fs::is_regular_file(path)) return;
  const std::string real = Locate(path).path;
  const Input input = {path, StampOf(real)};
  const std::scoped_lock lock(mutex_);
  const auto own = record_.outputs.find(real);
  if (own != record_.outputs.end() && own->second.written) return;
  if (record_.inputs.try_emplace(real, input).first->second.stamp != input.stamp)
    throw Changed(path);
  if (input_listener) (*input_listener)(path);
}

void JobFiles::MarkOnnxModel(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  if (record_.onnx_model.empty()) record_.onnx_model = Locate(path).path;
}

void JobFiles::MarkExternalData(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  record_.external_data.insert(Locate(path).path);
}

void JobFiles::SetModelOutput(const std::string& path) {
  const Location location = Locate(path);
  const std::scoped_lock lock(mutex_);
  record_.model_output = location.is_stream ? "" : location.path;
}

void JobFiles::ExpectNoInput(const std::string& path, const Output& output) const {
  if (!fs::exists(path)) return;
  const bool in_place = !record_.onnx_model.empty() && record_.model_output == record_.onnx_model;
  for (const auto& [real, input] : record_.inputs) {
    if (!fs::equivalent(real, path)) continue;
    if (in_place && output.role == FileRole::kModel && path == record_.onnx_model) continue;
    if (in_place && output.role == FileRole::kExternalData && record_.external_data.contains(real))
      continue;
    throw InvalidArgument("{} '{}' would overwrite {}, which this job reads", Describe(output.role),
                          output.name,
                          input.name == output.name ? "that file" : Format("'{}'", input.name))
        .WithHint("Give the output another name or folder.");
  }
}

void JobFiles::AddOutput(const std::string& path, FileRole role, bool writing) {
  if (path.empty()) throw InvalidArgument("{} has no name", Describe(role));
  if (fs::is_directory(path))
    throw FileError(std::make_error_code(std::errc::is_a_directory), "write", path);
  // A terminal or /dev/null takes any number of outputs.
  if (fs::get_file_type(path) == fs::file_type::character_file) return;
  const std::string real = Locate(path).path;
  const Output output = {path, role};
  const std::scoped_lock lock(mutex_);
  ExpectNoInput(real, output);
  Output& known = record_.outputs.try_emplace(real, output).first->second;
  if (known.role != role || known.name != path) {
    throw InvalidArgument("{} '{}' and {} '{}' are the same file", Describe(known.role), known.name,
                          Describe(role), path)
        .WithHint("Give one of them another name.");
  }
  known.written |= writing;
}

void JobFiles::CheckOutputs() const {
  const std::scoped_lock lock(mutex_);
  for (const auto& [real, output] : record_.outputs) {
    if (!output.written) ExpectNoInput(real, output);
  }
}

std::shared_ptr<JobFiles> JobFiles::Copy() const {
  auto copy = std::make_shared<JobFiles>();
  const std::scoped_lock lock(mutex_);
  copy->record_ = record_;
  return copy;
}

void JobFiles::ExpectBorrowedUnchanged() const {
  if (!borrows()) return;
  const std::scoped_lock lock(mutex_);
  for (const auto& [real, input] : record_.inputs) {
    if (real != record_.onnx_model && !record_.external_data.contains(real)) continue;
    // A file that was renamed over this one has left the mapped bytes alone.
    const Stamp now = StampOf(real);
    if (now.inode == input.stamp.inode && now != input.stamp) throw Changed(input.name);
  }
}

}  // namespace tenon
