#include "verify/rounding_probe.h"

#include <algorithm>
#include <utility>

#include "support/error.h"
#include "verify/jitter.h"

namespace tenon {
namespace {

// An element that lies on a threshold crosses it in nearly every other run.
constexpr int64_t kRuns = 8;
constexpr int64_t kRunsOfSmallModel = 16;

}  // namespace

RoundingProbe::RoundingProbe(const Model& model, std::vector<Sample> samples, Arithmetic arithmetic,
                             ModelRunner runner, ModelRunner other)
    : model_(model),
      samples_(std::move(samples)),
      arithmetic_(arithmetic),
      runner_(std::move(runner)),
      other_(std::move(other)),
      runs_(samples_.size()) {}

void RoundingProbe::RunPlain() {
  if (std::ranges::none_of(samples_, [](const Sample& s) { return s.outputs.empty(); })) return;
  try {
    RunAll(runner_.Load(model_), samples_);
  } catch (const Error&) {
    if (!other_) throw;
    uses_other_ = true;
    RunAll(other_.Load(model_), samples_);
  }
}

const ModelRunner& RoundingProbe::runner() {
  RunPlain();
  return uses_other_ ? other_ : runner_;
}

const std::vector<Datum>& RoundingProbe::Plain(size_t sample) {
  RunPlain();
  return samples_[sample].outputs;
}

Scatter& RoundingProbe::ScatterOf(size_t sample, size_t output, size_t tensor) {
  return scatters_[{sample, output, tensor}];
}

std::vector<Datum> RoundingProbe::RunJittered(const NamedTensors& inputs, int64_t seed) {
  if (!loaded_ || loaded_->seed != seed) {
    loaded_.reset();
    Loaded next = {seed, uses_other_ ? WithJitteredWeights(model_, arithmetic_, seed)
                                     : Jittered(model_, arithmetic_, seed)};
    next.session = runner().Load(*next.model);
    loaded_ = std::move(next);
  }
  return loaded_->session(uses_other_ ? Jittered(inputs, arithmetic_, seed) : inputs, {});
}

bool RoundingProbe::Refine(size_t sample) {
  if (runs_[sample] == (IsSmall(model_) ? kRunsOfSmallModel : kRuns)) return false;
  const std::vector<Datum>& plain = Plain(sample);
  std::vector<Datum> jittered;
  try {
    jittered = RunJittered(samples_[sample].inputs, runs_[sample]++);
  } catch (const Error& error) {
    if (MayComeOfJitter(error)) return true;
    throw error.At("with its rounding jittered");
  }
  for (size_t output = 0; output < plain.size(); ++output) {
    const std::vector<Tensor> moved = TensorsOf(jittered[output]), still = TensorsOf(plain[output]);
    if (moved.size() != still.size()) ScatterOf(sample, output, 0).NoteOtherShape();
    for (size_t index = 0; index < std::min(moved.size(), still.size()); ++index)
      ScatterOf(sample, output, index).Add(moved[index], still[index]);
  }
  return true;
}

}  // namespace tenon
