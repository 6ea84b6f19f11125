#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "eval/runner.h"
#include "runtime/program.h"

namespace tenon {

// One launch of one kernel.
struct KernelTime {
  std::string name;
  std::string op;
  std::string backend;
  double ms = 0;
};

struct RunOptions {
  ValueObserver observer = {};
  // If set, gains an entry per launch.
  std::vector<KernelTime>* profile = nullptr;
};

// The state of running a program: its plans and its arena. For one thread at a time.
class Executor {
 public:
  explicit Executor(std::shared_ptr<const Program> program);
  ~Executor();

  // `inputs` has one entry per input of the model; None stands for the input's default. An input
  // that is unset, or of the wrong type or shape, gives an error that names it. The results belong
  // to the caller: a later run does not change them.
  std::vector<Datum> Run(std::span<const Datum> inputs, const RunOptions& options = {});

  // Of the last run.
  size_t arena_bytes() const;

 private:
  class Machine;
  std::shared_ptr<const Program> program_;
  std::unique_ptr<Machine> machine_;
};

}  // namespace tenon
