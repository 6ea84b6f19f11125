#include "facts/calibration.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/StringMap.h>

#include <cstring>
#include <vector>

#include "support/errors.h"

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

// An input with a single sample has it in every run.
std::vector<NamedTensors> RunsIn(const NamedTensors& feeds, const Graph& graph) {
  std::vector<NamedTensors> runs = {feeds};
  for (const Value* input : graph.inputs()) {
    const std::string& name = graph.input_ports()[input->index()].name;
    if (!feeds.contains(name)) continue;
    const std::vector<Tensor> samples = SamplesIn(feeds.at(name), input->type());
    if (runs.size() == 1) runs.resize(samples.size(), NamedTensors(runs[0]));
    if (samples.size() != 1 && samples.size() != runs.size()) {
      throw InvalidArgument("it has {} samples of '{}', but {} of another input", samples.size(),
                            name, runs.size());
    }
    for (size_t i = 0; i < runs.size(); ++i) runs[i][name] = samples[i % samples.size()];
  }
  return runs;
}

void ObserveRun(const Model& model, const ModelRunner& runner, const NamedTensors& feeds,
                Observations& observations) {
  // What runs is a copy, whose nodes keep their ids unless they were broken into pieces. The last
  // piece then has the whole's source name, and its result the name of the whole's.
  llvm::DenseMap<uint64_t, const Node*> by_id;
  llvm::StringMap<const Value*> by_name;
  for (const Node& node : model.graph().nodes()) {
    by_id[node.id()] = &node;
    for (const Value* result : node.outputs()) {
      if (!result->has_source_name()) continue;
      if (!by_name.try_emplace(result->name(), result).second) by_name[result->name()] = nullptr;
    }
  }
  runner(model, feeds, [&](const Value& value, const Tensor& tensor) {
    const Node* node = by_id.lookup(value.producer()->id());
    const Value* original = node ? node->output(value.index()) : by_name.lookup(value.name());
    if (original && tensor.size() > 0) observations.Record(*original, Interval::Of(tensor));
  });
  for (const Value* input : model.graph().inputs()) {
    const Port& port = model.graph().input_ports()[input->index()];
    const auto fed = feeds.find(port.name);
    observations.Record(*input,
                        Interval::Of(fed == feeds.end() ? port.default_value : fed->second));
  }
}

}  // namespace

const Interval* Observations::Find(const Value& value) const {
  if (value.constant() || value.graph()->parent()) return nullptr;
  const auto found = extents_.find(KeyOf(value));
  return found == extents_.end() ? nullptr : &found->second;
}

void Observations::Record(const Value& value, const Interval& extent) {
  Interval& known = extents_.try_emplace(KeyOf(value), extent).first->second;
  known = Hull(known, extent);
}

Calibration::Calibration(std::string name, std::function<NamedTensors()> read)
    : name_(std::move(name)), read_(std::move(read)) {}

std::shared_ptr<const Observations> Calibration::Observe(const Model& model,
                                                         const ModelRunner& runner) {
  if (model_ == &model && revision_ == model.revision()) return observations_;
  if (!runner) throw PreconditionNotMet("calibration needs a backend to run the model on");
  if (feeds_.empty()) feeds_ = read_();
  auto observations = std::make_shared<Observations>();
  try {
    for (const NamedTensors& feeds : RunsIn(feeds_, model.graph()))
      ObserveRun(model, runner, feeds, *observations);
  } catch (const Error& error) {
    throw error.At(Format("calibration data '{}'", name_));
  }
  model_ = &model;
  revision_ = model.revision();
  observations_ = std::move(observations);
  return observations_;
}

}  // namespace tenon
