// Compiles as C++17.
#pragma once

#include <string>

namespace tenon {

// A range that a device part relies on, and that was observed on calibration data but not proved.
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
};

}  // namespace tenon
