#pragma once

#include <memory>
#include <vector>

#include "runtime/delegate.h"
#include "runtime/plan/schedule.h"
#include "runtime/program.h"
#include "runtime/weight_cache.h"

namespace tenon {

// All that executors share. Only the weight cache changes once the program is made.
struct ProgramState {
  std::unique_ptr<Model> model;
  std::vector<std::shared_ptr<const Backend>> backends;
  std::shared_ptr<const Evaluator> evaluator;
  // With the number of threads worked out, and a weight cache.
  ProgramOptions options;
  Schedule schedule;
  std::vector<Fallback> fallbacks;
  bool caches_launches = false;
  // Of the first backend; null if that runs on the host.
  Device* device = nullptr;
  std::vector<DelegatedCall> calls = {};

  WeightCache& weights() const { return *options.weights; }
};

}  // namespace tenon
