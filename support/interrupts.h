// What keeps a signal that ends the process from leaving files behind. While an object of either
// class lives, tenon handles those of SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGXCPU and
// SIGXFSZ that the program neither handles nor ignores. The process still dies of the signal.
#pragma once

#include <functional>
#include <string>

namespace tenon {

// Puts off those signals, whichever thread they reach, for as long as it lives. One thread holds
// them at a time, and may do so more than once.
class InterruptsHeld {
 public:
  InterruptsHeld();
  InterruptsHeld(const InterruptsHeld&) = delete;
  InterruptsHeld& operator=(const InterruptsHeld&) = delete;
  ~InterruptsHeld();
};

// A file or folder that is removed when the object goes, or when such a signal ends the process.
class Temporary {
 public:
  // `create` makes it and returns its path.
  explicit Temporary(const std::function<std::string()>& create);
  Temporary(const Temporary&) = delete;
  Temporary& operator=(const Temporary&) = delete;
  ~Temporary();

  const std::string& path() const { return path_; }

  // For a signal handler that is about to end the process.
  static void RemoveAll();

 private:
  std::string path_;
  // A forked child leaves its parent's files alone.
  int process_;
  Temporary* older_;
};

// A program that handles signals itself, as Python does, gives a function that throws if one has
// come. Long waits call it through ThrowIfInterrupted, on any thread.
void SetInterruptCheck(void (*check)());
void ThrowIfInterrupted();

}  // namespace tenon
