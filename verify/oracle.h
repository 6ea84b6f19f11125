// The outputs of a model before any pass, and the judging of what the passes made of it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "verify/draws.h"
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

// Unless the user gives a tolerance, an output may be off by a few times as much as the original's
// own moves when its rounding is jittered (verify/jitter.h). Jittered runs are made as they are
// needed, up to a fixed number, so a candidate decides how many are made but not what passes.
class Oracle {
 public:
  using Candidate = std::function<std::vector<Datum>(const NamedTensors&)>;

  // Another runtime than tenon.
  struct Outsider {
    // Runs the file that the model was read from. It throws if it cannot, at once or on a run.
    std::function<Candidate(const PinnedModel&)> source;
    // Runs any model, for one that tenon cannot.
    ModelRunner runner;
  };

  // Runs `original`, and keeps a copy of it. `requested` is the arithmetic that the passes are
  // asked to bring about: what a candidate does unasked never loosens its own tolerance.
  // Throws if the model cannot be run, or if every output is random, empty or all NaN.
  Oracle(const Model& original, ModelRunner runner, const CheckOptions& options,
         Arithmetic requested = Arithmetic::kFloat32, const Outsider& outsider = {});
  Oracle(Oracle&&) noexcept;
  ~Oracle();

  // Both stop at the first sample that differs. A candidate that fails to run differs too, unless
  // it lacks a kernel or memory: those errors are thrown, since they say nothing of its outputs.
  // The first compares tenon's runs of both models, so that what the outsider does differently is
  // laid to no pass.
  Difference Judge(const Model& model) const;
  // The candidate must have the same draws. `by_tenon`, if given, runs it on the samples that the
  // outsider did not run. Without it, a last sample outside the model's domain is left out.
  Difference Judge(const Graph& interface, const Candidate& run,
                   const Candidate& by_tenon = {}) const;

  // Their outputs are the outsider's, where it ran them.
  const std::vector<Sample>& samples() const;
  // The first so many are ordinary. The others are variations (verify/variations.h).
  size_t usual_count() const;
  // On the first so many, every tensor of a right result is near the original's.
  size_t comparable_count() const;
  const PinnedModel& original() const;
  const Draws& draws() const;
  bool has_outsider() const;
  // Whether there is an outsider, and tenon ran that sample in its place.
  bool IsLeftToTenon(size_t sample) const;
  // Why the outsider that was given did not run the source.
  const std::string& refusal() const;
  // "measured", or what the user gave.
  std::string ToleranceText() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tenon
