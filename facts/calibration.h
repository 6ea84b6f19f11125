// What the values of a model are on typical inputs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "eval/runner.h"
#include "facts/interval.h"

namespace tenon {

// The extent of each input and result of a main graph, over some runs.
class Observations {
 public:
  // Null for a value that was not seen: one in a nested graph, or one made after the runs.
  const Interval* Find(const Value& value) const;
  void Record(const Value& value, const Interval& extent);

 private:
  // By producer's id and position, which a copy of the model keeps.
  std::map<std::pair<uint64_t, size_t>, Interval> extents_;
};

// One job's calibration data. It runs a model only when asked, and again only if that has changed.
class Calibration {
 public:
  // `name` is for errors; `read` is called when the data is first needed. Data that is several
  // times as long as an input's fixed first axis, or has one more axis in front, is several
  // samples.
  Calibration(std::string name, std::function<NamedTensors()> read);

  // Errors name the data.
  std::shared_ptr<const Observations> Observe(const Model& model, const ModelRunner& runner);

 private:
  std::string name_;
  std::function<NamedTensors()> read_;
  NamedTensors feeds_;
  const Model* model_ = nullptr;
  uint64_t revision_ = 0;
  std::shared_ptr<const Observations> observations_;
};

}  // namespace tenon
