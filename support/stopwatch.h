#pragma once

#include <ctime>

namespace tenon {

// Wall time since it was made.
class Stopwatch {
 public:
  double ms() const { return NowMs() - start_; }

 private:
  // Not <chrono>, which would add a second to the compilation of each file that times something.
  static double NowMs() {
    timespec now = {};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return static_cast<double>(now.tv_sec) * 1e3 + static_cast<double>(now.tv_nsec) * 1e-6;
  }

  double start_ = NowMs();
};

}  // namespace tenon
