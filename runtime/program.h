#pragma once

#include <memory>
#include <string>
#include <vector>

#include "eval/evaluator.h"
#include "ir/model.h"

namespace tenon {

class Backend;

// A node that the first backend refused.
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
};

// A model that is ready to run, with its packed weights. Executors on any threads may share it.
class Program {
 public:
  // Each node goes to the first of `backends` that supports it or its decomposition, or else to the
  // evaluator. Any valid graph will do, whatever passes have run. Throws Unimplemented, listing the
  // operators, if some node can run nowhere.
  Program(std::unique_ptr<Model> model, std::vector<std::shared_ptr<const Backend>> backends,
          std::shared_ptr<const Evaluator> evaluator, const ProgramOptions& options);
  ~Program();

  const Model& model() const;
  // Empty if there is no backend to fall back from.
  const std::vector<Fallback>& fallbacks() const;
};

}  // namespace tenon
