#include "api/predictor.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "api/feeds.h"
#include "api/make_job.h"
#include "runtime/executor.h"
#include "support/errors.h"

namespace tenon {

struct TensorHandle::Slot {
  Datum value;
  DType dtype;
  // From Reshape, or else from the model.
  std::optional<Ints> shape;
};

void TensorHandle::Reshape(const Ints& shape) {
  if (slot_.shape != shape) slot_.value = Datum();
  slot_.shape = shape;
}

void TensorHandle::Set(Tensor tensor) {
  slot_.shape = tensor.shape();
  slot_.value = std::move(tensor);
}

const Tensor& TensorHandle::tensor() const {
  if (slot_.value.IsNone()) {
    throw PreconditionNotMet("'{}' has no value yet", name_)
        .WithHint("An input has one once it is set, and an output after Run.");
  }
  return slot_.value.tensor();
}

Ints TensorHandle::shape() const {
  return slot_.value.IsNone() && slot_.shape ? *slot_.shape : tensor().shape();
}

DType TensorHandle::type() const {
  return slot_.value.IsNone() ? slot_.dtype : slot_.value.dtype();
}

void TensorHandle::CopyFrom(DType dtype, const void* values) {
  if (dtype != slot_.dtype) {
    throw InvalidArgument("input '{}' is {}, but is given {}", name_, ToString(slot_.dtype),
                          ToString(dtype));
  }
  if (!slot_.shape)
    throw PreconditionNotMet("the shape of input '{}' is not known", name_)
        .WithHint("Call Reshape first.");
  try {
    Tensor copy = Tensor::Allocate(dtype, *slot_.shape);
    std::copy_n(static_cast<const std::byte*>(values), copy.byte_size(), copy.mutable_bytes());
    slot_.value = std::move(copy);
  } catch (const Error& error) {
    throw error.At(Format("input '{}'", name_));
  }
}

void TensorHandle::CopyTo(DType dtype, void* values) const {
  if (dtype != tensor().dtype()) {
    throw InvalidArgument("'{}' is {}, and cannot be copied to {}", name_,
                          ToString(tensor().dtype()), ToString(dtype));
  }
  std::copy_n(tensor().bytes(), tensor().byte_size(), static_cast<std::byte*>(values));
}

namespace {

std::vector<std::string> NamesOf(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

}  // namespace

Predictor::Predictor(const Job& job)
    : Predictor(job.program, std::make_shared<const Report>(job.report)) {}

Predictor::Predictor(std::shared_ptr<const Program> program, std::shared_ptr<const Report> report)
    : program_(std::move(program)),
      report_(std::move(report)),
      executor_(std::make_unique<Executor>(program_)) {
  const Graph& graph = program_->model().graph();
  for (const Value* input : graph.inputs())
    inputs_.push_back({{}, input->dtype(), input->type().FixedShape()});
  for (const Value* output : graph.outputs())
    outputs_.push_back({{}, output->dtype(), output->type().FixedShape()});
}

Predictor::~Predictor() = default;

std::vector<std::string> Predictor::GetInputNames() const {
  return NamesOf(program_->model().graph().input_ports());
}

std::vector<std::string> Predictor::GetOutputNames() const {
  return NamesOf(program_->model().graph().output_ports());
}

std::unique_ptr<TensorHandle> Predictor::GetInputHandle(const std::string& name) {
  const size_t index = PortIndex(program_->model().graph().input_ports(), name, "input");
  return std::unique_ptr<TensorHandle>(new TensorHandle(name, inputs_[index]));
}

std::unique_ptr<TensorHandle> Predictor::GetOutputHandle(const std::string& name) {
  const size_t index = PortIndex(program_->model().graph().output_ports(), name, "output");
  return std::unique_ptr<TensorHandle>(new TensorHandle(name, outputs_[index]));
}

bool Predictor::Run() {
  std::vector<Datum> inputs;
  for (const TensorHandle::Slot& slot : inputs_) inputs.push_back(slot.value);
  // A failed run must not leave the last run's results to be taken for its own.
  for (TensorHandle::Slot& slot : outputs_) slot.value = Datum();
  std::vector<Datum> outputs = executor_->Run(inputs);
  for (size_t i = 0; i < outputs.size(); ++i) outputs_[i].value = std::move(outputs[i]);
  return true;
}

NamedTensors Predictor::Run(const NamedTensors& inputs) {
  const Graph& graph = program_->model().graph();
  return NameOutputs(graph, executor_->Run(OrderInputs(graph, inputs)));
}

std::unique_ptr<Predictor> Predictor::Clone() const {
  return std::unique_ptr<Predictor>(new Predictor(program_, report_));
}

std::shared_ptr<Predictor> CreatePredictor(const Config& config) {
  Job job = MakeJob(config, "cpu");
  job.wants_program = true;
  RunStages(job);
  return std::make_shared<Predictor>(job);
}

}  // namespace tenon
