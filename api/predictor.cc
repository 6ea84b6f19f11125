#include "api/predictor.h"

#include <utility>

#include "api/feeds.h"
#include "api/make_job.h"
#include "api/partition.h"
#include "api/program_set.h"
#include "api/tensor_slot.h"
#include "api/verification.h"
#include "support/make_error.h"

namespace tenon {

Predictor::Predictor(const Job& job) : Predictor(std::make_shared<ProgramSet>(job)) {}

Predictor::Predictor(std::shared_ptr<ProgramSet> programs)
    : programs_(std::move(programs)),
      program_(programs_->first()),
      executor_(std::make_unique<Executor>(program_)) {
  const Graph& graph = program_->model().graph();
  for (const Value* input : graph.inputs())
    inputs_.push_back({{}, input->dtype(), input->type().FixedShape()});
  for (const Value* output : graph.outputs())
    outputs_.push_back({{}, output->dtype(), output->type().FixedShape()});
}

Predictor::~Predictor() = default;

std::vector<std::string> Predictor::GetInputNames() const {
  return NamesOf(programs_->first()->model().graph().input_ports());
}

std::vector<std::string> Predictor::GetOutputNames() const {
  return NamesOf(programs_->first()->model().graph().output_ports());
}

std::unique_ptr<TensorHandle> Predictor::GetInputHandle(const std::string& name) {
  const size_t index = PortIndex(program_->model().graph().input_ports(), name, "input");
  return std::unique_ptr<TensorHandle>(new TensorHandle(name, inputs_[index], *this));
}

std::unique_ptr<TensorHandle> Predictor::GetOutputHandle(const std::string& name) {
  const size_t index = PortIndex(program_->model().graph().output_ports(), name, "output");
  return std::unique_ptr<TensorHandle>(new TensorHandle(name, outputs_[index], *this));
}

void Predictor::PrepareFor(const Shapes& shapes) {
  if (programs_->Suits(*program_, shapes)) return;
  Wait();
  program_ = programs_->For(shapes);
  ReleaseMemory();
}

void Predictor::ForgetOutputs() {
  for (TensorHandle::Slot& slot : outputs_) {
    slot.value = {};
    slot.owns_host = false;
  }
}

void Predictor::Wait() try {
  if (stream_) executor_->Wait();
} catch (const Error& error) {
  // A refusal to wait during a capture says nothing against the outputs.
  if (error.category() != ErrorCategory::kPreconditionNotMet) ForgetOutputs();
  throw;
}

bool Predictor::Run() {
  // A failed run must not leave the last run's results to be taken for its own.
  ForgetOutputs();
  const std::vector<Port>& ports = programs_->first()->model().graph().input_ports();
  std::vector<Located> inputs;
  Shapes shapes;
  for (const TensorHandle::Slot& slot : inputs_) {
    if (slot.shape) shapes[ports[inputs.size()].name] = *slot.shape;
    inputs.push_back(slot.value);
  }
  PrepareFor(shapes);
  std::vector<Located> outputs = executor_->RunInPlace(inputs, {observer_, profile_});
  for (size_t i = 0; i < outputs.size(); ++i) outputs_[i].value = std::move(outputs[i]);
  return true;
}

NamedTensors Predictor::Run(const NamedTensors& inputs) {
  PrepareFor(ShapesOf(inputs));
  const Graph& graph = program_->model().graph();
  return NameOutputs(graph, executor_->Run(OrderInputs(graph, inputs), {observer_, profile_}));
}

std::vector<Datum> Predictor::RunInOrder(const std::vector<Datum>& inputs) {
  const std::vector<Port>& ports = programs_->first()->model().graph().input_ports();
  if (inputs.size() != ports.size())
    throw InvalidArgument("the model has {} inputs, not {}", ports.size(), inputs.size());
  Shapes shapes;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (inputs[i].IsTensor()) shapes[ports[i].name] = inputs[i].tensor().shape();
  }
  PrepareFor(shapes);
  return executor_->Run(inputs, {observer_, profile_});
}

void Predictor::SetStream(void* stream) {
  if (stream == stream_) return;
  Wait();
  stream_ = stream;
  ReleaseMemory();
}

void Predictor::ReleaseMemory() {
  Wait();
  // Results may still be on their way, on the stream that is about to go.
  for (TensorHandle::Slot& slot : outputs_) executor_->ToHost(slot.value);
  executor_ = std::make_unique<Executor>(program_, stream_);
}

const Report& Predictor::report() const { return programs_->report(); }

std::unique_ptr<Predictor> Predictor::Clone() const {
  return std::unique_ptr<Predictor>(new Predictor(programs_));
}

std::shared_ptr<Predictor> CreatePredictor(const Config& config) {
  Job job = MakeJob(config, DefaultRunTarget(config.model_path()));
  job.wants_program = true;
  Verification verification(job, CheckOptionsOf(config));
  RunStages(job);
  verification.CheckProgram();
  return std::make_shared<Predictor>(job);
}

}  // namespace tenon
