// A lowered model as lists of instructions over numbered slots: the part of running it that does
// not depend on sizes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "runtime/lowering/lowering.h"

namespace tenon {

// Every value of every graph has one. Graphs do not recurse, so one table serves a whole run.
using Slot = size_t;
// Of an operand that is left out.
inline constexpr Slot kNoSlot = SIZE_MAX;

struct Instruction {
  const Node* node = nullptr;
  // Its place among the instructions of all routines.
  size_t id = 0;
  // Null if it needs no kernel, or runs on the evaluator.
  const Backend* backend = nullptr;
  std::vector<Slot> inputs = {};
  std::vector<Slot> outputs = {};
  std::vector<size_t> known_inputs = {};
  // The routine's own values that nothing after this instruction reads.
  std::vector<Slot> releases = {};
};

// One graph.
struct Routine {
  std::vector<Slot> inputs;
  std::vector<Instruction> instructions;
  std::vector<Slot> outputs;
};

struct SlotInfo {
  const Value* value = nullptr;
  // The position of its last reader in the routine that defines it; SIZE_MAX if that returns it.
  size_t last_read = 0;
};

class Schedule {
 public:
  Schedule(const Graph& main, Backends backends);

  const Routine& routine(const Graph& graph) const { return routines_.at(&graph); }
  const std::vector<SlotInfo>& slots() const { return slots_; }
  size_t instruction_count() const { return instruction_count_; }

 private:
  void AddRoutine(const Graph& graph, Backends backends);
  Slot SlotOf(const Value* value);

  std::unordered_map<const Graph*, Routine> routines_;
  std::unordered_map<const Value*, Slot> slot_of_;
  std::vector<SlotInfo> slots_;
  size_t instruction_count_ = 0;
};

}  // namespace tenon
