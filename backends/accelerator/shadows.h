// The simulated device follows what underflow does to a run. A value's *shadow* is what it would
// hold if the chip's floats had their digits at every size, and held every whole number. Most
// values equal theirs and have none. A loss does harm if an output ends far from its shadow.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <thread>
#include <utility>

#include "ir/graph.h"
#include "support/fork.h"

namespace tenon::accelerator {

struct Shadow {
  // What the value holds on the chip, and what it should.
  Tensor held = {};
  Tensor exact = {};
  // Where the two are furthest apart, and by what share of the largest exact element.
  int64_t worst = 0;
  double error = 0;
  // The step on the way here that raised the error most, in words, and by what factor it did.
  std::string cause = {};
  double gain = 0;

  // Empty if `exact` is undefined or equal to `held`.
  static Shadow Of(Tensor held, Tensor exact);
  explicit operator bool() const { return exact.defined(); }
};

// The shadows of the values that a run has yet to read. A run stays on one thread.
class Shadows {
 public:
  // Keeps it for so many calls of Take, in place of any earlier one.
  void Put(const Value& value, Shadow shadow, size_t reads);
  // That of `value`, or of the value that it reshapes, if it now holds `held`; else empty.
  Shadow Take(const Value& value, const Tensor& held);

 private:
  struct Entry {
    Shadow shadow;
    size_t reads;
  };

  ForkSafeMutex mutex_;
  std::map<std::pair<std::thread::id, const Value*>, Entry> entries_;
};

}  // namespace tenon::accelerator
