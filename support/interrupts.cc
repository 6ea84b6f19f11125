#include "support/interrupts.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <string_view>
#include <utility>

#include "support/fork.h"

namespace tenon {
namespace {

constexpr int kInterrupts[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGXCPU, SIGXFSZ};

// The states of `interrupts`. Any other is the number of a signal that waits for a hold to end.
constexpr int kFree = 0;
constexpr int kHeld = -1;
constexpr int kEnding = -2;
std::atomic<int> interrupts = kFree;

// These two change only under a hold, so the handler never sees them half changed.
int holds = 0;
Temporary* newest = nullptr;

ForkSafeMutex hold_mutex;

std::atomic<void (*)()> interrupt_check = nullptr;

// Uses only calls that a signal handler may make. Another thread may still be adding files.
void RemoveTree(int parent, const char* name) {
  constexpr int kMaxSweeps = 8;
  if (unlinkat(parent, name, 0) == 0) return;
  for (int sweep = 0; sweep < kMaxSweeps; ++sweep) {
    const int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0) return;
    alignas(dirent64) char entries[1024];
    for (ssize_t size; (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
      for (const char* next = entries; next < entries + size;) {
        const auto* entry = reinterpret_cast<const dirent64*>(next);
        const std::string_view inner = entry->d_name;
        if (inner != "." && inner != "..") RemoveTree(folder, entry->d_name);
        next += entry->d_reclen;
      }
    }
    close(folder);
    if (unlinkat(parent, name, AT_REMOVEDIR) == 0 || errno != ENOTEMPTY) return;
  }
}

[[noreturn]] void DieOf(int number) {
  Temporary::RemoveAll();
  std::signal(number, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(number);
  // A container's first process survives that.
  _exit(128 + number);
}

void OnInterrupt(int number) {
  for (int seen = interrupts; seen == kFree || seen == kHeld;) {
    if (!interrupts.compare_exchange_weak(seen, seen == kFree ? kEnding : number)) continue;
    if (seen == kFree) DieOf(number);
    return;
  }
}

void ReplaceHandlers(void (*from)(int), void (*to)(int)) {
  for (const int number : kInterrupts) {
    struct sigaction action = {};
    if (sigaction(number, nullptr, &action) != 0 || action.sa_handler != from) continue;
    action.sa_handler = to;
    action.sa_flags = SA_RESTART;
    sigaction(number, &action, nullptr);
  }
}

}  // namespace

InterruptsHeld::InterruptsHeld() {
  hold_mutex.lock();
  if (holds++ > 0) return;
  // It fails only if a handler on another thread is ending the process.
  for (int seen = kFree; !interrupts.compare_exchange_strong(seen, kHeld); seen = kFree) pause();
  ReplaceHandlers(SIG_DFL, OnInterrupt);
}

InterruptsHeld::~InterruptsHeld() {
  if (--holds == 0) {
    if (!newest) ReplaceHandlers(OnInterrupt, SIG_DFL);
    if (int seen = kHeld; !interrupts.compare_exchange_strong(seen, kFree)) DieOf(seen);
  }
  hold_mutex.unlock();
}

Temporary::Temporary(const std::function<std::string()>& create) : process_(getpid()) {
  const InterruptsHeld held;
  path_ = create();
  older_ = std::exchange(newest, this);
}

Temporary::~Temporary() {
  const InterruptsHeld held;
  if (process_ == getpid()) RemoveTree(AT_FDCWD, path_.c_str());
  Temporary** link = &newest;
  while (*link != this) link = &(*link)->older_;
  *link = older_;
}

void Temporary::RemoveAll() {
  for (const Temporary* temporary = newest; temporary; temporary = temporary->older_) {
    if (temporary->process_ == getpid()) RemoveTree(AT_FDCWD, temporary->path_.c_str());
  }
}

void SetInterruptCheck(void (*check)()) { interrupt_check = check; }

void ThrowIfInterrupted() {
  if (const auto check = interrupt_check.load()) check();
}

}  // namespace tenon
