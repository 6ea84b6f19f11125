#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "runtime/device/device_cache.h"
#include "runtime/executor.h"
#include "runtime/plan/plan.h"
#include "runtime/tensor_pool.h"

namespace tenon {

// Calls `launch`, and adds its time to `profile` unless that is null.
void Timed(const Launch& launch, const Node& node, std::string_view backend,
           std::vector<KernelTime>* profile);

// What all the plans of one run share.
struct RunContext {
  std::vector<KernelTime>* profile = nullptr;
  // Whether the model's outputs are wanted on the host.
  bool results_to_host = true;
  TensorPool* pool = nullptr;
};

// A plan, with the addresses and the launches of its last run.
class PlanRunner {
 public:
  // `session` is null without a device.
  PlanRunner(Plan plan, const ProgramState& program, DeviceSession* session);
  PlanRunner(const PlanRunner&) = delete;
  PlanRunner& operator=(const PlanRunner&) = delete;

  const Plan& plan() const { return plan_; }
  bool Admits(const std::vector<SlotValue>& slots) const;
  // See GrowPlan. If it fails, the runner can only be destroyed.
  bool Grow(const std::vector<SlotValue>& slots);

  // Reads its operands from `slots`, and leaves there what is read after it.
  void Run(std::vector<SlotValue>& slots, std::byte* arena, const ValueObserver* observer,
           const RunContext& context);

 private:
  struct Call {
    const Step* step = nullptr;
    // Some of its operands may be elsewhere, or of another size, on each run.
    bool moves = false;
    Buffers buffers = {};
    Launch launch = {};
    // On the first of a run of calls within the device: how many they are, and their recording.
    size_t stretch = 0;
    Launch replay = {};
    // Null unless its kernel can raise a fault.
    std::shared_ptr<FaultFlag> flag = {};
  };

  void PrepareDevice();
  // Brings the known tensors that the device lacks there.
  void UploadKnown();
  void FindStretches();
  void LocateFixedBuffers(std::byte* arena, std::byte* device_arena);
  void Receive(std::vector<SlotValue>& slots, bool observed, TensorPool& pool);
  void Hold(size_t buffer, Tensor tensor);
  void Hold(size_t buffer, DeviceCache cache);
  std::byte* AddressOf(const Place& place) const;
  // Returns whether any address changed.
  bool LocateOperands(Call& call) const;
  // Gives its growing results their memory, once the operands have their values.
  void Extend(Call& call, TensorPool& pool);
  void ExtendOnDevice(Call& call, const RunContext& context);
  bool HoldsOnDevice(const Call& call, const Append& append);
  void Execute(Call& call, const RunContext& context);
  void Replay(const RunContext& context);
  void Observe(const Step& step, const ValueObserver& observer) const;
  SlotValue Exported(const Export& value, const RunContext& context) const;

  Plan plan_;
  const ProgramState& program_;
  DeviceSession* session_;
  // The steps that have something to run.
  std::vector<Call> calls_;
  std::vector<size_t> moving_buffers_;
  std::vector<size_t> staged_buffers_;
  // Slots from before the plan that nothing after it reads.
  std::vector<Slot> releases_;
  std::byte* arena_ = nullptr;
  std::byte* device_arena_ = nullptr;
  // Every call has been made at the present addresses.
  bool warm_ = false;
  // By buffer. Only those that move have a tensor, and only during a run.
  std::vector<std::byte*> addresses_;
  std::vector<Room> rooms_;
  std::vector<Tensor> tensors_;
  // During a run: the caches on the device by buffer, and copies of what their Appends judge by.
  std::map<size_t, DeviceCache> caches_;
  std::map<Slot, Tensor> judged_;
  // What lies on the device and is known: constants, and by buffer the tensors that sizes decide.
  std::vector<std::shared_ptr<std::byte>> constants_;
  std::map<size_t, Located> known_;
  bool has_flags_ = false;
};

}  // namespace tenon
