#include "backends/cpu/kernels/team.h"

#include <hwy/cache_control.h>
#include <sched.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "backends/cpu/kernels/float_mode.h"
#include "support/fork.h"

namespace tenon::cpu {
namespace {

using Work = llvm::function_ref<void(int)>;

thread_local int running_part = -1;

std::exception_ptr RunPart(Work work, int part) noexcept {
  std::exception_ptr failure;
  running_part = part;
  try {
    work(part);
  } catch (...) {
    failure = std::current_exception();
  }
  running_part = -1;
  return failure;
}

// A thread that is woken while the other processors are busy is often put on its waker's, and the
// two then take turns until the scheduler next balances its load. This moves the calling thread to
// another processor that it may use, and leaves it free to move again.
void LeaveProcessor(int processor) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < 2) return;
  cpu_set_t others = allowed;
  CPU_CLR(processor, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0)
    sched_setaffinity(0, sizeof allowed, &allowed);
}

// What a caller and one helper share: one cache line.
class alignas(64) Mailbox {
 public:
  void Offer(Work work) {
    work_ = work;
    mode_ = FloatMode::Current();
    callers_processor_.store(sched_getcpu(), std::memory_order_relaxed);
    Set(kOffered);
  }

  // Does the part here unless the helper has taken it.
  void Reclaim(int part) {
    if (Change(kOffered, kIdle)) failure_ = RunPart(work_, part);
  }

  std::exception_ptr Collect() {
    AwaitChangeFrom(kRunning);
    return failure_ ? std::exchange(failure_, nullptr) : nullptr;
  }

  void Dismiss() { Set(kDismissed); }

  // The helper's life.
  void Serve(int part) {
    while (AwaitChangeFrom(kIdle) != kDismissed) {
      KeepApart();
      if (!Change(kOffered, kRunning)) continue;
      mode_.Set();
      failure_ = RunPart(work_, part);
      Set(kIdle);
    }
  }

 private:
  // As wide as the word that the kernel can wait on.
  enum State : std::int32_t {
    kIdle,
    kOffered,
    kRunning,
    kDismissed
  };  // NOLINT(performance-enum-size)

  // With more threads than processors it cannot last, so it is tried only now and then.
  void KeepApart() const {
    constexpr std::chrono::milliseconds kInterval(2);
    thread_local std::chrono::steady_clock::time_point last_move;
    const int processor = callers_processor_.load(std::memory_order_relaxed);
    if (processor < 0 || sched_getcpu() != processor) return;
    const auto now = std::chrono::steady_clock::now();
    if (now - last_move < kInterval) return;
    last_move = now;
    LeaveProcessor(processor);
  }

  void Set(State state) {
    state_.store(state);
    state_.notify_one();
  }

  bool Change(State from, State to) {
    return state_.load(std::memory_order_relaxed) == from &&
           state_.compare_exchange_strong(from, to);
  }

  // Spins through the gaps between kernels. To yield in one would cost a whole time slice on a busy
  // machine, so only a longer wait lets other threads have the core; and then it sleeps.
  State AwaitChangeFrom(State old) {
    constexpr int kSpinsPerYield = 256;
    constexpr std::chrono::microseconds kGap(100), kAwake(2000);
    std::chrono::steady_clock::time_point start;
    for (bool first = true;; first = false) {
      for (int spin = 0; spin < kSpinsPerYield; ++spin) {
        if (const State state = state_.load(std::memory_order_acquire); state != old) return state;
        hwy::Pause();
      }
      const auto now = std::chrono::steady_clock::now();
      if (first) start = now;
      if (now - start < kGap) continue;
      now - start < kAwake ? std::this_thread::yield() : state_.wait(old);
    }
  }

  std::atomic<State> state_ = kIdle;
  std::atomic<int> callers_processor_ = -1;
  FloatMode mode_;
  Work work_;
  std::exception_ptr failure_;
};

class Team {
 public:
  Team() = default;
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  // Helpers are not joined, since after a fork there are none.
  ~Team() {
    for (const std::shared_ptr<Mailbox>& mailbox : mailboxes_) mailbox->Dismiss();
  }

  void Run(int parts, Work work) {
    if (std::exchange(fork_depth_, ForkDepth()) != ForkDepth()) mailboxes_.clear();
    while (std::ssize(mailboxes_) < parts - 1) Hire();
    for (int part = 1; part < parts; ++part) mailboxes_[part - 1]->Offer(work);
    std::exception_ptr failure = RunPart(work, 0);
    for (int part = 1; part < parts; ++part) mailboxes_[part - 1]->Reclaim(part);
    for (int part = 1; part < parts; ++part) {
      std::exception_ptr other = mailboxes_[part - 1]->Collect();
      if (!failure) failure = std::move(other);
    }
    if (failure) std::rethrow_exception(failure);
  }

 private:
  void Hire() {
    const std::shared_ptr<Mailbox> mailbox = mailboxes_.emplace_back(std::make_shared<Mailbox>());
    const int part = static_cast<int>(mailboxes_.size());
    try {
      std::thread([mailbox, part] { mailbox->Serve(part); }).detach();
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the caller does its part.
    }
  }

  std::vector<std::shared_ptr<Mailbox>> mailboxes_;
  // A forked child hires helpers of its own.
  int fork_depth_ = 0;
};

}  // namespace

void RunOnTeam(int parts, Work run) {
  thread_local Team team;
  team.Run(parts, run);
}

int RunningPart() { return running_part; }

}  // namespace tenon::cpu
