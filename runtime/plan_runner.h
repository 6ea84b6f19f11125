#pragma once

#include <cstddef>
#include <vector>

#include "runtime/executor.h"
#include "runtime/plan.h"

namespace tenon {

// Calls `launch`, and adds its time to `profile` unless that is null.
void Timed(const Launch& launch, const Node& node, std::string_view backend,
           std::vector<KernelTime>* profile);

// A plan, with the addresses and the launches of its last run.
class PlanRunner {
 public:
  // `caches_launches` keeps a launch for as long as its addresses stay the same.
  PlanRunner(Plan plan, bool caches_launches);
  PlanRunner(const PlanRunner&) = delete;
  PlanRunner& operator=(const PlanRunner&) = delete;

  const Plan& plan() const { return plan_; }
  bool Admits(const std::vector<SlotValue>& slots) const;

  // Reads its operands from `slots`, and leaves there what is read after it.
  void Run(std::vector<SlotValue>& slots, std::byte* arena, const ValueObserver* observer,
           std::vector<KernelTime>* profile);

 private:
  struct Call {
    const Step* step = nullptr;
    // Some of its buffers may be elsewhere on each run.
    bool moves = false;
    Buffers buffers = {};
    Launch launch = {};
  };

  void LocateFixedStorages(std::byte* arena);
  std::byte* AddressOf(const Place& place) const;
  // Returns whether any address changed.
  bool LocateBuffers(Call& call) const;
  void Execute(Call& call, std::vector<KernelTime>* profile) const;
  void Observe(const Step& step, const ValueObserver& observer) const;
  void HandOver(std::vector<SlotValue>& slots);

  Plan plan_;
  bool caches_launches_;
  // The steps that have something to run.
  std::vector<Call> calls_;
  std::vector<size_t> moving_storages_;
  // Slots from before the plan that nothing after it reads.
  std::vector<Slot> releases_;
  std::byte* arena_ = nullptr;
  // By storage. Only those that move have a tensor, and only during a run.
  std::vector<std::byte*> addresses_;
  std::vector<Tensor> tensors_;
};

}  // namespace tenon
