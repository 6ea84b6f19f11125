#include "runtime/plan/schedule.h"

#include <utility>

#include "ir/walk.h"
#include "runtime/lowering/reorders.h"

namespace tenon {

Schedule::Schedule(const Graph& main, Backends backends) {
  AddRoutine(main, backends);
  slot_of_ = {};
}

void Schedule::AddRoutine(const Graph& graph, Backends backends) {
  Routine routine;
  const auto read = [&](const Value* value, size_t position) {
    const Slot slot = SlotOf(value);
    if (value && value->graph() == &graph) slots_[slot].last_read = position;
    return slot;
  };

  for (const Value* input : graph.inputs()) routine.inputs.push_back(SlotOf(input));
  for (const Node& node : graph.nodes()) {
    const size_t position = routine.instructions.size();
    Instruction instruction{&node, instruction_count_++, BackendFor(node, backends)};
    for (const Value* input : node.inputs()) instruction.inputs.push_back(read(input, position));
    for (const Value* result : node.outputs())
      instruction.outputs.push_back(read(result, position));
    if (instruction.backend) {
      const Convention convention =
          instruction.backend->ConventionFor(node, node.output()->layout());
      instruction.known_inputs = convention.known_inputs;
      // Only in an ill-typed branch. The evaluator takes any layout.
      if (!Follows(node, convention)) instruction.backend = nullptr;
    }
    for (const Value* captured : Captures(node)) read(captured, position);
    for (const auto& body : node.bodies()) AddRoutine(*body, backends);
    routine.instructions.push_back(std::move(instruction));
  }
  for (const Value* output : graph.outputs()) routine.outputs.push_back(read(output, SIZE_MAX));

  for (const Instruction& instruction : routine.instructions) {
    for (const Slot slot : instruction.outputs) {
      const size_t last_read = slots_[slot].last_read;
      if (last_read != SIZE_MAX) routine.instructions[last_read].releases.push_back(slot);
    }
  }
  routines_.emplace(&graph, std::move(routine));
}

Slot Schedule::SlotOf(const Value* value) {
  if (!value) return kNoSlot;
  const auto [entry, added] = slot_of_.emplace(value, slots_.size());
  if (added) slots_.push_back({value});
  return entry->second;
}

}  // namespace tenon
