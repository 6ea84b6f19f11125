#include "runtime/plan/plan_growth.h"

#include <llvm/ADT/BitVector.h>
#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <utility>

#include "ops/op_def.h"

namespace tenon {
namespace {

// Whether a planner would arrange the two in the same way.
bool HaveSameForm(const Binding& a, const Binding& b) {
  const auto known = [](const TensorSpec& spec) { return spec.contents.defined(); };
  const Kernel &x = a.kernel, &y = b.kernel;
  return std::ranges::equal(a.outputs, b.outputs, {}, known, known) && !x.bind == !y.bind &&
         x.view_offsets.size() == y.view_offsets.size() && x.unread_inputs == y.unread_inputs &&
         x.strided_inputs == y.strided_inputs && x.appends.size() == y.appends.size() &&
         (x.scratch_bytes > 0 || y.scratch_bytes == 0) && a.on_device == b.on_device &&
         x.faults.empty() == y.faults.empty();
}

class Grower {
 public:
  Grower(Plan& plan, const ProgramState& program)
      : plan_(plan), program_(program), reached_(plan.steps.size()) {
    if (!plan.readers.empty()) return;
    for (size_t position = 0; position < plan.steps.size(); ++position) {
      for (const Slot slot : plan.steps[position].instruction->inputs)
        plan.readers.emplace_back(slot, position);
    }
    llvm::sort(plan.readers);
  }

  bool Update(Guard& guard, const SlotValue& value) {
    if (guard.Admits(value)) return true;
    TensorSpec held = plan_.buffers[guard.buffer].spec;
    guard.spec.shape = held.shape = SpecOf(value).shape;
    if (plan_.buffers[guard.buffer].kind == PlanBuffer::Kind::kKnown) {
      if (!value.known) return false;
      guard.spec.contents = held.contents = value.host.tensor();
    } else if (guard.spec.contents.defined()) {
      if (!IsShortList(held.shape)) return false;
      guard.spec.contents = value.host.tensor().Copy();
    }
    Change(guard.slot, guard.spec, {guard.buffer});
    return Resize(guard.buffer, held);
  }

  // Of the first step from `position` on that reads a changed value; negative if there is none.
  int NextReached(int position) const { return reached_.find_first_in(position, reached_.size()); }

  bool Update(Step& step) {
    if (!step.binding) return UpdateTransfer(step);
    const std::shared_ptr<const Binding> old = step.binding;
    step.binding = Rebind(step);
    if (!step.binding || !HaveSameForm(*old, *step.binding)) return false;
    const Kernel& kernel = step.binding->kernel;
    const auto is_aligned = [](const Place& place) {
      return place.buffer == kNoBuffer || place.offset % kDeviceOperandAlignment == 0;
    };
    if (step.binding->on_device && kernel.bind && !llvm::all_of(step.inputs, is_aligned))
      return false;
    if (kernel.scratch_bytes > 0 &&
        kernel.scratch_bytes > plan_.buffers[step.scratch.buffer].capacity)
      return false;
    for (size_t index = 0; index < step.outputs.size(); ++index) {
      const TensorSpec& spec = step.binding->outputs[index];
      Place& place = step.outputs[index];
      const bool is_view = !kernel.view_offsets.empty();
      if (is_view) place.offset = step.inputs[0].offset + kernel.view_offsets[index];
      if (!is_view && !CanStillOverwrite(step, index)) return false;
      // A view may have moved with its buffer.
      if (!is_view && spec == old->outputs[index]) continue;
      Change(step.instruction->outputs[index], spec, place);
      if (!is_view && !Resize(place.buffer, spec)) return false;
    }
    return true;
  }

  bool Update(Export& value) const {
    if (const auto found = changed_.find(value.slot); found != changed_.end()) {
      value.spec = *found->second.spec;
      value.place.offset = found->second.place.offset;
    }
    return !value.shared ||
           plan_.buffers[value.place.buffer].spec.byte_size() == value.spec.byte_size();
  }

 private:
  struct Changed {
    const TensorSpec* spec;
    Place place;
  };

  // The step that was bound last of some that are alike, and what it had before.
  struct Precedent {
    const Step* step = nullptr;
    std::shared_ptr<const Binding> before = {};
  };

  void Change(Slot slot, const TensorSpec& spec, const Place& place) {
    changed_[slot] = {&spec, place};
    auto reader = llvm::lower_bound(plan_.readers, std::pair(slot, size_t{0}));
    for (; reader != plan_.readers.end() && reader->first == slot; ++reader)
      reached_.set(reader->second);
  }

  // False if the buffer cannot hold that.
  bool Resize(size_t index, const TensorSpec& spec) {
    using Kind = PlanBuffer::Kind;
    PlanBuffer& buffer = plan_.buffers[index];
    buffer.spec = spec;
    if (buffer.InArena()) return spec.byte_size() <= buffer.capacity;
    if (buffer.kind == Kind::kGrowing)
      return !buffer.on_device || CanHaveRoomOnDevice(spec, buffer.axis);
    // Any other twin is the result of a transfer.
    const bool is_given = buffer.kind == Kind::kKnown || buffer.kind == Kind::kIncoming;
    return !is_given || buffer.twin == kNoBuffer || Resize(buffer.twin, spec);
  }

  // A transfer copies a whole buffer, unless it is there to align a view.
  bool UpdateTransfer(const Step& step) {
    const PlanBuffer& from = plan_.buffers[step.inputs[0].buffer];
    const bool aligns =
        step.transfer == Transfer::kWithinDevice && from.kind != PlanBuffer::Kind::kGrowing;
    return !aligns && Resize(step.outputs[0].buffer, from.spec);
  }

  // Also moves the step's operands to their new places.
  std::shared_ptr<const Binding> Rebind(Step& step) {
    const Instruction& instruction = *step.instruction;
    std::vector<TensorSpec> inputs = step.binding->inputs;
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (instruction.inputs[index] == kNoSlot) continue;
      const auto found = changed_.find(instruction.inputs[index]);
      if (found == changed_.end()) continue;
      const auto& [spec, place] = found->second;
      inputs[index].shape = spec->shape;
      if (inputs[index].contents.defined()) inputs[index].contents = spec->contents;
      step.inputs[index].offset = place.offset;
    }
    // On a device, the planner has given one binding to the steps that are alike.
    const void* const kind = step.binding->on_device ? static_cast<const void*>(step.binding.get())
                                                     : &instruction.node->op();
    Precedent& last = precedents_[kind];
    if (last.step && last.step->binding->inputs == inputs &&
        (last.before == step.binding || AreTwins(*last.step->instruction, instruction))) {
      return last.step->binding;
    }
    std::shared_ptr<const Binding> binding =
        Tuned(instruction, Bind(instruction, std::move(inputs), program_));
    // The evaluator's kernels belong to their nodes.
    if (binding && binding->backend != kReferenceBackend && IsDeterministic(*instruction.node))
      last = {&step, step.binding};
    return binding;
  }

  // A result that has an operand's buffer must be as large as both.
  bool CanStillOverwrite(const Step& step, size_t result) const {
    const size_t buffer = step.outputs[result].buffer;
    const auto shared = std::ranges::find(step.inputs, buffer, &Place::buffer);
    if (shared == step.inputs.end()) return true;
    const auto operand = static_cast<size_t>(shared - step.inputs.begin());
    const size_t bytes = step.binding->outputs[result].byte_size();
    return llvm::is_contained(step.binding->kernel.may_overwrite, operand) &&
           step.binding->inputs[operand].byte_size() == bytes &&
           plan_.buffers[buffer].spec.byte_size() == bytes;
  }

  Plan& plan_;
  const ProgramState& program_;
  llvm::DenseMap<Slot, Changed> changed_;
  // By step.
  llvm::BitVector reached_;
  llvm::SmallDenseMap<const void*, Precedent, 16> precedents_;
};

}  // namespace

bool HaveOnlyGrown(const Plan& plan, const std::vector<SlotValue>& slots) {
  int64_t growth = 0;
  return llvm::all_of(plan.guards, [&](const Guard& guard) {
    const TensorSpec given = SpecOf(slots[guard.slot]);
    return given.dtype == guard.spec.dtype &&
           std::ranges::equal(guard.spec.shape, given.shape, [&](int64_t was, int64_t is) {
             if (growth == 0) growth = is - was;
             return is == was || (growth > 0 && is - was == growth);
           });
  });
}

std::optional<std::vector<size_t>> GrowPlan(Plan& plan, const std::vector<SlotValue>& slots,
                                            const ProgramState& program) {
  Grower grower(plan, program);
  for (Guard& guard : plan.guards) {
    if (!grower.Update(guard, slots[guard.slot])) return std::nullopt;
  }
  std::vector<size_t> changed;
  for (int position = grower.NextReached(0); position >= 0;
       position = grower.NextReached(position + 1)) {
    if (!grower.Update(plan.steps[position])) return std::nullopt;
    changed.push_back(position);
  }
  for (Export& value : plan.exports) {
    if (!grower.Update(value)) return std::nullopt;
  }
  return changed;
}

}  // namespace tenon
