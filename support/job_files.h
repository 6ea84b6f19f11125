// The files that one job reads and writes, so that no output lands on an input or on another
// output.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "support/files.h"
#include "support/fork.h"

namespace tenon {

// MapFile and AtomicFile report to the JobFiles that is current on their thread, so an importer or
// a pass that uses them is covered. Files are told apart by where they lie, not by how they are
// named. Thread-safe.
class JobFiles {
 public:
  // Makes `files` current on this thread for as long as it lives. Null is for files that are no
  // job's, such as a cache's.
  class Scope {
   public:
    explicit Scope(std::shared_ptr<JobFiles> files);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    std::shared_ptr<JobFiles> outer_;
  };

  // Null outside any scope.
  static const std::shared_ptr<JobFiles>& Current();
  // For a job that starts. One that is started within another's scope is a part of that job.
  static std::shared_ptr<JobFiles> CurrentOrNew();
  // Runs `work`, and gives `listener` each input of this thread's jobs before it is read. A file
  // comes under every name that it is read by, and may come several times.
  static void WatchInputs(const std::function<void(const std::string&)>& listener,
                          const std::function<void()>& work);

  // A job that borrows leaves large weights in their files, and must end before those change.
  explicit JobFiles(bool borrows = false) { record_.borrows = borrows; }
  bool borrows() const { return record_.borrows; }

  // Passes over a file that the job itself has written. Throws PreconditionNotMet if the job has
  // read this file before, and it has changed since.
  void AddInput(const std::string& path);
  // Marks an input as the ONNX model, which the job may rewrite in place, or as its external data.
  void MarkOnnxModel(const std::string& path);
  void MarkExternalData(const std::string& path);

  // Throws InvalidArgument if `path` is an input, or another output. `writing` is false
  // for an output that is only planned.
  void AddOutput(const std::string& path, FileRole role, bool writing = false);
  // Checks the planned outputs against the inputs that have been read since.
  void CheckOutputs() const;

  // Says that the optimized model goes to `path`. If that is the ONNX model that was read, the new
  // model and its external data may replace the old.
  void SetModelOutput(const std::string& path);
  std::shared_ptr<JobFiles> Copy() const;

  // Throws PreconditionNotMet if the job borrows, and another program has written into its model.
  void ExpectBorrowedUnchanged() const;

 private:
  struct Stamp {
    uint64_t inode = 0;
    int64_t size = 0;
    int64_t modified_ns = 0;

    bool operator==(const Stamp&) const = default;
  };
  struct Input {
    // As the user named it.
    std::string name;
    Stamp stamp;
  };
  struct Output {
    std::string name;
    FileRole role;
    bool written = false;
  };
  // Every path but a `name` is absolute and free of links.
  struct Record {
    bool borrows = false;
    std::map<std::string, Input> inputs;
    std::map<std::string, Output> outputs;
    std::string onnx_model;
    std::set<std::string> external_data;
    std::string model_output;
  };

  static Stamp StampOf(const std::string& path);
  void ExpectNoInput(const std::string& path, const Output& output) const;

  mutable ForkSafeMutex mutex_;
  Record record_;
};

}  // namespace tenon
