#include "runtime/plan.h"

#include <llvm/ADT/DenseMap.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "runtime/memory_plan.h"

namespace tenon {
namespace {

// The largest list of sizes, axes or scales that a plan may be specialised to.
constexpr int64_t kMaxGuardedElements = 64;

bool IsPlannable(const Datum& datum) { return datum.IsTensor() && BitWidth(datum.dtype()) > 0; }

class Planner {
 public:
  Planner(const ProgramState& program, const std::vector<SlotValue>& slots, LatestBindings& latest)
      : program_(program), slots_(slots), latest_(latest) {}

  // False if the plan has to end before this instruction.
  bool Add(const Instruction& instruction) {
    if (!instruction.node->bodies().empty()) return false;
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
    return true;
  }

  // `end` is the position of the first instruction after the plan.
  Plan Finish(size_t end) && {
    AddExports(end);
    ShareOverwrittenOperands();
    for (Export& value : plan_.exports) {
      Storage& storage = plan_.storages[value.place.storage];
      value.shared = storage.spec.dtype == value.spec.dtype &&
                     storage.spec.byte_size() == value.spec.byte_size();
      if (value.shared && storage.kind == Storage::Kind::kArena) {
        storage.kind = Storage::Kind::kOutgoing;
      }
    }
    LayOutArena();
    return std::move(plan_);
  }

 private:
  static constexpr size_t kNoGuard = SIZE_MAX;

  struct Known {
    TensorSpec spec;
    Place place;
    size_t guard = kNoGuard;
  };

  Place AddStorage(Storage storage) {
    const size_t step = plan_.steps.size();
    lifetimes_.push_back({storage.spec.byte_size(), step, step});
    plan_.storages.push_back(std::move(storage));
    return {plan_.storages.size() - 1};
  }

  const Known& Read(Slot slot) {
    const auto [entry, is_new] = values_.try_emplace(slot);
    Known& known = entry->second;
    if (!is_new) return known;

    const Value& value = *program_.schedule.slots()[slot].value;
    const Datum& datum = slots_[slot].datum;
    if (IsPlannable(datum)) {
      known.spec = {datum.dtype(), datum.tensor().shape(), value.layout()};
      if (slots_[slot].known) known.spec.contents = datum.tensor();
      const auto kind = slots_[slot].known ? Storage::Kind::kKnown : Storage::Kind::kIncoming;
      known.place = AddStorage({kind, known.spec, slot});
    }
    if (!value.constant()) {
      known.guard = plan_.guards.size();
      plan_.guards.push_back({slot, known.spec});
    }
    return known;
  }

  std::shared_ptr<const Binding> Rebind(const Instruction& instruction,
                                        const std::vector<TensorSpec>& inputs) {
    std::shared_ptr<const Binding>& latest = latest_[instruction.id];
    if (latest && latest->inputs == inputs) return latest;
    std::shared_ptr<const Binding> binding = Bind(instruction, inputs, program_);
    if (binding) latest = binding;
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
      if (input.rank() > 1 || input.size() > kMaxGuardedElements) continue;
      input.contents = slots_[slot].datum.tensor().Copy();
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

  void AddStep(const Instruction& instruction, std::shared_ptr<const Binding> binding) {
    Step step{&instruction, std::move(binding)};
    const Kernel& kernel = step.binding->kernel;
    for (const Slot slot : instruction.inputs) {
      step.inputs.push_back(slot == kNoSlot ? Place{} : Read(slot).place);
      if (slot != kNoSlot) lifetimes_[step.inputs.back().storage].last = plan_.steps.size();
    }
    for (size_t index = 0; index < instruction.outputs.size(); ++index) {
      const TensorSpec& spec = step.binding->outputs[index];
      const auto kind = spec.contents.defined() ? Storage::Kind::kKnown : Storage::Kind::kArena;
      const Place place =
          kernel.view_offsets.empty()
              ? AddStorage({kind, spec})
              : Place{step.inputs[0].storage, step.inputs[0].offset + kernel.view_offsets[index]};
      step.outputs.push_back(place);
      values_[instruction.outputs[index]] = {spec, place};
    }
    if (kernel.scratch_bytes > 0) {
      const TensorSpec scratch{DType::kUInt8, {static_cast<int64_t>(kernel.scratch_bytes)}};
      step.scratch = AddStorage({Storage::Kind::kArena, scratch});
    }
    plan_.steps.push_back(std::move(step));
  }

  void AddExports(size_t end) {
    for (const Step& step : plan_.steps) {
      for (size_t index = 0; index < step.outputs.size(); ++index) {
        const Slot slot = step.instruction->outputs[index];
        if (program_.schedule.slots()[slot].last_read < end) continue;
        plan_.exports.push_back({slot, step.binding->outputs[index], step.outputs[index]});
        lifetimes_[step.outputs[index].storage].last = plan_.steps.size();
      }
    }
  }

  // Whether the first result of step `position` can take the storage of that operand.
  bool CanOverwrite(size_t position, size_t operand) const {
    const Step& step = plan_.steps[position];
    const size_t index = step.inputs[operand].storage;
    if (index == kNoStorage || lifetimes_[index].last != position) return false;
    const Storage& storage = plan_.storages[index];
    const TensorSpec& result = step.binding->outputs[0];
    const auto lies_there = [&](const Place& place) { return place.storage == index; };
    return storage.kind == Storage::Kind::kArena && storage.spec.dtype == result.dtype &&
           storage.spec.byte_size() == result.byte_size() &&
           step.binding->inputs[operand].byte_size() == result.byte_size() &&
           std::count_if(step.inputs.begin(), step.inputs.end(), lies_there) == 1;
  }

  void ShareOverwrittenOperands() {
    std::vector<size_t> merged_into(plan_.storages.size());
    std::iota(merged_into.begin(), merged_into.end(), 0);
    const auto redirect = [&](Place& place) {
      if (place.storage != kNoStorage) place.storage = merged_into[place.storage];
    };
    for (size_t position = 0; position < plan_.steps.size(); ++position) {
      Step& step = plan_.steps[position];
      std::for_each(step.inputs.begin(), step.inputs.end(), redirect);
      for (const size_t operand : step.binding->kernel.may_overwrite) {
        if (!CanOverwrite(position, operand)) continue;
        const size_t kept = step.inputs[operand].storage, dropped = step.outputs[0].storage;
        merged_into[dropped] = kept;
        lifetimes_[kept].last = lifetimes_[dropped].last;
        lifetimes_[dropped].bytes = 0;
        break;
      }
      std::for_each(step.outputs.begin(), step.outputs.end(), redirect);
    }
    for (Export& value : plan_.exports) redirect(value.place);
  }

  void LayOutArena() {
    for (size_t index = 0; index < lifetimes_.size(); ++index) {
      if (plan_.storages[index].kind != Storage::Kind::kArena) lifetimes_[index].bytes = 0;
    }
    const MemoryPlan memory = PlanMemory(lifetimes_);
    for (size_t index = 0; index < lifetimes_.size(); ++index) {
      plan_.storages[index].offset = memory.offsets[index];
    }
    plan_.arena_bytes = memory.bytes;
  }

  const ProgramState& program_;
  const std::vector<SlotValue>& slots_;
  LatestBindings& latest_;
  Plan plan_;
  // By storage.
  std::vector<Lifetime> lifetimes_;
  llvm::DenseMap<Slot, Known> values_;
};

}  // namespace

bool Guard::Admits(const Datum& datum) const {
  if (!IsPlannable(datum)) return !spec.present();
  const Tensor& tensor = datum.tensor();
  if (tensor.dtype() != spec.dtype || tensor.shape() != spec.shape) return false;
  return !spec.contents.defined() || tensor.bytes() == spec.contents.bytes() ||
         tensor == spec.contents;
}

Plan MakePlan(const ProgramState& program, const Routine& routine, size_t begin,
              const std::vector<SlotValue>& slots, LatestBindings& latest) {
  Planner planner(program, slots, latest);
  size_t end = begin;
  while (end < routine.instructions.size() && planner.Add(routine.instructions[end])) ++end;
  return std::move(planner).Finish(end);
}

}  // namespace tenon
