#include "tests/backends/cuda/mock/grid.h"

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "tests/backends/cuda/mock/mock.h"

// Saves the registers that a call preserves on this stack, and resumes from the other. swapcontext
// would make two system calls each time.
extern "C" void SwitchStack(void** save, void* resume);
#ifdef __x86_64__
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
// The words of a new stack, which is then aligned as after a call, and which one is returned to.
constexpr size_t kFrameWords = 8, kReturnWord = 6;
#else
asm(R"(
  .pushsection .text
  .globl SwitchStack
  .hidden SwitchStack
  .balign 4
SwitchStack:
  stp x29, x30, [sp, -160]!
  stp x19, x20, [sp, 16]; stp x21, x22, [sp, 32]; stp x23, x24, [sp, 48]
  stp x25, x26, [sp, 64]; stp x27, x28, [sp, 80]
  stp d8, d9, [sp, 96]; stp d10, d11, [sp, 112]; stp d12, d13, [sp, 128]; stp d14, d15, [sp, 144]
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  ldp d8, d9, [sp, 96]; ldp d10, d11, [sp, 112]; ldp d12, d13, [sp, 128]; ldp d14, d15, [sp, 144]
  ldp x25, x26, [sp, 64]; ldp x27, x28, [sp, 80]
  ldp x19, x20, [sp, 16]; ldp x21, x22, [sp, 32]; ldp x23, x24, [sp, 48]
  ldp x29, x30, [sp], 160
  ret
  .popsection
)");
constexpr size_t kFrameWords = 20, kReturnWord = 1;
#endif

namespace mock {
namespace {

constexpr size_t kStackWords = 8192, kWarp = 32;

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
      // The first switch returns into FiberMain.
      void** const frame = &stacks[(thread + 1) * kStackWords - kFrameWords];
      frame[kReturnWord] = reinterpret_cast<void*>(FiberMain);
      fibers[thread] = {frame};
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
