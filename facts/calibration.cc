#include "facts/calibration.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/StringMap.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "facts/magnitudes.h"
#include "support/make_error.h"

namespace tenon {
namespace {

std::pair<uint64_t, size_t> KeyOf(const Value& value) {
  return {value.producer() ? value.producer()->id() : UINT64_MAX, value.index()};
}

// `data` as one or more tensors that suit `type`. What does not suit is left for the run to refuse.
std::vector<Tensor> SamplesIn(const Tensor& data, const Type& type) {
  if (!IsComputable(data.dtype()) || data.size() == 0 || !type.HasRank()) return {data};
  Ints shape = data.shape();
  if (data.rank() == type.rank() + 1) {
    shape.erase(shape.begin());
  } else if (const Dim batch = type.dim(0); data.rank() == type.rank() && batch.IsNumber() &&
                                            batch.number() > 0 && shape[0] % batch.number() == 0) {
    shape[0] = batch.number();
  }
  if (shape == data.shape()) return {data};
  std::vector<Tensor> samples(data.size() / ElementCount(shape));
  for (size_t i = 0; i < samples.size(); ++i) {
    samples[i] = Tensor::Allocate(data.dtype(), shape);
    const size_t bytes = samples[i].byte_size();
    std::memcpy(samples[i].mutable_bytes(), data.bytes() + i * bytes, bytes);
  }
  return samples;
}

void ObserveRuns(const Model& model, const ModelRunner& runner,
                 const std::vector<NamedTensors>& runs, Observations& observations) {
  // What runs is a copy, whose nodes keep their ids unless they were broken into pieces. Each piece
  // then has the whole's source name, and the last one's result has the name of the whole's.
  llvm::DenseMap<uint64_t, const Node*> by_id;
  llvm::StringMap<const Value*> by_name;
  for (const Node& node : model.graph().nodes()) {
    by_id[node.id()] = &node;
    for (const Value* result : node.outputs()) {
      if (!result->has_source_name()) continue;
      if (!by_name.try_emplace(result->name(), result).second) by_name[result->name()] = nullptr;
    }
  }
  const ValueObserver observe = [&](const Value& value, const Tensor& tensor) {
    if (tensor.size() == 0) return;
    const Observation seen = Observation::Of(tensor);
    const Node& producer = *value.producer();
    if (const Node* node = by_id.lookup(producer.id()))
      return observations.Record(*node->output(value.index()), seen);
    if (const Value* whole = by_name.lookup(value.name())) observations.Record(*whole, seen);
    if (tensor.dtype() == DType::kFloat32 && !producer.Is("tenon.Reorder"))
      observations.RecordPiece(producer.source_name(), seen.peak);
  };
  for (const NamedTensors& feeds : runs) {
    runner(model, feeds, observe);
    for (const Value* input : model.graph().inputs()) {
      const Port& port = model.graph().input_ports()[input->index()];
      const auto fed = feeds.find(port.name);
      observations.Record(*input,
                          Observation::Of(fed == feeds.end() ? port.default_value : fed->second));
    }
  }
}

}  // namespace

Observation Observation::Of(const Tensor& tensor) {
  if (!IsComputable(tensor.dtype()) || !IsFloat(tensor.dtype())) return {Interval::Of(tensor)};
  const Tensor floats = tensor.Cast(DType::kFloat32);
  return {Interval::Of(tensor), LargestMagnitude(floats), SmallestMagnitudeAbove(floats, 0)};
}

const Observation* Observations::Find(const Value& value) const {
  if (value.constant() || value.graph()->parent()) return nullptr;
  const auto found = values_.find(KeyOf(value));
  return found == values_.end() ? nullptr : &found->second;
}

std::optional<double> Observations::PeakWithPieces(const Value& value) const {
  if (value.dtype() != DType::kFloat32) return std::nullopt;
  const Observation* own = Find(value);
  const auto pieces =
      value.producer() ? piece_peaks_.find(value.producer()->source_name()) : piece_peaks_.end();
  if (pieces != piece_peaks_.end()) return std::max(pieces->second, own ? own->peak : 0);
  return own ? std::optional(own->peak) : std::nullopt;
}

void Observations::Record(const Value& value, const Observation& seen) {
  Observation& known = values_.try_emplace(KeyOf(value), seen).first->second;
  known = {Hull(known.extent, seen.extent), std::max(known.peak, seen.peak),
           std::min(known.least, seen.least)};
}

void Observations::RecordPiece(const std::string& source_name, double peak) {
  double& known = piece_peaks_[source_name];
  known = std::max(known, peak);
}

Calibration::Calibration(std::string name, std::function<NamedTensors()> read)
    : data_{std::move(name), [] { return 1; },
            [read = std::move(read)](size_t) { return read(); }} {}

Calibration::Calibration(CalibrationData data, Logger logger)
    : data_(std::move(data)), logger_(std::move(logger)) {}

// An input with a single sample has it in every run.
std::vector<NamedTensors> Calibration::Samples(const Graph& graph) {
  const NamedTensors feeds_ = data_.read(0);
  std::vector<NamedTensors> runs = {feeds_};
  for (const Value* input : graph.inputs()) {
    const std::string& name = graph.input_ports()[input->index()].name;
    if (!feeds_.contains(name)) continue;
    const std::vector<Tensor> samples = SamplesIn(feeds_.at(name), input->type());
    if (runs.size() == 1 && samples.size() > 1) runs.resize(samples.size(), NamedTensors(runs[0]));
    if (samples.size() != 1 && samples.size() != runs.size()) {
      throw InvalidArgument(
          "calibration data '{}': it has {} samples of '{}', but {} of another input", data_.name,
          samples.size(), name, runs.size());
    }
    for (size_t i = 0; i < runs.size(); ++i) runs[i][name] = samples[i % samples.size()];
  }
  return runs;
}

std::shared_ptr<const Observations> Calibration::Observe(const Model& model,
                                                         const ModelRunner& runner) {
  // No rewrite changes what a node that it keeps computes.
  if (model_ == &model && next_node_id_ == model.next_node_id()) return observations_;
  if (!runner) throw PreconditionNotMet("calibration needs a backend to run the model on");
  const std::vector<NamedTensors> runs = Samples(model.graph());
  auto observations = std::make_shared<Observations>();
  try {
    ObserveRuns(model, runner, runs, *observations);
  } catch (const Error& error) {
    throw error.At(Format("calibration data '{}'", data_.name));
  }
  model_ = &model;
  next_node_id_ = model.next_node_id();
  observations_ = std::move(observations);
  return observations_;
}

}  // namespace tenon
