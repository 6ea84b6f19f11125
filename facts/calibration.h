// What the values of a model are on typical inputs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "eval/runner.h"
#include "ops/interval.h"
#include "support/logger.h"

namespace tenon {

// A main graph's input or result, by its producer's id and its position. A copy of the model keeps
// both.
using ValueKey = std::pair<uint64_t, size_t>;
ValueKey KeyOf(const Value& value);

// What the elements of one value were.
struct Observation {
  static Observation Of(const Tensor& tensor);

  Interval extent;
  // Of floats: the largest finite magnitude, and the smallest above zero.
  double peak = 0;
  double least = kUnbounded;
};

// The inputs and results of a main graph, over some runs.
class Observations {
 public:
  // Null for a value that was not seen: one in a nested graph, or one made after the runs.
  const Observation* Find(const Value& value) const;
  // The peak of a float32 value. If its node ran in pieces, their results count too.
  std::optional<double> PeakWithPieces(const Value& value) const;

  void Record(const Value& value, const Observation& seen);
  void RecordPiece(const std::string& source_name, double peak);

 private:
  std::map<ValueKey, Observation> values_;
  // By the source name of the node that was broken into them.
  std::map<std::string, double> piece_peaks_;
};

// Typical inputs, in batches that are read one at a time, and as often as they are needed.
struct CalibrationData {
  // For errors and progress.
  std::string name;
  std::function<size_t()> count;
  std::function<NamedTensors(size_t index)> read;
  // What errors call a batch. May be empty if there is only one.
  std::function<std::string(size_t index)> batch_name = {};
};

// One job's calibration data. It runs a model only when asked, and again only if that has new
// nodes.
class Calibration {
 public:
  // Progress goes to `logger`, as information.
  explicit Calibration(CalibrationData data, Logger logger = {});
  // Of one batch.
  Calibration(std::string name, std::function<NamedTensors()> read);

  const std::string& name() const { return data_.name; }

  void SetLogger(Logger logger) { logger_ = std::move(logger); }
  void ReportProgress(std::string_view activity) const { logger_.Info(activity); }

  // Gives `visit` the feeds of each run in turn, with its index, for as long as that returns true.
  // A batch that is several times as long as an input's fixed first axis, or has one more axis in
  // front, is several samples. Progress is called `activity`. Errors name the batch, those of
  // `visit` too, and a NaN in the data is one.
  void ForEachSample(const Graph& graph, std::string_view activity,
                     const std::function<bool(size_t, const NamedTensors&)>& visit) const;
  // At most `limit` of the samples, spread evenly over the data.
  std::vector<NamedTensors> Samples(const Graph& graph, size_t limit = SIZE_MAX) const;
  // Runs the model on every sample, and shows `observer` each input and result that is not empty.
  // `pieces`, if given, sees the results of the pieces into which nodes were broken to run.
  void Watch(const Model& model, const ModelRunner& runner, const ValueObserver& observer,
             const ValueObserver& pieces = {}) const;
  std::shared_ptr<const Observations> Observe(const Model& model, const ModelRunner& runner);

 private:
  CalibrationData data_;
  Logger logger_;
  const Model* model_ = nullptr;
  uint64_t next_node_id_ = 0;
  std::shared_ptr<const Observations> observations_;
};

}  // namespace tenon
