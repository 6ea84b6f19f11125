#include "tests/backends/cuda/mock/grid.h"

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "tests/backends/cuda/mock/mock.h"

// Saves the registers that a call preserves on this stack, and resumes from the other. swapcontext
// would make two system calls each time.
extern "C" void SwitchStack(void** save, void* resume);
asm(R"(
  .pushsection .text
  .globl SwitchStack
  .hidden SwitchStack
SwitchStack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

namespace mock {
namespace {

constexpr size_t kStackWords = 8192, kSavedRegisters = 6, kWarp = 32;

enum class State : std::uint8_t { kReady, kAtShuffle, kAtBarrier, kDone };

struct Fiber {
  void* stack = nullptr;
  State state = State::kReady;
  int lane_mask = 0;
  uint64_t offered = 0;
  uint64_t received = 0;
};

struct Running {
  Entry entry;
  void* const* arguments;
  std::array<unsigned, 6> position;
  void* scheduler;
  Fiber* fiber;
} running;

void Yield(State state) {
  running.fiber->state = state;
  SwitchStack(&running.fiber->stack, running.scheduler);
}

uint64_t ExchangeValues(uint64_t value, int lane_mask) {
  running.fiber->offered = value;
  running.fiber->lane_mask = lane_mask;
  Yield(lane_mask < 0 ? State::kAtBarrier : State::kAtShuffle);
  return running.fiber->received;
}

void FiberMain() {
  running.entry(running.arguments, running.position.data(), ExchangeValues);
  Yield(State::kDone);
}

// Lets the threads go on that can; false if all are done.
bool Release(std::span<Fiber> block) {
  const auto count = [](std::span<Fiber> fibers, State state) {
    return static_cast<size_t>(std::ranges::count(fibers, state, &Fiber::state));
  };
  bool shuffled = false;
  for (size_t first = 0; first < block.size(); first += kWarp) {
    const auto warp = block.subspan(first, std::min(kWarp, block.size() - first));
    if (count(warp, State::kAtShuffle) == 0) continue;
    Require(count(warp, State::kAtShuffle) == kWarp, "a whole warp takes part in a shuffle");
    for (size_t lane = 0; lane < kWarp; ++lane) {
      warp[lane].received = warp[lane ^ warp[lane].lane_mask].offered;
      warp[lane].state = State::kReady;
    }
    shuffled = true;
  }
  if (shuffled) return true;
  if (count(block, State::kDone) == block.size()) return false;
  Require(count(block, State::kAtBarrier) == block.size(), "a whole block reaches a barrier");
  for (Fiber& fiber : block) fiber.state = State::kReady;
  return true;
}

void Place(size_t number, Sizes sizes, unsigned* position) {
  for (const unsigned size : sizes) {
    *position++ = number % size;
    number /= size;
  }
}

}  // namespace

void RunGrid(Entry entry, void* const* arguments, Sizes grid, Sizes block) {
  running.entry = entry;
  running.arguments = arguments;
  std::vector<Fiber> fibers(size_t{block[0]} * block[1] * block[2]);
  const auto stacks = std::make_unique_for_overwrite<void*[]>(fibers.size() * kStackWords);
  for (size_t number = 0; number < size_t{grid[0]} * grid[1] * grid[2]; ++number) {
    Place(number, grid, &running.position[3]);
    for (size_t thread = 0; thread < fibers.size(); ++thread) {
      // The first switch returns into FiberMain, with the stack aligned as after a call.
      void** const return_address = &stacks[(thread + 1) * kStackWords - 2];
      *return_address = reinterpret_cast<void*>(FiberMain);
      fibers[thread] = {return_address - kSavedRegisters};
    }
    do {
      for (size_t thread = 0; thread < fibers.size(); ++thread) {
        if (fibers[thread].state != State::kReady) continue;
        Place(thread, block, &running.position[0]);
        running.fiber = &fibers[thread];
        SwitchStack(&running.scheduler, fibers[thread].stack);
      }
    } while (Release(fibers));
  }
}

}  // namespace mock
