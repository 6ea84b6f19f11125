// The outputs of a model before any pass, and the judging of what the passes made of it.
#pragma once

#include <functional>
#include <string>
#include <unordered_set>
#include <vector>

#include "support/error.h"
#include "verify/samples.h"
#include "verify/tensor_difference.h"

namespace tenon {

struct CheckOptions {
  // Inputs are made up if there are none.
  std::vector<Sample> data = {};
  ToleranceRequest tolerance = {};
  // Told what is under way, for a progress line. May be empty.
  std::function<void(const std::string&)> progress = {};

  void Announce(const std::string& activity) const {
    if (progress) progress(activity);
  }
};

// The values of the main graph that depend on a random operator.
std::unordered_set<const Value*> RandomValues(const Model& model);

// Why a comparison of outputs that have no values is not a success.
Error NothingToCompare();

class Oracle {
 public:
  using Candidate = std::function<std::vector<Datum>(const NamedTensors&)>;

  // Runs `original`, and keeps no reference to it. `requested` is the arithmetic that the passes
  // are asked to bring about: what a candidate does unasked never loosens its own tolerance.
  // Throws if the model cannot be run, or if every output is random, empty or all NaN.
  Oracle(const Model& original, ModelRunner runner, const CheckOptions& options,
         Arithmetic requested = Arithmetic::kFloat32);

  // Stops at the first sample that differs. A candidate that fails to run differs too, unless it
  // lacks a kernel or memory: those errors are thrown, since they say nothing of its outputs.
  Difference Judge(const Model& model) const;
  Difference Judge(const Graph& interface, const Candidate& run) const;

  const std::vector<Sample>& samples() const { return samples_; }
  const Tolerance& tolerance() const { return tolerance_; }
  // The names of the outputs that are compared, and of those that are random and so are not.
  std::vector<std::string> compared() const { return Names(false); }
  std::vector<std::string> not_compared() const { return Names(true); }

 private:
  struct Output {
    std::string name;
    bool random;
  };

  void ExpectValues() const;
  std::vector<std::string> Names(bool random) const;

  ModelRunner runner_;
  Tolerance tolerance_;
  std::vector<Output> outputs_;
  std::vector<Sample> samples_;
};

}  // namespace tenon
