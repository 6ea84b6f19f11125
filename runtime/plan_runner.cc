#include "runtime/plan_runner.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "runtime/layout.h"
#include "support/error.h"

namespace tenon {

void Timed(const Launch& launch, const Node& node, std::string_view backend,
           std::vector<KernelTime>* profile) {
  if (!profile) return launch();
  const auto start = std::chrono::steady_clock::now();
  launch();
  const std::chrono::duration<double, std::milli> elapsed =
      std::chrono::steady_clock::now() - start;
  profile->push_back({node.source_name(), node.op().id, std::string(backend), elapsed.count()});
}

PlanRunner::PlanRunner(Plan plan, bool caches_launches)
    : plan_(std::move(plan)),
      caches_launches_(caches_launches),
      addresses_(plan_.storages.size()),
      tensors_(plan_.storages.size()) {
  const auto moves = [&](const Place& place) {
    return place.storage != kNoStorage && plan_.storages[place.storage].moves();
  };
  for (const Step& step : plan_.steps) {
    if (!step.binding->kernel.bind) continue;
    calls_.push_back({&step, std::any_of(step.inputs.begin(), step.inputs.end(), moves) ||
                                 std::any_of(step.outputs.begin(), step.outputs.end(), moves)});
  }
  for (size_t index = 0; index < plan_.storages.size(); ++index) {
    if (plan_.storages[index].moves()) moving_storages_.push_back(index);
  }
  std::vector<Slot> guarded;
  for (const Guard& guard : plan_.guards) guarded.push_back(guard.slot);
  std::sort(guarded.begin(), guarded.end());
  for (const Step& step : plan_.steps) {
    for (const Slot slot : step.instruction->releases) {
      if (std::binary_search(guarded.begin(), guarded.end(), slot)) releases_.push_back(slot);
    }
  }
}

bool PlanRunner::Admits(const std::vector<SlotValue>& slots) const {
  return std::all_of(plan_.guards.begin(), plan_.guards.end(),
                     [&](const Guard& guard) { return guard.Admits(slots[guard.slot].datum); });
}

void PlanRunner::Run(std::vector<SlotValue>& slots, std::byte* arena, const ValueObserver* observer,
                     std::vector<KernelTime>* profile) {
  if (arena != arena_) LocateFixedStorages(arena);
  for (const size_t index : moving_storages_) {
    const Storage& storage = plan_.storages[index];
    tensors_[index] = storage.kind == Storage::Kind::kIncoming
                          ? slots[storage.slot].datum.tensor()
                          : Tensor::Allocate(storage.spec.dtype, storage.spec.shape);
    addresses_[index] = tensors_[index].mutable_bytes();
  }

  if (observer) {
    auto call = calls_.begin();
    for (const Step& step : plan_.steps) {
      if (step.binding->kernel.bind) Execute(*call++, profile);
      Observe(step, *observer);
    }
  } else {
    for (Call& call : calls_) Execute(call, profile);
  }
  HandOver(slots);
}

void PlanRunner::LocateFixedStorages(std::byte* arena) {
  arena_ = arena;
  for (size_t index = 0; index < addresses_.size(); ++index) {
    Storage& storage = plan_.storages[index];
    addresses_[index] = storage.kind == Storage::Kind::kKnown
                            ? storage.spec.contents.mutable_bytes()
                            : arena + storage.offset;
  }
  for (Call& call : calls_) call.launch = {};
}

std::byte* PlanRunner::AddressOf(const Place& place) const {
  return place.storage == kNoStorage ? nullptr : addresses_[place.storage] + place.offset;
}

bool PlanRunner::LocateBuffers(Call& call) const {
  bool changed = false;
  const auto locate = [&](auto& addresses, const std::vector<Place>& places) {
    addresses.resize(places.size());
    for (size_t index = 0; index < places.size(); ++index) {
      std::byte* const address = AddressOf(places[index]);
      changed |= std::exchange(addresses[index], address) != address;
    }
  };
  locate(call.buffers.inputs, call.step->inputs);
  locate(call.buffers.outputs, call.step->outputs);
  call.buffers.scratch = AddressOf(call.step->scratch);
  return changed;
}

void PlanRunner::Execute(Call& call, std::vector<KernelTime>* profile) const {
  const Step& step = *call.step;
  try {
    const bool reusable = caches_launches_ && call.launch;
    const bool moved = (!reusable || call.moves) && LocateBuffers(call);
    if (!reusable || moved) {
      call.launch = {};
      call.launch = step.binding->kernel.bind(call.buffers);
    }
    if (!profile) return call.launch();
    Timed(call.launch, *step.instruction->node, step.binding->backend, profile);
  } catch (const Error& error) {
    // The evaluator names the node itself.
    if (step.binding->backend == kReferenceBackend) throw;
    throw error.At(Describe(*step.instruction->node));
  }
}

void PlanRunner::Observe(const Step& step, const ValueObserver& observer) const {
  for (size_t index = 0; index < step.outputs.size(); ++index) {
    const TensorSpec& spec = step.binding->outputs[index];
    observer(*step.instruction->node->output(index),
             Reordered(spec.Over(AddressOf(step.outputs[index])), spec.layout, Layout::kPlain));
  }
}

void PlanRunner::HandOver(std::vector<SlotValue>& slots) {
  for (const Export& value : plan_.exports) {
    const Tensor& whole = tensors_[value.place.storage];
    if (value.spec.contents.defined()) {
      slots[value.slot] = {value.spec.contents, true};
    } else if (value.shared && whole.defined()) {
      slots[value.slot] = {whole.Reshaped(value.spec.shape)};
    } else {
      slots[value.slot] = {value.spec.Over(AddressOf(value.place)).Copy()};
    }
  }
  for (const size_t index : moving_storages_) tensors_[index] = {};
  for (const Slot slot : releases_) slots[slot] = {};
}

}  // namespace tenon
