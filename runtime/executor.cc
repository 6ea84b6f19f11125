#include "runtime/executor.h"

#include <algorithm>
#include <new>
#include <utility>

#include "runtime/arena.h"
#include "runtime/inputs.h"
#include "runtime/layout.h"
#include "runtime/plan_runner.h"
#include "support/errors.h"

namespace tenon {
namespace {

// Copies the results that lie in an input's bytes, which the caller may refill for the next run.
void DetachFromInputs(std::vector<Datum>& results, std::span<const Datum> inputs) {
  std::vector<const std::byte*> lent;
  for (const Datum& input : inputs) {
    if (input.IsTensor()) lent.push_back(input.tensor().bytes());
    if (!input.IsSequence()) continue;
    for (const Tensor& element : input.sequence()) lent.push_back(element.bytes());
  }
  std::sort(lent.begin(), lent.end());
  const auto is_lent = [&](const Tensor& tensor) {
    return std::binary_search(lent.begin(), lent.end(), tensor.bytes());
  };
  for (Datum& result : results) {
    if (result.IsTensor() && is_lent(result.tensor())) result = result.tensor().Copy();
    if (!result.IsSequence()) continue;
    std::vector<Tensor> elements = result.sequence();
    for (Tensor& element : elements) {
      if (is_lent(element)) element = element.Copy();
    }
    result = Datum::Sequence(result.dtype(), std::move(elements));
  }
}

}  // namespace

class Executor::Machine {
 public:
  explicit Machine(const ProgramState& program)
      : program_(program),
        slots_(program.schedule.slots().size()),
        latest_(program.schedule.instruction_count()),
        plans_(program.schedule.instruction_count()) {
    for (Slot slot = 0; slot < slots_.size(); ++slot) {
      const Tensor* constant = program.schedule.slots()[slot].value->constant();
      if (constant) slots_[slot] = {*constant, true};
    }
  }

  std::vector<Datum> RunMain(std::span<const Datum> inputs, const RunOptions& options) {
    const Graph& graph = program_.model->graph();
    profile_ = options.profile;
    arena_bytes_ = 0;
    std::vector<Datum> results = RunGraph(graph, CheckedInputs(graph, inputs),
                                          options.observer ? &options.observer : nullptr);
    DetachFromInputs(results, inputs);
    return results;
  }

  size_t arena_bytes() const { return arena_bytes_; }

 private:
  std::vector<Datum> RunGraph(const Graph& graph, std::vector<Datum> inputs,
                              const ValueObserver* observer) {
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

    std::vector<Datum> results;
    for (const Slot slot : routine.outputs) results.push_back(slots_[slot].datum);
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
      PlanRunner& runner = PlanAt(routine, position);
      if (const Plan& plan = runner.plan(); !plan.steps.empty()) {
        arena_bytes_ = std::max(arena_bytes_, plan.arena_bytes);
        runner.Run(slots_, arena_.Reserve(plan.arena_bytes), observer, profile_);
        return plan.steps.size();
      }
    }
    RunUnplanned(instruction, observer);
    return 1;
  }

  PlanRunner& PlanAt(const Routine& routine, size_t position) {
    auto& plans = plans_[routine.instructions[position].id];
    auto found = std::find_if(plans.begin(), plans.end(),
                              [&](const auto& runner) { return runner->Admits(slots_); });
    if (found == plans.end()) {
      if (plans.size() == program_.options.max_plans) plans.pop_back();
      plans.push_back(std::make_unique<PlanRunner>(
          MakePlan(program_, routine, position, slots_, latest_), program_.caches_launches));
      found = plans.end() - 1;
    }
    std::rotate(plans.begin(), found, found + 1);
    return *plans.front();
  }

  void RunUnplanned(const Instruction& instruction, const ValueObserver* observer) {
    const Node& node = *instruction.node;
    std::vector<Datum> inputs, results;
    for (const Slot slot : instruction.inputs) {
      inputs.push_back(slot == kNoSlot ? Datum() : slots_[slot].datum);
    }
    const BodyRunner run_body = [this](const Graph& body, std::vector<Datum> arguments) {
      return RunGraph(body, std::move(arguments), nullptr);
    };
    // The launches of a nested graph are profiled one by one.
    Timed([&] { results = Evaluate(node, std::move(inputs), *program_.evaluator, run_body); }, node,
          kReferenceBackend, node.bodies().empty() ? profile_ : nullptr);

    for (size_t index = 0; index < results.size(); ++index) {
      const Value& value = *node.output(index);
      if (observer && results[index].IsTensor()) {
        (*observer)(value, Reordered(results[index].tensor(), value.layout(), Layout::kPlain));
      }
      slots_[instruction.outputs[index]] = {std::move(results[index])};
    }
    for (const Slot slot : instruction.releases) slots_[slot] = {};
  }

  const ProgramState& program_;
  std::vector<SlotValue> slots_;
  LatestBindings latest_;
  // By the id of their first instruction; the most recently used comes first.
  std::vector<std::vector<std::unique_ptr<PlanRunner>>> plans_;
  Arena arena_;
  size_t arena_bytes_ = 0;
  std::vector<KernelTime>* profile_ = nullptr;
};

Executor::Executor(std::shared_ptr<const Program> program)
    : program_(std::move(program)), machine_(std::make_unique<Machine>(*program_->state_)) {}

Executor::~Executor() = default;

std::vector<Datum> Executor::Run(std::span<const Datum> inputs, const RunOptions& options) {
  try {
    return machine_->RunMain(inputs, options);
  } catch (const std::bad_alloc&) {
    throw ResourceExhausted("out of memory while running the model");
  }
}

size_t Executor::arena_bytes() const { return machine_->arena_bytes(); }

}  // namespace tenon
