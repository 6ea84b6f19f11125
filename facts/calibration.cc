#include "facts/calibration.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/StringMap.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>
#include <vector>

#include "facts/magnitudes.h"
#include "support/make_error.h"
#include "support/stopwatch.h"

namespace tenon {
namespace {

// The shape of each sample in `data`, for an input of `type`. What does not suit it is one sample,
// which is left for the run to refuse.
Ints SampleShape(const Tensor& data, const Type& type) {
  Ints shape = data.shape();
  if (!IsComputable(data.dtype()) || data.size() == 0 || !type.HasRank()) return shape;
  if (data.rank() == type.rank() + 1) {
    shape.erase(shape.begin());
  } else if (const Dim batch = type.dim(0); data.rank() == type.rank() && batch.IsNumber() &&
                                            batch.number() > 0 && shape[0] % batch.number() == 0) {
    shape[0] = batch.number();
  }
  return shape;
}

void RefuseNan(const std::string& name, const Tensor& data) {
  if (!IsFloat(data.dtype())) return;
  const Tensor floats = data.Cast(DType::kFloat32);
  const std::span values(floats.data<float>(), floats.size());
  const auto nan = std::ranges::find_if(values, [](float x) { return std::isnan(x); });
  if (nan != values.end())
    throw InvalidArgument("'{}' has a NaN at element {}", name, nan - values.begin());
}

// The samples in one batch. An input with a single sample has it in every run.
class Batch {
 public:
  Batch(NamedTensors feeds, const Graph& graph) : feeds_(std::move(feeds)) {
    for (const Value* input : graph.inputs()) {
      const std::string& name = graph.input_ports()[input->index()].name;
      if (!feeds_.contains(name)) continue;
      const Tensor& data = feeds_.at(name);
      RefuseNan(name, data);
      const Ints shape = SampleShape(data, input->type());
      if (shape == data.shape()) continue;
      shapes_[name] = shape;
      const size_t count = data.size() / ElementCount(shape);
      if (count != 1 && size_ != 1 && count != size_)
        throw InvalidArgument("it has {} samples of '{}', but {} of another input", count, name,
                              size_);
      size_ = std::max(size_, count);
    }
  }

  size_t size() const { return size_; }

  NamedTensors Sample(size_t index) const {
    NamedTensors sample = feeds_;
    for (const auto& [name, shape] : shapes_) {
      const Tensor& data = feeds_.at(name);
      Tensor& part = sample[name] = Tensor::Allocate(data.dtype(), shape);
      const size_t bytes = part.byte_size();
      std::memcpy(part.mutable_bytes(), data.bytes() + index * bytes % data.byte_size(), bytes);
    }
    return sample;
  }

 private:
  NamedTensors feeds_;
  // Of the inputs that are cut into samples.
  std::map<std::string, Ints> shapes_;
  size_t size_ = 1;
};

}  // namespace

ValueKey KeyOf(const Value& value) {
  return {value.producer() ? value.producer()->id() : UINT64_MAX, value.index()};
}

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

void Calibration::ForEachSample(
    const Graph& graph, std::string_view activity,
    const std::function<bool(size_t, const NamedTensors&)>& visit) const {
  constexpr double kMsBetweenReports = 1000;
  const size_t batches = data_.count();
  if (batches == 0) throw InvalidArgument("calibration data '{}' is empty", name());
  Stopwatch since_report;
  for (size_t number = 0, index = 0; number < batches; ++number) {
    NamedTensors feeds = data_.read(number);
    try {
      const Batch batch(std::move(feeds), graph);
      for (size_t within = 0; within < batch.size(); ++within, ++index) {
        if (index == 0 || since_report.ms() > kMsBetweenReports) {
          ReportProgress(Format("{}: {}", activity,
                                batches > 1 ? Format("batch {} of {}", number + 1, batches)
                                            : Format("sample {} of {}", within + 1, batch.size())));
          since_report = {};
        }
        if (!visit(index, batch.Sample(within))) return;
      }
    } catch (const Error& error) {
      throw error.At(
          Format("calibration data '{}'", data_.batch_name ? data_.batch_name(number) : name()));
    }
  }
}

std::vector<NamedTensors> Calibration::Samples(const Graph& graph, size_t limit) const {
  size_t count = 0;
  ForEachSample(graph, "reading", [&](size_t, const NamedTensors&) { return ++count > 0; });
  limit = std::min(limit, count);
  std::vector<NamedTensors> samples;
  ForEachSample(graph, "reading", [&](size_t index, const NamedTensors& feeds) {
    if (limit > 0 && index == samples.size() * count / limit) samples.push_back(feeds);
    return samples.size() < limit;
  });
  return samples;
}

void Calibration::Watch(const Model& model, const ModelRunner& runner,
                        const ValueObserver& observer, const ValueObserver& pieces) const {
  if (!runner) throw PreconditionNotMet("calibration needs a backend to run the model on");
  // What runs is a copy, whose nodes keep their ids unless they were broken into pieces. Each piece
  // then has the whole's source name, and the last one's result has the name of the whole's.
  const Graph& graph = model.graph();
  llvm::DenseMap<uint64_t, const Node*> by_id;
  llvm::StringMap<const Value*> by_name;
  for (const Node& node : graph.nodes()) {
    by_id[node.id()] = &node;
    for (const Value* result : node.outputs()) {
      if (!result->has_source_name()) continue;
      if (!by_name.try_emplace(result->name(), result).second) by_name[result->name()] = nullptr;
    }
  }
  const ValueObserver relay = [&](const Value& value, const Tensor& tensor) {
    if (tensor.size() == 0) return;
    if (const Node* node = by_id.lookup(value.producer()->id()))
      return observer(*node->output(value.index()), tensor);
    if (const Value* whole = by_name.lookup(value.name())) observer(*whole, tensor);
    if (pieces) pieces(value, tensor);
  };
  ModelRunner::Session session;
  ForEachSample(graph, "calibrating", [&](size_t, const NamedTensors& feeds) {
    if (!session) session = runner.Load(model);
    session(feeds, relay);
    for (const Value* input : graph.inputs()) {
      const Port& port = graph.input_ports()[input->index()];
      const Tensor& fed = feeds.contains(port.name) ? feeds.at(port.name) : port.default_value;
      if (fed.size() > 0) observer(*input, fed);
    }
    return true;
  });
}

std::shared_ptr<const Observations> Calibration::Observe(const Model& model,
                                                         const ModelRunner& runner) {
  // No rewrite changes what a node that it keeps computes.
  if (model_ == &model && next_node_id_ == model.next_node_id()) return observations_;
  auto observations = std::make_shared<Observations>();
  Watch(
      model, runner,
      [&](const Value& value, const Tensor& tensor) {
        observations->Record(value, Observation::Of(tensor));
      },
      [&](const Value& value, const Tensor& tensor) {
        const Node& piece = *value.producer();
        if (tensor.dtype() == DType::kFloat32 && !piece.Is("tenon.Reorder"))
          observations->RecordPiece(piece.source_name(), LargestMagnitude(tensor));
      });
  model_ = &model;
  next_node_id_ = model.next_node_id();
  observations_ = std::move(observations);
  return observations_;
}

}  // namespace tenon
