#include "runtime/plan/plan.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <deque>
#include <numeric>
#include <utility>

#include "ops/op_def.h"
#include "runtime/plan/memory_plan.h"

namespace tenon {
namespace {

class Planner {
 public:
  Planner(const ProgramState& program, const std::vector<SlotValue>& slots, LatestBindings& latest)
      : program_(program), slots_(slots), latest_(latest) {}

  // False if the plan has to end before this instruction.
  bool Add(const Instruction& instruction) {
    if (!instruction.node->bodies().empty() || IsDelegated(*instruction.node)) return false;
    std::vector<TensorSpec> inputs;
    inputs.reserve(instruction.inputs.size());
    for (const Slot slot : instruction.inputs) {
      inputs.push_back(slot == kNoSlot ? TensorSpec{} : Read(slot).spec);
      if (slot != kNoSlot && !inputs.back().present()) return false;
    }
    // A first operand is usually data, which would make the plan good for one run only.
    std::shared_ptr<const Binding> binding = Rebind(instruction, inputs);
    if (!binding) binding = BindToContents(instruction, inputs, 1);
    if (!binding) binding = BindToContents(instruction, inputs, 0);
    if (!binding) return false;
    AddStep(instruction, std::move(binding));
    ++plan_.instruction_count;
    return true;
  }

  // `end` is the position of the first instruction after the plan.
  Plan Finish(size_t end, bool leaves_room) && {
    AddExports(end);
    ShareOverwrittenOperands();
    for (Export& value : plan_.exports) {
      PlanBuffer& buffer = plan_.buffers[value.place.buffer];
      value.shared = buffer.spec.dtype == value.spec.dtype &&
                     buffer.spec.byte_size() == value.spec.byte_size();
      if (value.shared && buffer.kind == PlanBuffer::Kind::kArena && !buffer.on_device) {
        buffer.kind = PlanBuffer::Kind::kOutgoing;
      }
    }
    MarkGrowingBuffers();
    for (Lifetime& lifetime : lifetimes_) lifetime.bytes *= leaves_room ? 2 : 1;
    plan_.arena_bytes = LayOutArena(/*on_device=*/false, kArenaAlignment);
    plan_.device_arena_bytes = LayOutArena(/*on_device=*/true, kDeviceAlignment);
    return std::move(plan_);
  }

 private:
  static constexpr size_t kNoGuard = SIZE_MAX;
  static constexpr size_t kMostRecent = 16;

  struct Known {
    TensorSpec spec;
    Place place;
    size_t guard = kNoGuard;
  };

  Place AddBuffer(PlanBuffer buffer) {
    const size_t step = plan_.steps.size();
    const size_t first = buffer.kind == PlanBuffer::Kind::kStaged ? 0 : step;
    lifetimes_.push_back({buffer.spec.byte_size(), first, step});
    plan_.buffers.push_back(std::move(buffer));
    return {plan_.buffers.size() - 1};
  }

  const Known& Read(Slot slot) {
    const auto [entry, is_new] = values_.try_emplace(slot);
    Known& known = entry->second;
    if (!is_new) return known;

    const Value& value = *program_.schedule.slots()[slot].value;
    known.spec = SpecOf(slots_[slot]);
    if (known.spec.present()) {
      known.spec.layout = value.layout();
      if (slots_[slot].known) known.spec.contents = slots_[slot].host.tensor();
      const auto kind = slots_[slot].known ? PlanBuffer::Kind::kKnown : PlanBuffer::Kind::kIncoming;
      known.place = AddBuffer({.kind = kind, .spec = known.spec, .slot = slot, .value = &value});
    }
    if (!value.constant()) {
      known.guard = plan_.guards.size();
      plan_.guards.push_back({slot, known.spec, known.place.buffer});
    }
    return known;
  }

  std::shared_ptr<const Binding> Rebind(const Instruction& instruction,
                                        const std::vector<TensorSpec>& inputs) {
    std::shared_ptr<const Binding>& latest = latest_[instruction.id];
    if (latest && latest->inputs == inputs) return latest;
    // A device's kernel takes long to write, and a model's layers ask for the same ones in turn.
    std::deque<const Instruction*>& recent = recently_bound_[&instruction.node->op()];
    for (const Instruction* other : recent) {
      const std::shared_ptr<const Binding>& theirs = latest_[other->id];
      if (theirs->on_device && AreTwins(*other, instruction) && theirs->inputs == inputs)
        return latest = theirs;
    }
    std::shared_ptr<const Binding> binding = Bind(instruction, inputs, program_);
    if (binding) latest = binding;
    if (binding && binding->on_device) recent.push_front(&instruction);
    if (recent.size() > kMostRecent) recent.pop_back();
    return binding;
  }

  // Tries again with the contents of the small operands, from `first` on, that exist already. If
  // that works, the plan holds only for those contents.
  std::shared_ptr<const Binding> BindToContents(const Instruction& instruction,
                                                std::vector<TensorSpec> inputs, size_t first) {
    std::vector<size_t> assumed;
    for (size_t index = first; index < inputs.size(); ++index) {
      TensorSpec& input = inputs[index];
      const Slot slot = instruction.inputs[index];
      if (!input.present() || input.contents.defined() || Read(slot).guard == kNoGuard) continue;
      if (!IsShortList(input.shape)) continue;
      input.contents = slots_[slot].host.tensor().Copy();
      assumed.push_back(index);
    }
    std::shared_ptr<const Binding> binding =
        assumed.empty() ? nullptr : Rebind(instruction, inputs);
    if (!binding) return nullptr;
    for (const size_t index : assumed) {
      Known& known = values_[instruction.inputs[index]];
      plan_.guards[known.guard].spec = known.spec = inputs[index];
    }
    return binding;
  }

  // Keeps the bytes there until the step that is added next.
  void Use(const Place& place) {
    if (place.buffer == kNoBuffer) return;
    lifetimes_[place.buffer].last = plan_.steps.size();
    plan_.buffers[place.buffer].used = true;
  }

  Place AddTransfer(const Instruction& reader, Transfer transfer, const Place& from,
                    const TensorSpec& spec) {
    Use(from);
    const Place to = AddBuffer({.spec = spec,
                                .on_device = transfer != Transfer::kDownload,
                                .value = plan_.buffers[from.buffer].value});
    plan_.steps.push_back({&reader, nullptr, {from}, {to}, {}, transfer});
    return to;
  }

  // The same bytes on that side. A buffer is copied whole and once, so its views share the copy.
  Place OnSide(bool on_device, const Place& place, const Instruction& reader) {
    if (plan_.buffers[place.buffer].on_device == on_device) return place;
    PlanBuffer copy = plan_.buffers[place.buffer];
    if (copy.twin != kNoBuffer) return {copy.twin, place.offset};
    Place twin;
    if (copy.kind == PlanBuffer::Kind::kArena) {
      twin = AddTransfer(reader, on_device ? Transfer::kUpload : Transfer::kDownload,
                         {place.buffer}, copy.spec);
    } else {
      if (copy.kind == PlanBuffer::Kind::kIncoming) copy.kind = PlanBuffer::Kind::kStaged;
      copy.on_device = true;
      twin = AddBuffer(std::move(copy));
    }
    plan_.buffers[place.buffer].twin = twin.buffer;
    return {twin.buffer, place.offset};
  }

  // Whether the result is a cache that the device can extend where it lies.
  bool GrowsOnDevice(const Step& step, const Append& append) const {
    const Binding& binding = *step.binding;
    const Node& node = *step.instruction->node;
    const TensorSpec &past = binding.inputs[append.input],
                     &present = binding.outputs[append.output];
    return binding.on_device && CanHaveRoomOnDevice(present, append.axis) &&
           !node.graph().parent() && node.output(append.output)->IsOutput() &&
           node.input(append.input)->IsInput() && !past.contents.defined() &&
           !node.input(append.input)->dim(append.axis).IsNumber() &&
           (past.size() == 0 || llvm::is_contained(binding.kernel.strided_inputs, append.input));
  }

  // The Append with that operand or result, if its cache grows on the device; else null.
  const Append* CacheOf(const Step& step, size_t Append::* side, size_t index) const {
    const std::vector<Append>& appends = step.binding->kernel.appends;
    const auto found = std::ranges::find(appends, index, side);
    return found != appends.end() && GrowsOnDevice(step, *found) ? &*found : nullptr;
  }

  // `place`, or if it is a cache on the device whose gaps that operand cannot skip, a dense copy.
  Place WithoutGaps(const Place& place, const Step& step, size_t operand) {
    const PlanBuffer cache = plan_.buffers[place.buffer];
    if (!cache.on_device || cache.kind != PlanBuffer::Kind::kGrowing) return place;
    const Kernel& kernel = step.binding->kernel;
    if (step.binding->on_device && cache.axis == cache.spec.rank() - 2 && kernel.appends.empty() &&
        llvm::is_contained(kernel.strided_inputs, operand)) {
      return place;
    }
    if (cache.dense != kNoBuffer) return {cache.dense};
    const Place dense = AddTransfer(*step.instruction, Transfer::kWithinDevice, place, cache.spec);
    plan_.buffers[place.buffer].dense = dense.buffer;
    return dense;
  }

  // Where the kernel of `step` finds that operand.
  Place Bring(const Step& step, size_t operand) {
    const Binding& binding = *step.binding;
    const Slot slot = step.instruction->inputs[operand];
    if (slot == kNoSlot || llvm::is_contained(binding.kernel.unread_inputs, operand)) return {};
    Place place = Read(slot).place;
    if (const Append* append = CacheOf(step, &Append::input, operand)) {
      PlanBuffer past = plan_.buffers[place.buffer];
      past.on_device = true;
      past.axis = append->axis;
      return AddBuffer(std::move(past));
    }
    if (binding.kernel.bind || !binding.kernel.view_offsets.empty())
      place = WithoutGaps(place, step, operand);
    if (!binding.kernel.bind) return place;
    const Place brought = OnSide(binding.on_device, place, *step.instruction);
    if (!binding.on_device || brought.offset % kDeviceOperandAlignment == 0) return brought;
    return AddTransfer(*step.instruction, Transfer::kWithinDevice, brought,
                       binding.inputs[operand]);
  }

  void AddStep(const Instruction& instruction, std::shared_ptr<const Binding> binding) {
    Step step{&instruction, std::move(binding)};
    const Kernel& kernel = step.binding->kernel;
    const bool on_device = step.binding->on_device;
    for (size_t operand = 0; operand < instruction.inputs.size(); ++operand) {
      step.inputs.push_back(Bring(step, operand));
    }
    for (const Place& place : step.inputs) {
      if (kernel.bind) Use(place);
      if (place.buffer != kNoBuffer) lifetimes_[place.buffer].last = plan_.steps.size();
    }
    for (size_t index = 0; index < instruction.outputs.size(); ++index) {
      const TensorSpec& spec = step.binding->outputs[index];
      PlanBuffer buffer{
          .spec = spec, .on_device = on_device, .value = instruction.node->output(index)};
      if (const Append* append = CacheOf(step, &Append::output, index)) {
        buffer.kind = PlanBuffer::Kind::kGrowing;
        buffer.axis = append->axis;
        plan_.extends_an_input = true;
      }
      if (spec.contents.defined()) {
        buffer.kind = PlanBuffer::Kind::kKnown;
        // A weight under another shape is still uploaded only once.
        if (Has(*instruction.node, Trait::kReshapes) && index == 0) {
          buffer.value = plan_.buffers[step.inputs[0].buffer].value;
        }
      }
      const Place place =
          kernel.view_offsets.empty()
              ? AddBuffer(std::move(buffer))
              : Place{step.inputs[0].buffer, step.inputs[0].offset + kernel.view_offsets[index]};
      step.outputs.push_back(place);
      values_[instruction.outputs[index]] = {spec, place};
    }
    if (kernel.scratch_bytes > 0) {
      const TensorSpec scratch{DType::kUInt8, {static_cast<int64_t>(kernel.scratch_bytes)}};
      step.scratch = AddBuffer({.spec = scratch, .on_device = on_device});
    }
    plan_.steps.push_back(std::move(step));
  }

  void AddExports(size_t end) {
    for (const Step& step : plan_.steps) {
      for (size_t index = 0; step.binding && index < step.outputs.size(); ++index) {
        const Slot slot = step.instruction->outputs[index];
        if (program_.schedule.slots()[slot].last_read < end) continue;
        Place place = step.outputs[index];
        const PlanBuffer& buffer = plan_.buffers[place.buffer];
        // What the host has been sent need not be sent again.
        if (buffer.on_device && buffer.twin != kNoBuffer) place.buffer = buffer.twin;
        plan_.exports.push_back({slot, step.binding->outputs[index], place});
        Use(place);
      }
    }
  }

  // Whether the first result of step `position` can take the buffer of that operand.
  bool CanOverwrite(size_t position, size_t operand) const {
    const Step& step = plan_.steps[position];
    const size_t index = step.inputs[operand].buffer;
    if (index == kNoBuffer || lifetimes_[index].last != position) return false;
    const PlanBuffer& buffer = plan_.buffers[index];
    const TensorSpec& result = step.binding->outputs[0];
    const auto lies_there = [&](const Place& place) { return place.buffer == index; };
    return buffer.InArena() && buffer.spec.dtype == result.dtype &&
           buffer.spec.byte_size() == result.byte_size() &&
           step.binding->inputs[operand].byte_size() == result.byte_size() &&
           std::count_if(step.inputs.begin(), step.inputs.end(), lies_there) == 1;
  }

  void ShareOverwrittenOperands() {
    std::vector<size_t> merged_into(plan_.buffers.size());
    std::iota(merged_into.begin(), merged_into.end(), 0);
    const auto redirect = [&](Place& place) {
      if (place.buffer != kNoBuffer) place.buffer = merged_into[place.buffer];
    };
    for (size_t position = 0; position < plan_.steps.size(); ++position) {
      Step& step = plan_.steps[position];
      std::for_each(step.inputs.begin(), step.inputs.end(), redirect);
      if (!step.binding) continue;
      for (const size_t operand : step.binding->kernel.may_overwrite) {
        if (!CanOverwrite(position, operand)) continue;
        const size_t kept = step.inputs[operand].buffer, dropped = step.outputs[0].buffer;
        merged_into[dropped] = kept;
        lifetimes_[kept].last = lifetimes_[dropped].last;
        lifetimes_[dropped].bytes = 0;
        break;
      }
      std::for_each(step.outputs.begin(), step.outputs.end(), redirect);
    }
    for (Export& value : plan_.exports) redirect(value.place);
  }

  // An appended result may lie with gaps if all that read it and its operand can skip them.
  void MarkGrowingBuffers() {
    for (const Step& step : plan_.steps) {
      const Kernel* kernel = step.binding ? &step.binding->kernel : nullptr;
      if (kernel && !kernel->bind && kernel->view_offsets.empty()) continue;
      for (size_t operand = 0; operand < step.inputs.size(); ++operand) {
        const size_t buffer = step.inputs[operand].buffer;
        if (buffer != kNoBuffer && !(kernel && llvm::is_contained(kernel->strided_inputs, operand)))
          plan_.buffers[buffer].must_be_dense = true;
      }
    }
    for (const Step& step : plan_.steps) {
      if (!step.binding || step.binding->on_device) continue;
      for (const Append& append : step.binding->kernel.appends) {
        const PlanBuffer& past = plan_.buffers[step.inputs[append.input].buffer];
        PlanBuffer& present = plan_.buffers[step.outputs[append.output].buffer];
        if (past.kind != PlanBuffer::Kind::kIncoming || present.kind != PlanBuffer::Kind::kOutgoing)
          continue;
        // A past of one fixed length cannot be its own result.
        if (past.value->dim(append.axis).IsNumber()) continue;
        plan_.extends_an_input = true;
        if (!past.must_be_dense && !present.must_be_dense)
          present.kind = PlanBuffer::Kind::kGrowing;
      }
    }
  }

  // Returns its size.
  size_t LayOutArena(bool on_device, size_t alignment) {
    const auto lies_there = [&](const PlanBuffer& buffer) {
      return buffer.InArena() && buffer.on_device == on_device;
    };
    if (std::none_of(plan_.buffers.begin(), plan_.buffers.end(), lies_there)) return 0;
    std::vector<Lifetime> lifetimes = lifetimes_;
    for (size_t index = 0; index < lifetimes.size(); ++index) {
      size_t& bytes = lifetimes[index].bytes;
      bytes = lies_there(plan_.buffers[index]) ? llvm::alignTo(bytes, alignment) : 0;
    }
    const MemoryPlan memory = PlanMemory(lifetimes);
    for (size_t index = 0; index < lifetimes.size(); ++index) {
      PlanBuffer& buffer = plan_.buffers[index];
      if (!lies_there(buffer)) continue;
      buffer.offset = memory.offsets[index];
      buffer.capacity = lifetimes[index].bytes;
    }
    return memory.bytes;
  }

  const ProgramState& program_;
  const std::vector<SlotValue>& slots_;
  LatestBindings& latest_;
  Plan plan_;
  // By buffer.
  std::vector<Lifetime> lifetimes_;
  llvm::DenseMap<Slot, Known> values_;
  llvm::DenseMap<const Operator*, std::deque<const Instruction*>> recently_bound_;
};

}  // namespace

bool IsShortList(const Ints& shape) {
  return shape.empty() || (shape.size() == 1 && shape[0] <= 64);
}

TensorSpec SpecOf(const Located& value) {
  if (value.device.defined()) return {value.device.dtype, value.device.shape};
  if (!value.host.IsTensor() || BitWidth(value.host.dtype()) == 0) return {};
  return {value.host.dtype(), value.host.tensor().shape()};
}

bool CanHaveRoomOnDevice(const TensorSpec& cache, int64_t axis) {
  const int64_t length = cache.shape[axis];
  return length > 0 && cache.size() / length * (2 * length + 16) <= UINT32_MAX;
}

bool Guard::Admits(const Located& value) const {
  if (!value.host.IsTensor() || BitWidth(value.host.dtype()) == 0) {
    return !spec.contents.defined() && value.device.dtype == spec.dtype &&
           value.device.shape == spec.shape;
  }
  const Tensor& tensor = value.host.tensor();
  if (tensor.dtype() != spec.dtype || tensor.shape() != spec.shape) return false;
  return !spec.contents.defined() || tensor.bytes() == spec.contents.bytes() ||
         tensor == spec.contents;
}

Plan MakePlan(const ProgramState& program, const Routine& routine, size_t begin,
              const std::vector<SlotValue>& slots, LatestBindings& latest, bool leaves_room) {
  Planner planner(program, slots, latest);
  size_t end = begin;
  while (end < routine.instructions.size() && planner.Add(routine.instructions[end])) ++end;
  Plan plan = std::move(planner).Finish(end, leaves_room);

  // Tuning runs kernels, so it waits until all are made. A tuned one needs other buffers.
  llvm::DenseMap<const Binding*, std::shared_ptr<const Binding>> tuned;
  for (const Step& step : plan.steps) {
    if (!step.binding || !step.binding->kernel.tune) continue;
    std::shared_ptr<const Binding>& binding = tuned[step.binding.get()];
    if (!binding) binding = Tuned(*step.instruction, step.binding);
    latest[step.instruction->id] = binding;
  }
  if (tuned.empty()) return plan;
  return MakePlan(program, routine, begin, slots, latest, leaves_room);
}

}  // namespace tenon
