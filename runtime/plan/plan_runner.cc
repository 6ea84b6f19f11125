#include "runtime/plan/plan_runner.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <utility>

#include "runtime/growing_tensor.h"
#include "runtime/lowering/layout.h"
#include "runtime/plan/plan_growth.h"
#include "support/make_error.h"
#include "support/stopwatch.h"

namespace tenon {
namespace {

bool Runs(const Step& step) { return !step.binding || step.binding->kernel.bind; }

bool StaysOnDevice(const Step& step) {
  return step.binding ? step.binding->on_device : step.transfer == Transfer::kWithinDevice;
}

}  // namespace

void Timed(const Launch& launch, const Node& node, std::string_view backend,
           std::vector<KernelTime>* profile) {
  if (!profile) return launch();
  const Stopwatch since;
  launch();
  const double ms = since.ms();
  profile->push_back({node.source_name(), node.op().id, std::string(backend), ms});
}

PlanRunner::PlanRunner(Plan plan, const ProgramState& program, DeviceSession* session)
    : plan_(std::move(plan)),
      program_(program),
      session_(session),
      addresses_(plan_.buffers.size()),
      rooms_(plan_.buffers.size()),
      tensors_(plan_.buffers.size()) {
  const auto moves = [&](const Place& place) {
    return place.buffer != kNoBuffer && plan_.buffers[place.buffer].moves();
  };
  for (const Step& step : plan_.steps) {
    if (!Runs(step)) continue;
    calls_.push_back({&step, std::any_of(step.inputs.begin(), step.inputs.end(), moves) ||
                                 std::any_of(step.outputs.begin(), step.outputs.end(), moves)});
  }
  for (size_t index = 0; index < plan_.buffers.size(); ++index) {
    if (plan_.buffers[index].moves()) moving_buffers_.push_back(index);
  }
  std::vector<Slot> guarded;
  for (const Guard& guard : plan_.guards) guarded.push_back(guard.slot);
  std::sort(guarded.begin(), guarded.end());
  for (const Step& step : plan_.steps) {
    for (const Slot slot : step.instruction->releases) {
      if (std::binary_search(guarded.begin(), guarded.end(), slot)) releases_.push_back(slot);
    }
  }
  if (session_) PrepareDevice();
}

void PlanRunner::PrepareDevice() {
  for (size_t index = 0; index < plan_.buffers.size(); ++index) {
    const PlanBuffer& buffer = plan_.buffers[index];
    if (buffer.kind == PlanBuffer::Kind::kStaged) staged_buffers_.push_back(index);
    if (buffer.kind != PlanBuffer::Kind::kKnown || !buffer.on_device) continue;
    if (const Tensor* constant = buffer.value->constant()) {
      constants_.push_back(
          program_.weights().GetUploaded(*constant, "", [&] { return buffer.spec.contents; }));
      addresses_[index] = constants_.back().get();
    } else {
      known_.try_emplace(index);
    }
  }
  UploadKnown();
  FindStretches();
  for (Call& call : calls_) {
    if (!call.step->binding || !call.step->binding->on_device) continue;
    call.buffers.stream = &session_->stream();
    const std::vector<Error>& faults = call.step->binding->kernel.faults;
    if (faults.empty()) continue;
    call.flag = session_->faults().Add(*call.step->instruction->node, faults);
    call.buffers.fault = call.flag->address;
    has_flags_ = true;
  }
}

void PlanRunner::UploadKnown() {
  for (auto& [index, known] : known_) {
    const PlanBuffer& buffer = plan_.buffers[index];
    const Tensor& contents = buffer.spec.contents;
    if (known.host.IsTensor() && known.host.tensor() == contents) continue;
    known = {contents};
    session_->ToDevice(known, buffer.value->name());
    addresses_[index] = known.device.data.get();
  }
}

void PlanRunner::FindStretches() {
  size_t stretch = 0;
  for (Call& call : llvm::reverse(calls_)) {
    call.stretch = stretch = StaysOnDevice(*call.step) && !call.moves ? stretch + 1 : 0;
    call.replay = {};
  }
}

bool PlanRunner::Admits(const std::vector<SlotValue>& slots) const {
  return std::all_of(plan_.guards.begin(), plan_.guards.end(),
                     [&](const Guard& guard) { return guard.Admits(slots[guard.slot]); });
}

bool PlanRunner::Grow(const std::vector<SlotValue>& slots) {
  const std::optional<std::vector<size_t>> changed = GrowPlan(plan_, slots, program_);
  if (!changed) return false;
  for (size_t index = 0; index < addresses_.size(); ++index) {
    PlanBuffer& buffer = plan_.buffers[index];
    if (buffer.kind == PlanBuffer::Kind::kKnown && !buffer.on_device)
      addresses_[index] = buffer.spec.contents.mutable_bytes();
  }
  UploadKnown();
  bool breaks_a_stretch = false;
  for (Call& call : calls_) {
    const auto position = static_cast<size_t>(call.step - plan_.steps.data());
    if (!std::ranges::binary_search(*changed, position)) continue;
    call.launch = {};
    if (call.flag) call.flag->faults = call.step->binding->kernel.faults;
    // It will change again, so it leaves its recording for good.
    if (call.stretch > 0) call.moves = breaks_a_stretch = true;
  }
  if (breaks_a_stretch) FindStretches();
  return true;
}

void PlanRunner::Run(std::vector<SlotValue>& slots, std::byte* arena, const ValueObserver* observer,
                     const RunContext& context) {
  std::byte* const device_arena =
      session_ ? session_->ReserveArena(plan_.device_arena_bytes) : nullptr;
  if (arena != arena_ || device_arena != device_arena_) LocateFixedBuffers(arena, device_arena);
  Receive(slots, observer != nullptr, *context.pool);

  if (observer) {
    auto call = calls_.begin();
    for (const Step& step : plan_.steps) {
      if (Runs(step)) Execute(*call++, context);
      if (step.binding) Observe(step, *observer);
    }
  } else if (session_ && warm_ && program_.caches_launches && !context.profile) {
    Replay(context);
  } else {
    for (Call& call : calls_) Execute(call, context);
  }
  warm_ = true;

  for (const Export& value : plan_.exports) slots[value.slot] = Exported(value, context);
  for (const size_t index : moving_buffers_) tensors_[index] = {};
  caches_.clear();
  for (const Slot slot : releases_) slots[slot] = {};
}

void PlanRunner::LocateFixedBuffers(std::byte* arena, std::byte* device_arena) {
  arena_ = arena;
  device_arena_ = device_arena;
  for (size_t index = 0; index < addresses_.size(); ++index) {
    PlanBuffer& buffer = plan_.buffers[index];
    if (buffer.InArena()) {
      addresses_[index] = (buffer.on_device ? device_arena : arena) + buffer.offset;
    } else if (!buffer.on_device) {
      addresses_[index] = buffer.spec.contents.mutable_bytes();
    }
  }
  for (Call& call : calls_) call.replay = call.launch = {};
  warm_ = false;
}

void PlanRunner::Receive(std::vector<SlotValue>& slots, bool observed, TensorPool& pool) {
  judged_.clear();
  for (const size_t index : moving_buffers_) {
    const PlanBuffer& buffer = plan_.buffers[index];
    if (buffer.kind == PlanBuffer::Kind::kOutgoing) {
      Hold(index, pool.Take(buffer.spec));
    } else if (buffer.kind == PlanBuffer::Kind::kIncoming && buffer.on_device) {
      Hold(index, BringPast(*session_, slots[buffer.slot], buffer.axis, buffer.value->name()));
    } else if (buffer.kind == PlanBuffer::Kind::kIncoming && (buffer.used || observed)) {
      if (session_) session_->ToHost(slots[buffer.slot], buffer.value->name());
      Hold(index, slots[buffer.slot].host.tensor());
    }
  }
  for (const size_t index : staged_buffers_) {
    const PlanBuffer& buffer = plan_.buffers[index];
    SlotValue& value = slots[buffer.slot];
    const std::string& name = buffer.value->name();
    if (const DeviceCache mirror = MirrorOf(*session_, value); mirror.data) {
      session_->Gather(addresses_[index], mirror.data.get(), SpecOf(value), mirror.room, 0, name);
      continue;
    }
    // What a body captures is uploaded once, and not on every iteration.
    if (buffer.value->graph() != &plan_.steps[0].instruction->node->graph()) {
      session_->ToDevice(value, name);
    }
    const bool there = value.device.defined();
    session_->Move(there ? Transfer::kWithinDevice : Transfer::kUpload, addresses_[index],
                   there ? value.device.data.get() : value.host.tensor().bytes(),
                   buffer.spec.byte_size(), name);
  }
}

void PlanRunner::Hold(size_t buffer, Tensor tensor) {
  const GrowingTensor* growing =
      plan_.buffers[buffer].must_be_dense ? nullptr : GrowingTensor::Of(tensor);
  addresses_[buffer] = growing ? growing->address() : tensor.mutable_bytes();
  rooms_[buffer] = growing && growing->has_room() ? growing->room() : Room{};
  tensors_[buffer] = std::move(tensor);
}

void PlanRunner::Hold(size_t buffer, DeviceCache cache) {
  addresses_[buffer] = cache.data.get();
  rooms_[buffer] = cache.room;
  caches_[buffer] = std::move(cache);
}

std::byte* PlanRunner::AddressOf(const Place& place) const {
  return place.buffer == kNoBuffer ? nullptr : addresses_[place.buffer] + place.offset;
}

bool PlanRunner::LocateOperands(Call& call) const {
  bool changed = false;
  const auto locate = [&](auto& addresses, std::vector<Room>& rooms,
                          const std::vector<Place>& places) {
    addresses.resize(places.size());
    rooms.resize(places.size());
    for (size_t index = 0; index < places.size(); ++index) {
      std::byte* const address = AddressOf(places[index]);
      changed |= std::exchange(addresses[index], address) != address;
      if (places[index].buffer == kNoBuffer) continue;
      const Room& room = rooms_[places[index].buffer];
      changed |= std::exchange(rooms[index], room) != room;
    }
  };
  locate(call.buffers.inputs, call.buffers.input_rooms, call.step->inputs);
  locate(call.buffers.outputs, call.buffers.output_rooms, call.step->outputs);
  call.buffers.scratch = AddressOf(call.step->scratch);
  return changed;
}

void PlanRunner::Extend(Call& call, TensorPool& pool) {
  const Step& step = *call.step;
  for (const Append& append : step.binding->kernel.appends) {
    const size_t present = step.outputs[append.output].buffer;
    if (plan_.buffers[present].kind != PlanBuffer::Kind::kGrowing) continue;
    if (append.holds && LocateOperands(call)) call.launch = {};
    Hold(present, GrowingTensor::After(tensors_[step.inputs[append.input].buffer],
                                       !append.holds || append.holds(call.buffers),
                                       plan_.buffers[present].spec, append.axis, pool));
  }
}

bool PlanRunner::HoldsOnDevice(const Call& call, const Append& append) {
  if (!append.holds) return true;
  const TensorSpec& spec = call.step->binding->inputs[append.judged_by];
  Tensor judged = spec.contents;
  if (!judged.defined()) {
    // A decoder's layers all judge by one value, which is downloaded once.
    Tensor& copy = judged_[call.step->instruction->inputs[append.judged_by]];
    if (!copy.defined()) {
      copy =
          session_->Download(spec.dtype, spec.shape, AddressOf(call.step->inputs[append.judged_by]),
                             call.step->instruction->node->input(append.judged_by)->name());
    }
    judged = copy;
  }
  Buffers shown{std::vector<const std::byte*>(call.step->inputs.size()), {}};
  shown.inputs[append.judged_by] = judged.bytes();
  return append.holds(shown);
}

void PlanRunner::ExtendOnDevice(Call& call, const RunContext& context) {
  const Step& step = *call.step;
  for (const Append& append : step.binding->kernel.appends) {
    const size_t present = step.outputs[append.output].buffer;
    const PlanBuffer& buffer = plan_.buffers[present];
    if (buffer.kind != PlanBuffer::Kind::kGrowing) continue;
    if (!context.results_to_host) {
      Hold(present, DeviceCache{session_->Allocate(buffer.spec.byte_size())});
      continue;
    }
    // An empty past is not read, and has no buffer.
    const DeviceCache& past = caches_[step.inputs[append.input].buffer];
    const bool extends = past.host.defined() && HoldsOnDevice(call, append);
    Hold(present, MakePresent(*session_, past, extends, buffer.spec, append.axis, *context.pool));
  }
}

void PlanRunner::Execute(Call& call, const RunContext& context) {
  const Step& step = *call.step;
  std::vector<KernelTime>* const profile = context.profile;
  if (!step.binding) {
    const PlanBuffer& to = plan_.buffers[step.outputs[0].buffer];
    if (const Room& room = rooms_[step.inputs[0].buffer];
        room.capacity > 0 && step.transfer == Transfer::kWithinDevice) {
      return session_->Gather(AddressOf(step.outputs[0]), AddressOf(step.inputs[0]),
                              plan_.buffers[step.inputs[0].buffer].spec, room, 0, to.value->name());
    }
    return session_->Move(step.transfer, AddressOf(step.outputs[0]), AddressOf(step.inputs[0]),
                          to.spec.byte_size(), to.value->name());
  }
  try {
    if (step.binding->on_device) {
      ExtendOnDevice(call, context);
    } else if (!step.binding->kernel.appends.empty()) {
      Extend(call, *context.pool);
    }
    const bool reusable = program_.caches_launches && call.launch;
    const bool moved = (!reusable || call.moves) && LocateOperands(call);
    if (!reusable || moved) {
      call.launch = {};
      call.launch = step.binding->kernel.bind(call.buffers);
    }
    if (call.buffers.fault) session_->faults().Arm();
    if (!profile) return call.launch();
    if (step.binding->on_device) return session_->Profile(call.launch, *step.instruction->node);
    Timed(call.launch, *step.instruction->node, step.binding->backend, profile);
  } catch (const Error& error) {
    // The evaluator names the node itself.
    if (step.binding->backend == kReferenceBackend) throw;
    throw error.At(Describe(*step.instruction->node));
  }
}

void PlanRunner::Replay(const RunContext& context) {
  for (size_t position = 0; position < calls_.size();) {
    Call& call = calls_[position];
    if (call.stretch == 0) {
      Execute(call, context);
      ++position;
      continue;
    }
    if (!call.replay) {
      call.replay = session_->stream().Record([this, calls = std::span(&call, call.stretch)] {
        for (Call& member : calls) Execute(member, {});
      });
    }
    if (has_flags_) session_->faults().Arm();
    call.replay();
    position += call.stretch;
  }
}

void PlanRunner::Observe(const Step& step, const ValueObserver& observer) const {
  for (size_t index = 0; index < step.outputs.size(); ++index) {
    const Value& value = *step.instruction->node->output(index);
    const TensorSpec& spec = step.binding->outputs[index];
    const size_t buffer = step.outputs[index].buffer;
    const std::byte* address = AddressOf(step.outputs[index]);
    std::shared_ptr<std::byte> dense;
    if (plan_.buffers[buffer].on_device && rooms_[buffer].capacity > 0) {
      dense = session_->Allocate(spec.byte_size());
      session_->Gather(dense.get(), address, spec, rooms_[buffer], 0, value.name());
      address = dense.get();
    }
    const Tensor tensor = plan_.buffers[buffer].on_device
                              ? session_->Download(spec.dtype, spec.shape, address, value.name())
                          : rooms_[buffer].capacity > 0 ? tensors_[buffer]
                                                        : spec.Over(address);
    observer(value, Reordered(tensor, spec.layout, Layout::kPlain));
  }
}

SlotValue PlanRunner::Exported(const Export& value, const RunContext& context) const {
  const TensorSpec& spec = value.spec;
  if (spec.contents.defined()) return {{spec.contents}, true};
  const std::byte* const address = AddressOf(value.place);
  if (!plan_.buffers[value.place.buffer].on_device) {
    const Tensor& whole = tensors_[value.place.buffer];
    if (value.shared && whole.defined()) return {{whole.Reshaped(spec.shape)}};
    Tensor copy = context.pool->Take(spec);
    std::copy_n(address, copy.byte_size(), copy.mutable_bytes());
    return {{std::move(copy)}};
  }
  const SlotInfo& slot = program_.schedule.slots()[value.slot];
  const bool is_result = slot.last_read == SIZE_MAX && !slot.value->graph()->parent();
  const std::string& name = slot.value->name();
  if (const auto found = caches_.find(value.place.buffer); found != caches_.end()) {
    const DeviceCache& cache = found->second;
    if (cache.host.defined()) return {{FetchPresent(*session_, cache, name)}};
    if (!IsShortList(spec.shape)) return {{.device = {spec.dtype, spec.shape, cache.data}}};
  }
  // The caller's stream is not waited for just to hand it a short result.
  const bool stays = is_result && slot.value->use_count() == 1 && !session_->owns_stream();
  if ((IsShortList(spec.shape) && !stays) || (is_result && context.results_to_host)) {
    return {{session_->Download(spec.dtype, spec.shape, address, name)}};
  }
  return {{.device = session_->Copy(spec.dtype, spec.shape, address, name)}};
}

}  // namespace tenon
