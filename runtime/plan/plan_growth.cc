#include "runtime/plan/plan_growth.h"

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
         (x.scratch_bytes > 0 || y.scratch_bytes == 0);
}

// Whether equal operands give them the same kernel, as the layers of a decoder have.
bool AreTwins(const Instruction& a, const Instruction& b) {
  return a.backend == b.backend && a.node->attributes() == b.node->attributes() &&
         std::ranges::equal(a.node->outputs(), b.node->outputs(), {}, &Value::layout,
                            &Value::layout);
}

class Grower {
 public:
  Grower(Plan& plan, const ProgramState& program) : plan_(plan), program_(program) {}

  bool Update(Guard& guard, const SlotValue& value) {
    if (guard.Admits(value)) return true;
    const Tensor& tensor = value.host.tensor();
    PlanBuffer& buffer = plan_.buffers[guard.buffer];
    guard.spec.shape = buffer.spec.shape = tensor.shape();
    if (buffer.kind == PlanBuffer::Kind::kKnown) {
      if (!value.known) return false;
      guard.spec.contents = buffer.spec.contents = tensor;
    } else if (guard.spec.contents.defined()) {
      if (!IsShortList(tensor.shape())) return false;
      guard.spec.contents = tensor.Copy();
    }
    changed_[guard.slot] = {&guard.spec, {guard.buffer}};
    return true;
  }

  bool Reaches(const Step& step) const {
    return llvm::any_of(step.instruction->inputs,
                        [&](Slot slot) { return slot != kNoSlot && changed_.contains(slot); });
  }

  bool Update(Step& step) {
    const std::shared_ptr<const Binding> old = step.binding;
    step.binding = Rebind(step);
    if (!step.binding || !HaveSameForm(*old, *step.binding)) return false;
    const Kernel& kernel = step.binding->kernel;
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
      changed_[step.instruction->outputs[index]] = {&spec, place};
      if (is_view) continue;
      PlanBuffer& buffer = plan_.buffers[place.buffer];
      buffer.spec = spec;
      if (buffer.InArena() && spec.byte_size() > buffer.capacity) return false;
    }
    return true;
  }

  bool Update(Export& value) const {
    if (const auto found = changed_.find(value.slot); found != changed_.end()) {
      value.spec = *found->second.spec;
      value.place = found->second.place;
    }
    return !value.shared ||
           plan_.buffers[value.place.buffer].spec.byte_size() == value.spec.byte_size();
  }

 private:
  struct Changed {
    const TensorSpec* spec;
    Place place;
  };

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
    const Step*& last = last_bound_[&instruction.node->op()];
    if (last && last->binding->inputs == inputs && AreTwins(*last->instruction, instruction))
      return last->binding;
    std::shared_ptr<const Binding> binding = Bind(instruction, std::move(inputs), program_);
    // The evaluator's kernels belong to their nodes.
    if (binding && binding->backend != kReferenceBackend && IsDeterministic(*instruction.node))
      last = &step;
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
  llvm::SmallDenseMap<const Operator*, const Step*, 16> last_bound_;
};

}  // namespace

bool HaveOnlyGrown(const Plan& plan, const std::vector<SlotValue>& slots) {
  int64_t growth = 0;
  return llvm::all_of(plan.guards, [&](const Guard& guard) {
    const Datum& value = slots[guard.slot].host;
    if (!guard.spec.present() || !value.IsTensor()) return guard.Admits(slots[guard.slot]);
    return value.dtype() == guard.spec.dtype &&
           std::ranges::equal(guard.spec.shape, value.tensor().shape(),
                              [&](int64_t was, int64_t is) {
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
  for (size_t position = 0; position < plan.steps.size(); ++position) {
    if (!grower.Reaches(plan.steps[position])) continue;
    if (!grower.Update(plan.steps[position])) return std::nullopt;
    changed.push_back(position);
  }
  for (Export& value : plan.exports) {
    if (!grower.Update(value)) return std::nullopt;
  }
  return changed;
}

}  // namespace tenon
