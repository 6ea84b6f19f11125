// Finds one rewrite that takes a good model to a bad one, by halving the number that may be made.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pass_manager/pass_manager.h"
#include "verify/oracle.h"

namespace tenon {

struct Culprit {
  // Counted from 1, over the whole pipeline.
  uint64_t rewrite = 0;
  std::string pass;
  // The source model's name for the last node of the match, and its operator.
  std::string node;
  std::string op;
  Difference difference;
  // The model just before the rewrite, and the ids of the nodes in it that the rewrite replaced.
  std::unique_ptr<Model> before;
  std::vector<uint64_t> node_ids;
};

struct Bisection {
  // Of the whole pipeline.
  uint64_t rewrites = 0;
  double max_error = 0;
  // How many models were judged.
  int runs = 0;
  // Empty if the pipeline's result is good.
  std::optional<Culprit> culprit;
};

// Runs the passes on a model, under an observer.
using PassRunner = std::function<void(Model&, PassObserver&)>;
// A model is bad if this finds a problem, or throws.
using ModelJudge = std::function<Difference(const Model&)>;

// The first of `judges` that rejects the pipeline's result guides the search, so the quickest
// should come first. A pass that throws or leaves a malformed graph counts as a bad result.
// Throws PreconditionNotMet if the model is bad with no rewrite at all.
Bisection BisectRewrites(const Model& original, const PassRunner& run_passes,
                         const std::vector<ModelJudge>& judges, const CheckOptions& options);

}  // namespace tenon
