#pragma once

#include <cstdint>
#include <limits>
#include <string>

#include "ir/dim.h"
#include "ir/dtype.h"
#include "support/json_reader.h"

namespace tenon {

// What a rule's `where` allows of a number: a whole number that it must equal, or an object with
// any of the keys below.
struct Bounds {
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  explicit Bounds(const JsonReader& json);

  bool Hold(double number) const;
  // Whether they provably hold for a size.
  bool Hold(const Dim& size) const;
  // With each bound rounded to that type, if it is a float, as a number written in a model is.
  Bounds For(DType dtype) const;

  double min = -kInfinity;
  double max = kInfinity;
  // These two exclude their ends, and are NaN if they are not given.
  double above = std::numeric_limits<double>::quiet_NaN();
  double below = std::numeric_limits<double>::quiet_NaN();
  // 0 if it is not given.
  int64_t multiple_of = 0;
  // As written.
  std::string text;
};

}  // namespace tenon
