#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "eval/evaluator.h"
#include "ir/model.h"

namespace tenon {

class Backend;
class Delegate;
class Device;
class WeightCache;
struct ProgramState;

// The model's hint that kernels' arguments be bound once per plan, and not on each run.
inline constexpr std::string_view kCacheRuntimeContextHint = "cache_runtime_context";

// The evaluator's name as a backend.
inline constexpr std::string_view kReferenceBackend = "reference";

// Arithmetic on known tensors up to this size is done once, while planning, and costs no launch.
inline constexpr int64_t kMaxFoldedElements = 1024;

// A node that the first backend, or an engine, refused.
struct Fallback {
  std::string node;
  std::string op;
  // The backend that runs it; "reference" is the evaluator.
  std::string backend;
  std::string reason;
};

struct ProgramOptions {
  // 0 for one per core.
  int threads = 0;
  // How many sets of input sizes an executor keeps plans for.
  size_t max_plans = 8;
  // Weights that are on the first backend's device already; null if there are none.
  std::shared_ptr<WeightCache> weights = {};
  // In order of preference.
  std::vector<std::shared_ptr<const Delegate>> delegates = {};
};

// A model that is ready to run, with its packed weights. Executors on any threads may share it.
class Program {
 public:
  // Each node goes to the first of `backends` that supports it or its decomposition, or else to the
  // evaluator. Any valid graph will do, whatever passes have run. Throws Unimplemented, listing the
  // operators, if some node can run nowhere, and Unavailable if the first backend lacks its device.
  Program(std::unique_ptr<Model> model, std::vector<std::shared_ptr<const Backend>> backends,
          std::shared_ptr<const Evaluator> evaluator, const ProgramOptions& options);
  ~Program();

  // As it runs: with refused operators decomposed, with reorders, and with some weights packed.
  const Model& model() const;
  // Empty if there is no backend to fall back from.
  const std::vector<Fallback>& fallbacks() const;
  // Of the weights that kernels have packed so far, and keep beside the model's.
  size_t packed_bytes() const;
  // Of the weights that a run reads from end to end, in the forms that kernels have packed so far.
  size_t streamed_bytes() const;
  // Of the weights that lie on the device.
  size_t uploaded_bytes() const;
  // That of the first backend; null if it runs on the host.
  Device* device() const;

 private:
  friend class Executor;
  std::unique_ptr<const ProgramState> state_;
};

}  // namespace tenon
