// A stretch of a routine with its sizes bound, its kernels made and its memory laid out.
//
// A plan ends where a size depends on data, or at a node with nested graphs. Values that are read
// after it leave it as tensors of their own, so nothing in the arena outlives a plan, and one
// arena serves every plan at every depth. A device has an arena of its own, and all that its
// kernels touch but a cache has a fixed address, so that their launches can be replayed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "runtime/device/device_session.h"
#include "runtime/plan/binding.h"

namespace tenon {

// What a slot holds between plans.
struct SlotValue : Located {
  // It follows from sizes alone, so later plans may depend on its contents as well.
  bool known = false;
};

// Whether a tensor could be a list of sizes, axes or scales that a plan is specialised to. Between
// plans, such a one is always on the host.
bool IsShortList(const Ints& shape);

// Not present for a value that no plan can hold.
TensorSpec SpecOf(const Located& value);

// Whether a cache on a device suits a kernel's 32-bit offsets, with all the room that it may get.
bool CanHaveRoomOnDevice(const TensorSpec& cache, int64_t axis);

inline constexpr size_t kNoBuffer = SIZE_MAX;

// A block of memory that a plan uses.
struct PlanBuffer {
  enum class Kind : std::uint8_t {
    kArena,     // At `offset`.
    kKnown,     // `spec.contents`.
    kIncoming,  // The tensor in `slot`.
    kOutgoing,  // A new tensor on each run.
    kGrowing,   // The same, but it may extend an incoming one in place.
    kStaged,    // At `offset`, where the tensor in `slot` is copied as the run begins.
  };

  Kind kind = Kind::kArena;
  TensorSpec spec = {};
  Slot slot = kNoSlot;
  size_t offset = 0;
  // The bytes that the arena has for it.
  size_t capacity = 0;
  // Then it is in the device's arena, staged there, known, or a cache: incoming or growing.
  bool on_device = false;
  // The value that it was made for.
  const Value* value = nullptr;
  // Its copy on the other side, once a step needs that.
  size_t twin = kNoBuffer;
  // Some step or export needs these very bytes.
  bool used = false;
  // Some step needs them without gaps.
  bool must_be_dense = false;
  // Of a cache on the device: the axis that grows, and its copy without gaps once a step needs
  // that.
  int64_t axis = 0;
  size_t dense = kNoBuffer;

  bool InArena() const { return kind == Kind::kArena || kind == Kind::kStaged; }
  // Whether its address may change from run to run.
  bool moves() const {
    return kind == Kind::kIncoming || kind == Kind::kOutgoing || kind == Kind::kGrowing;
  }
};

struct Place {
  size_t buffer = kNoBuffer;
  size_t offset = 0;
};

struct Step {
  const Instruction* instruction = nullptr;
  std::shared_ptr<const Binding> binding = {};
  std::vector<Place> inputs = {};
  std::vector<Place> outputs = {};
  Place scratch = {};
  // If it copies an operand for its instruction, and does not run that.
  Transfer transfer = Transfer::kNone;
};

// What a plan assumes of a value from before it.
struct Guard {
  Slot slot = kNoSlot;
  // Not present for a value that no plan can hold, such as a sequence.
  TensorSpec spec = {};
  size_t buffer = kNoBuffer;

  bool Admits(const Located& value) const;
};

// A value that is read after the plan.
struct Export {
  Slot slot = kNoSlot;
  TensorSpec spec = {};
  Place place = {};
  // It is a whole tensor that can be handed on; otherwise it is copied out.
  bool shared = false;
};

struct Plan {
  // 0 if the first instruction has to run by itself, unplanned.
  size_t instruction_count = 0;
  std::vector<Step> steps;
  std::vector<Guard> guards;
  std::vector<PlanBuffer> buffers;
  std::vector<Export> exports;
  size_t arena_bytes = 0;
  size_t device_arena_bytes = 0;
  // Each operand of each step, with that step's position; sorted. Empty until the plan first grows.
  std::vector<std::pair<Slot, size_t>> readers;
  // Some result is an incoming value with more entries, as a decoder's cache is.
  bool extends_an_input = false;
};

// The latest binding of each instruction, by id. A new plan keeps those whose operands are as they
// were, which in a decoder is nearly all of the costly ones.
using LatestBindings = std::vector<std::shared_ptr<const Binding>>;

// Plans as many of `routine`'s instructions from `begin` on as it can, for the values in `slots`.
// With `leaves_room`, each buffer in the arena can grow to twice its size.
Plan MakePlan(const ProgramState& program, const Routine& routine, size_t begin,
              const std::vector<SlotValue>& slots, LatestBindings& latest, bool leaves_room);

}  // namespace tenon
