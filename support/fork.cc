#include "support/fork.h"

#include <pthread.h>

namespace tenon {
namespace {

// Shared by the holders of mutexes, and taken whole for a fork. It prefers readers, so a holder may
// take a second mutex while a fork waits.
pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
int depth = 0;

void CloseGate() { pthread_rwlock_wrlock(&gate); }

void OpenGate() { pthread_rwlock_unlock(&gate); }

// The child's thread has another id than the one that closed the gate, so it cannot open it.
void StartChild() {
  pthread_rwlock_init(&gate, nullptr);
  ++depth;
}

// On loading, since at a first use another thread could be forking.
[[gnu::constructor]] void WatchForks() { pthread_atfork(CloseGate, OpenGate, StartChild); }

}  // namespace

int ForkDepth() { return depth; }

void ForkSafeMutex::lock() {
  pthread_rwlock_rdlock(&gate);
  mutex_.lock();
}

void ForkSafeMutex::unlock() {
  mutex_.unlock();
  OpenGate();
}

}  // namespace tenon
