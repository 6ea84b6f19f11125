#include "runtime/executor.h"

#include <llvm/ADT/ScopeExit.h>

#include <algorithm>
#include <new>
#include <utility>

#include "ops/control/loop_form.h"
#include "ops/op_def.h"
#include "runtime/growing_tensor.h"
#include "runtime/inputs.h"
#include "runtime/lowering/layout.h"
#include "runtime/plan/arena.h"
#include "runtime/plan/plan_growth.h"
#include "runtime/plan/plan_runner.h"
#include "runtime/self_sizing_backend.h"
#include "support/interrupts.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// Whether `tensor` has room to grow, though it continues no input that was fed back. That is so of
// what a Loop gathers with Concat.
bool HasIdleRoom(const Tensor& tensor, std::span<const Located> inputs) {
  const GrowingTensor* growing = GrowingTensor::Of(tensor);
  if (!growing || !growing->has_room()) return false;
  return std::ranges::none_of(inputs, [&, axis = growing->room().axis](const Located& input) {
    if (!input.host.IsTensor() || !GrowingTensor::Of(input.host.tensor())) return false;
    Ints shape = input.host.tensor().shape();
    if (axis < std::ssize(shape)) shape[axis] = tensor.dim(axis);
    return shape == tensor.shape();
  });
}

// Copies the results that lie in an input's bytes, which the caller may refill for the next run,
// and those with idle room, which the caller could not write to.
void DetachFromInputs(std::vector<Located>& results, std::span<const Located> inputs) {
  std::vector<const std::byte*> lent;
  const auto lend = [&](const Tensor& tensor) {
    const GrowingTensor* growing = GrowingTensor::Of(tensor);
    if (!growing || !growing->has_room()) lent.push_back(tensor.bytes());
  };
  for (const auto& [input, on_device] : inputs) {
    if (input.IsTensor()) lend(input.tensor());
    if (!input.IsSequence()) continue;
    for (const Tensor& element : input.sequence()) lend(element);
  }
  std::sort(lent.begin(), lent.end());
  const auto needs_copy = [&](const Tensor& tensor) {
    return std::ranges::binary_search(lent, FirstByte(tensor)) || HasIdleRoom(tensor, inputs);
  };
  for (auto& [result, on_device] : results) {
    if (result.IsTensor() && needs_copy(result.tensor())) result = result.tensor().Copy();
    if (!result.IsSequence()) continue;
    std::vector<Tensor> elements = result.sequence();
    for (Tensor& element : elements) {
      if (needs_copy(element)) element = element.Copy();
    }
    result = Datum::Sequence(result.dtype(), std::move(elements));
  }
}

// Which values a node's nested graph is only handed back, or hands on unread. These may stay on the
// device, where the evaluator's kernel could not read them.
struct CarriedValues {
  size_t count = 0;
  // Of the first, among the graph's inputs and outputs. Among the node's results it comes first.
  size_t input = 0;
  size_t output = 0;
};

CarriedValues CarriedBy(const Node& node) {
  if (Has(node, Trait::kOpaque) || Has(node, Trait::kLocalFunction)) return {};
  if (node.Is("Loop")) return {FormOfLoop(node).carried, 2, 1};
  if (node.Is("Scan")) return {FormOfScan(node).carried, 0, 0};
  return {node.Is("If") ? node.outputs().size() : 0};
}

std::vector<Located> OnHost(std::vector<Datum> data) {
  std::vector<Located> values(data.size());
  for (size_t index = 0; index < data.size(); ++index) values[index].host = std::move(data[index]);
  return values;
}

// Empty if the instruction's backend has none for it.
SelfSizingKernel SelfSizingKernelOf(const Instruction& instruction, const ProgramState& program) {
  const auto* backend = dynamic_cast<const SelfSizingBackend*>(instruction.backend);
  if (!backend) return {};
  return backend->MakeSelfSizingKernel(*instruction.node, program.options.threads);
}

std::vector<Datum> RunSelfSizing(const SelfSizingKernel& kernel, const Node& node,
                                 std::span<const Datum> inputs) try {
  std::vector<Tensor> operands;
  for (const Datum& input : inputs)
    operands.push_back(input.IsTensor() ? input.tensor() : Tensor());
  const std::vector<Tensor> results = kernel(operands);
  return {results.begin(), results.end()};
} catch (const Error& error) {
  throw error.At(Describe(node));
}

}  // namespace

class Executor::Machine {
 public:
  Machine(const ProgramState& program, void* stream)
      : program_(program),
        slots_(program.schedule.slots().size()),
        latest_(program.schedule.instruction_count()),
        plans_(program.schedule.instruction_count()) {
    if (program.device) {
      session_ =
          std::make_unique<DeviceSession>(UsableDevice(), program.backends[0]->name(), stream);
    } else if (stream) {
      throw NoDevice();
    }
    for (Slot slot = 0; slot < slots_.size(); ++slot) {
      const Tensor* constant = program.schedule.slots()[slot].value->constant();
      if (constant) slots_[slot] = {{*constant}, true};
    }
  }

  // Queued work must not outlive the plans' memory.
  ~Machine() {
    try {
      if (session_) session().Close();
    } catch (const Error&) {
      // A device that has failed, or that a fork has left behind, runs nothing more.
    }
  }

  std::vector<Located> RunMain(std::vector<Located> inputs, const RunOptions& options,
                               bool to_host) try {
    const Graph& graph = program_.model->graph();
    context_ = {options.profile, to_host, &pool_};
    pool_.Trim();
    arena_bytes_ = 0;
    if (session_) {
      session().BeginRun();
      session_->SetProfile(options.profile);
      for (const Located& input : inputs) session_->KeepIfCaptured(input.device.data);
    }
    const llvm::scope_exit end_profile([&] {
      if (session_) session_->SetProfile(nullptr);
    });

    const std::vector<Located> lent = inputs;
    Admit(inputs);
    std::vector<Located> results =
        RunGraph(graph, std::move(inputs), options.observer ? &options.observer : nullptr);
    DetachFromInputs(results, lent);
    if (!session_) return results;
    for (size_t index = 0; index < results.size(); ++index) {
      Deliver(results[index], graph.output_ports()[index].name, lent);
    }
    if (Waits()) session_->Wait();
    return results;
  } catch (const Error&) {
    // A fault that is left up would be blamed on the next run.
    if (session_ && Waits() && session_->faults().armed()) session().Wait();
    throw;
  } catch (const std::bad_alloc&) {
    throw ResourceExhausted("out of memory while running the model");
  }

  DeviceSession& session() const {
    if (!session_) throw NoDevice();
    UsableDevice();
    return *session_;
  }

  size_t arena_bytes() const { return arena_bytes_; }
  size_t plans_made() const { return plans_made_; }

 private:
  // The backend throws if its device can no longer be used, as after a fork.
  Device& UsableDevice() const { return *program_.backends[0]->device(); }

  bool Waits() const { return session_->owns_stream() || context_.results_to_host; }

  static Error NoDevice() {
    return PreconditionNotMet("the model runs on the host, and has no device")
        .WithHint("Streams and device buffers need the target cuda or opencl.");
  }

  // Checks the inputs, and fills in their defaults.
  void Admit(std::vector<Located>& inputs) {
    const Graph& graph = program_.model->graph();
    // The check reads only types and shapes.
    std::vector<Datum> data;
    data.reserve(inputs.size());
    for (const Located& input : inputs) {
      const DeviceTensor& tensor = input.device;
      data.push_back(tensor.defined() ? TensorSpec{tensor.dtype, tensor.shape}.Over(nullptr)
                                      : input.host);
    }
    data = CheckedInputs(graph, data);
    for (size_t index = 0; index < inputs.size(); ++index) {
      Located& input = inputs[index];
      if (!input.device.defined()) {
        input.host = std::move(data[index]);
        continue;
      }
      const std::string& name = graph.input_ports()[index].name;
      if (!session_) throw NoDevice().At(Format("input '{}'", name));
      if (BitWidth(input.device.dtype) == 0 ||
          (!input.device.data && data[index].tensor().size() > 0)) {
        throw InvalidArgument("input '{}' is given no numbers on the device", name);
      }
      input.host = {};
      if (IsShortList(input.device.shape)) session_->ToHost(input, name);
    }
  }

  void Deliver(Located& result, const std::string& name, std::span<const Located> lent) {
    DeviceTensor& tensor = result.device;
    const auto lies_there = [&](const Located& input) { return input.device.data == tensor.data; };
    if (context_.results_to_host) {
      session_->ToHost(result, name);
    } else if (tensor.defined() && std::any_of(lent.begin(), lent.end(), lies_there)) {
      tensor = session_->Copy(tensor.dtype, tensor.shape, tensor.data.get(), name);
    }
  }

  std::vector<Located> RunGraph(const Graph& graph, std::vector<Located> inputs,
                                const ValueObserver* observer) {
    ThrowIfInterrupted();
    const Routine& routine = program_.schedule.routine(graph);
    if (inputs.size() != routine.inputs.size()) {
      throw InvalidArgument("graph '{}' has {} inputs, but is given {}", graph.role(),
                            routine.inputs.size(), inputs.size());
    }
    for (size_t index = 0; index < inputs.size(); ++index) {
      slots_[routine.inputs[index]] = {std::move(inputs[index])};
    }
    for (size_t position = 0; position < routine.instructions.size();) {
      position += RunFrom(routine, position, observer);
    }

    std::vector<Located> results;
    results.reserve(routine.outputs.size());
    for (const Slot slot : routine.outputs) {
      const Value& value = *program_.schedule.slots()[slot].value;
      const bool is_last_use = value.graph() == &graph && value.use_count() == 1;
      results.push_back(is_last_use ? std::move(slots_[slot]) : slots_[slot]);
    }
    for (const Slot slot : routine.inputs) slots_[slot] = {};
    for (const Slot slot : routine.outputs) {
      if (program_.schedule.slots()[slot].value->graph() == &graph) slots_[slot] = {};
    }
    return results;
  }

  // Returns how many instructions it ran. With no backend nothing is planned, so that the evaluator
  // stays an oracle for planning too.
  size_t RunFrom(const Routine& routine, size_t position, const ValueObserver* observer) {
    const Instruction& instruction = routine.instructions[position];
    if (!program_.backends.empty() && instruction.node->bodies().empty()) {
      const std::shared_ptr<PlanRunner>& runner = PlanAt(routine, position);
      if (session_) session_->KeepIfCaptured(runner);
      if (const Plan& plan = runner->plan(); plan.instruction_count > 0) {
        arena_bytes_ = std::max(arena_bytes_, plan.arena_bytes + plan.device_arena_bytes);
        runner->Run(slots_, arena_.Reserve(plan.arena_bytes), observer, context_);
        return plan.instruction_count;
      }
    }
    RunUnplanned(instruction, observer);
    return 1;
  }

  const std::shared_ptr<PlanRunner>& PlanAt(const Routine& routine, size_t position) {
    auto& plans = plans_[routine.instructions[position].id];
    auto found = std::find_if(plans.begin(), plans.end(),
                              [&](const auto& runner) { return runner->Admits(slots_); });
    if (found != plans.end()) {
      std::rotate(plans.begin(), found, found + 1);
      return plans.front();
    }
    if (session_ && session_->capturing()) throw NotInCapture("plan for new sizes");
    // A decoder does not come back to its last sizes, so their plan is carried on.
    const bool grows = decodes_ && !plans.empty() && HaveOnlyGrown(plans.front()->plan(), slots_);
    std::shared_ptr<PlanRunner> runner;
    if (grows) {
      runner = std::move(plans.front());
      plans.erase(plans.begin());
    } else if (plans.size() == program_.options.max_plans) {
      plans.pop_back();
    }
    if (!grows || !runner->Grow(slots_)) {
      runner = std::make_shared<PlanRunner>(
          MakePlan(program_, routine, position, slots_, latest_, /*leaves_room=*/grows), program_,
          session_.get());
      // On the caller's stream a plan stays as it is, since the caller may yet capture it.
      decodes_ |= runner->plan().extends_an_input && (!session_ || session_->owns_stream());
      ++plans_made_;
    }
    return *plans.insert(plans.begin(), std::move(runner));
  }

  // One run of a graph of `node`. A carried value that is only on the device waits in `kept`, and
  // the evaluator's kernel passes None around in its place.
  std::vector<Datum> RunBody(const Node& node, const Graph& body, std::vector<Datum> arguments,
                             std::vector<DeviceTensor>& kept) {
    const CarriedValues carried = session_ ? CarriedBy(node) : CarriedValues{};
    std::vector<Located> values = OnHost(std::move(arguments));
    for (size_t index = 0; index < kept.size(); ++index) {
      values[carried.input + index].device = std::move(kept[index]);
    }
    values = RunGraph(body, std::move(values), nullptr);
    kept.resize(carried.count);
    std::vector<Datum> results(values.size());
    for (size_t index = 0; index < values.size(); ++index) {
      if (index >= carried.output && index - carried.output < carried.count) {
        kept[index - carried.output] = std::move(values[index].device);
      } else if (session_) {
        session_->ToHost(values[index], body.outputs()[index]->name());
      }
      results[index] = std::move(values[index].host);
    }
    return results;
  }

  void RunUnplanned(const Instruction& instruction, const ValueObserver* observer) {
    const Node& node = *instruction.node;
    std::vector<Datum> inputs, results;
    for (const Slot slot : instruction.inputs) {
      if (session_ && slot != kNoSlot) {
        session_->ToHost(slots_[slot], node.input(inputs.size())->name());
      }
      inputs.push_back(slot == kNoSlot ? Datum() : slots_[slot].host);
    }
    std::vector<DeviceTensor> kept;
    const BodyRunner run_body = [&](const Graph& body, std::vector<Datum> arguments) {
      return RunBody(node, body, std::move(arguments), kept);
    };
    if (IsDelegated(node)) {
      const DelegatedCall& call = program_.calls[CallIndex(node)];
      Timed([&] { results = call.run(inputs); }, node, call.backend, context_.profile);
    } else if (const SelfSizingKernel kernel = SelfSizingKernelOf(instruction, program_)) {
      Timed([&] { results = RunSelfSizing(kernel, node, inputs); }, node,
            instruction.backend->name(), context_.profile);
    } else {
      // The launches of a nested graph are profiled one by one.
      Timed([&] { results = Evaluate(node, std::move(inputs), *program_.evaluator, run_body); },
            node, kReferenceBackend, node.bodies().empty() ? context_.profile : nullptr);
    }

    for (size_t index = 0; index < results.size(); ++index) {
      const Value& value = *node.output(index);
      SlotValue& result = slots_[instruction.outputs[index]] = {{std::move(results[index])}};
      if (index < kept.size()) result.device = std::move(kept[index]);
      if (observer && session_) session_->ToHost(result, value.name());
      if (observer && result.host.IsTensor()) {
        (*observer)(value, Reordered(result.host.tensor(), value.layout(), Layout::kPlain));
      }
    }
    for (const Slot slot : instruction.releases) slots_[slot] = {};
  }

  const ProgramState& program_;
  // Null without a device.
  std::unique_ptr<DeviceSession> session_;
  std::vector<SlotValue> slots_;
  LatestBindings latest_;
  // By the id of their first instruction; the most recently used comes first.
  std::vector<std::vector<std::shared_ptr<PlanRunner>>> plans_;
  Arena arena_;
  TensorPool pool_;
  size_t arena_bytes_ = 0;
  size_t plans_made_ = 0;
  // Some plan that may grow has extended one of its inputs.
  bool decodes_ = false;
  RunContext context_;
};

Executor::Executor(std::shared_ptr<const Program> program, void* stream)
    : program_(std::move(program)),
      machine_(std::make_unique<Machine>(*program_->state_, stream)) {}

Executor::~Executor() = default;

std::vector<Datum> Executor::Run(std::span<const Datum> inputs, const RunOptions& options) {
  std::vector<Datum> results;
  results.reserve(program_->model().graph().outputs().size());
  for (Located& result :
       machine_->RunMain(OnHost({inputs.begin(), inputs.end()}), options, /*to_host=*/true)) {
    results.push_back(std::move(result.host));
  }
  return results;
}

std::vector<Located> Executor::RunInPlace(std::span<const Located> inputs,
                                          const RunOptions& options) {
  return machine_->RunMain({inputs.begin(), inputs.end()}, options, /*to_host=*/false);
}

void Executor::Wait() {
  if (program_->device()) machine_->session().Wait();
}

void Executor::ToHost(Located& value) {
  if (value.device.defined()) machine_->session().ToHost(value, "");
}

void Executor::ToDevice(Located& value) {
  DeviceSession& session = machine_->session();
  session.ToDevice(value, "");
  if (session.owns_stream()) session.stream().Wait();
}

size_t Executor::arena_bytes() const { return machine_->arena_bytes(); }
size_t Executor::plans_made() const { return machine_->plans_made(); }

}  // namespace tenon
