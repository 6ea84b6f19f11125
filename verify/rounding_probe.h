#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "verify/samples.h"
#include "verify/scatter.h"

namespace tenon {

// Measures how rounding moves a model's outputs on some samples, one jittered run at a time.
class RoundingProbe {
 public:
  // It refers to the model. The outputs of the samples are `runner`'s or none. `other` may be
  // empty; it is used if `runner` cannot run the model.
  RoundingProbe(const Model& model, std::vector<Sample> samples, Arithmetic arithmetic,
                ModelRunner runner, ModelRunner other);

  // The runner that it measures with, and that runner's outputs. These throw if neither runs.
  const ModelRunner& runner();
  const std::vector<Datum>& Plain(size_t sample);

  // Of one of an output's tensors (see TensorsOf), over the runs so far.
  Scatter& ScatterOf(size_t sample, size_t output, size_t tensor);
  // Makes one more run; false if it has made them all.
  bool Refine(size_t sample);
  // Frees the jittered weights.
  void Rest() { loaded_.reset(); }

 private:
  struct Loaded {
    int64_t seed;
    std::unique_ptr<Model> model;
    ModelRunner::Session session = {};
  };

  void RunPlain();
  std::vector<Datum> RunJittered(const NamedTensors& inputs, int64_t seed);

  const Model& model_;
  std::vector<Sample> samples_;
  Arithmetic arithmetic_;
  ModelRunner runner_;
  ModelRunner other_;
  bool uses_other_ = false;
  std::vector<int64_t> runs_;
  std::map<std::array<size_t, 3>, Scatter> scatters_;
  std::optional<Loaded> loaded_;
};

}  // namespace tenon
