#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "eval/runner.h"
#include "runtime/device/device.h"
#include "runtime/program.h"

namespace tenon {

// One launch of one kernel, or one copy to, from or within a device.
struct KernelTime {
  // The node; for a copy, the tensor.
  std::string name;
  // For a copy: "Upload", "Download" or "Copy".
  std::string op;
  std::string backend;
  double ms = 0;
  // Which of a device's kernels it is. A node may need several.
  std::string kernel = {};
  bool is_copy = false;
};

struct RunOptions {
  ValueObserver observer = {};
  // If set, gains an entry per launch and copy. A device is then waited for after each.
  std::vector<KernelTime>* profile = nullptr;
};

// An input or a result, on the host or on the program's device.
struct Located {
  Datum host = {};
  DeviceTensor device = {};
};

// The state of running a program: its plans and its arena. For one thread at a time.
class Executor {
 public:
  // `stream` is the caller's own, a cudaStream_t, on which all work for the
  // device is then queued. It outlives the executor.
  explicit Executor(std::shared_ptr<const Program> program, void* stream = nullptr);
  ~Executor();

  // `inputs` has one entry per input of the model; None stands for the input's default. An input
  // that is unset, or of the wrong type or shape, gives an error that names it. The results belong
  // to the caller: a later run does not change them.
  std::vector<Datum> Run(std::span<const Datum> inputs, const RunOptions& options = {});

  // As Run, but an input may lie on the device, and each result stays where it was made: on one
  // side or both. On the caller's stream, the work may still be under way when this returns. The
  // memory of a result is used again once the caller lets go of it.
  std::vector<Located> RunInPlace(std::span<const Located> inputs, const RunOptions& options = {});

  // Waits for the stream. On the caller's, a fault such as an index out of range is thrown once, by
  // the first of: this, a copy to the host, and a run that begins after the kernel has finished.
  void Wait();

  // Each gives `value` a copy on that side, unless it has one. ToHost waits for the stream.
  // ToDevice throws PreconditionNotMet if the program has no device.
  void ToHost(Located& value);
  void ToDevice(Located& value);

  // Of the last run, on the host and the device together.
  size_t arena_bytes() const;
  // Over all runs so far.
  size_t plans_made() const;

 private:
  class Machine;
  std::shared_ptr<const Program> program_;
  std::unique_ptr<Machine> machine_;
};

}  // namespace tenon
