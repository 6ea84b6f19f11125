#include "api/fatal_signals.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "support/fork.h"
#include "support/interrupts.h"

namespace tenon {
namespace {

constexpr int kCrashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT};
// Only the pages that are touched take memory.
constexpr size_t kStackBytes = size_t{8} << 20;
// A fork waits for the allocator's lock, which the code that crashed may hold.
constexpr unsigned kSecondsToFork = 5;
constexpr unsigned kSpareSeconds = 120;
constexpr double kLifetimes = 4;

thread_local FatalSignals* of_this_thread = nullptr;
// Answers for a crash on another thread, such as a worker's.
std::atomic<FatalSignals*> newest = nullptr;
std::atomic<int> first_signal = 0;

ForkSafeMutex living_mutex;
std::vector<FatalSignals*>& Living() {
  static std::vector<FatalSignals*> living;
  return living;
}

void ReplaceHandlers(void (*from)(int), void (*to)(int)) {
  for (const int number : kCrashes) {
    struct sigaction action = {};
    if (sigaction(number, nullptr, &action) != 0 || action.sa_handler != from) continue;
    action.sa_handler = to;
    action.sa_flags = SA_ONSTACK | SA_NODEFER;
    sigaction(number, &action, nullptr);
  }
}

[[noreturn]] void Die() {
  Temporary::RemoveAll();
  std::signal(first_signal, SIG_DFL);
  std::raise(first_signal);
  // A container's first process survives that.
  _exit(128 + first_signal);
}

[[noreturn]] void GiveUp(int /*alarm*/ = 0) {
  constexpr std::string_view kMessage = "The crash did too much damage for tenon to say more.\n";
  std::ignore = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  Die();
}

}  // namespace

FatalSignals::FatalSignals(std::function<void(const char*)> last_words)
    : last_words_(std::move(last_words)), outer_(std::exchange(of_this_thread, this)) {
  void* memory = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (memory != MAP_FAILED) {
    stack_ = {.ss_sp = memory, .ss_flags = 0, .ss_size = kStackBytes};
    sigaltstack(&stack_, &outer_stack_);
  }
  const std::scoped_lock lock(living_mutex);
  Living().push_back(newest = this);
  ReplaceHandlers(SIG_DFL, OnSignal);
}

FatalSignals::~FatalSignals() {
  of_this_thread = outer_;
  if (stack_.ss_sp) {
    sigaltstack(&outer_stack_, nullptr);
    munmap(stack_.ss_sp, kStackBytes);
  }
  const std::scoped_lock lock(living_mutex);
  std::erase(Living(), this);
  newest = Living().empty() ? nullptr : Living().back();
  if (Living().empty()) ReplaceHandlers(OnSignal, SIG_DFL);
}

void FatalSignals::OnSignal(int number) {
  // Of several threads that crash together, one speaks.
  for (int none = 0; !first_signal.compare_exchange_strong(none, number); none = 0) pause();
  const FatalSignals* self = of_this_thread ? of_this_thread : newest.load();
  if (!self) Die();
  std::signal(SIGALRM, GiveUp);
  alarm(kSecondsToFork);
  const pid_t child = fork();
  alarm(0);
  if (child == 0) {
    ReplaceHandlers(OnSignal, SIG_DFL);
    std::signal(SIGALRM, SIG_DFL);
    alarm(kSpareSeconds + static_cast<unsigned>(kLifetimes * self->age_.ms() / 1000));
    self->last_words_(strsignal(number));
    _exit(0);
  }
  int status = 0;
  while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (child < 0 || status != 0) GiveUp();
  Die();
}

}  // namespace tenon
