// Measures how far a changed copy of a model is from the model, on its calibration data.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "facts/calibration.h"

namespace tenon::precision {

// An output's error is the L2 norm of its difference, as a share of its own, on its worst sample.
struct Errors {
  std::vector<double> by_output;
  // The largest of them, with room for another runtime's rounding to differ from ours.
  double bound = 0;

  double Largest() const;
};

// Most trials need only the *hard samples*, which are few: those that were the worst in a run over
// all of the data.
class ErrorMeter {
 public:
  ErrorMeter(const Model& model, const Calibration& calibration, const ModelRunner& runner);

  // Adds to the hard samples.
  Errors OnAllSamples(const Model& trial);
  Errors OnHardSamples(const Model& trial) const;
  // As `bound`. A search picks the trial whose roundings happen to fall well, so this also runs
  // twins of a hard sample, which differ from it just enough to be rounded otherwise.
  double BoundOnHardSamples(const Model& trial) const;
  // The elements that a trial on the hard samples reads and writes, as a measure of its time.
  int64_t Work() const;

 private:
  struct Sample {
    NamedTensors feeds;
    std::vector<Datum> expected;
    int64_t work = 0;
  };

  const Model& model_;
  const Calibration& calibration_;
  const ModelRunner& runner_;
  std::map<size_t, Sample> hard_;
  std::vector<Sample> twins_;
};

}  // namespace tenon::precision
