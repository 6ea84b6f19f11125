// Compiles as C++17.
#pragma once

#include <string>

namespace tenon {

// A range that a part relies on, and that is not proved.
struct AssumedRange {
  // As the written part names it.
  std::string tensor;
  // The reader that has the limit.
  std::string node;
  std::string op;
  double min = 0;
  double max = 0;
  double observed_min = 0;
  double observed_max = 0;
  // False if calibration data has not shown that range.
  bool is_observed = true;
  // Why it is needed; empty for a limit of the profile.
  std::string reason = {};
  // If not empty, the range binds only where this tensor's magnitude is in [where_min,
  // where_below).
  std::string where = {};
  double where_min = 0;
  double where_below = 0;
};

}  // namespace tenon
