#pragma once

#include <csignal>
#include <functional>

#include "support/stopwatch.h"

namespace tenon {

// While it lives, a signal that means a crash first calls `last_words` with the signal's
// description, and then ends the process as it would have. Signals that the program handles or
// ignores are left to it.
//
// A crashed process cannot be trusted, so the call is made in a forked child. That may crash too,
// and is killed if it takes several times as long as the object has lived.
class FatalSignals {
 public:
  explicit FatalSignals(std::function<void(const char* signal)> last_words);
  FatalSignals(const FatalSignals&) = delete;
  FatalSignals& operator=(const FatalSignals&) = delete;
  ~FatalSignals();

 private:
  static void OnSignal(int number);

  std::function<void(const char*)> last_words_;
  Stopwatch age_;
  // The handler's own, since the crash may be that the thread's has run out.
  stack_t stack_ = {};
  stack_t outer_stack_ = {};
  // On this thread.
  FatalSignals* outer_;
};

}  // namespace tenon
