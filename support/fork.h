// What lets a forked child go on using the library. Only the thread that forks lives on in the
// child, so a lock that another thread held would stay locked for ever.
#pragma once

#include <mutex>

namespace tenon {

// How many forks lie between the process that loaded the library and this one. Whatever records it
// can tell later that its threads and devices are gone.
int ForkDepth();

// A recursive mutex that no child finds locked: a fork waits until no thread holds one. So its
// holder must not call a user's code, which may be waiting for the thread that forks.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();

 private:
  std::recursive_mutex mutex_;
};

}  // namespace tenon
