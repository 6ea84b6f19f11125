// Runs many unrelated nodes in one program, since each program costs a build.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "tests/harness/harness.h"

namespace tenon::testing {

// A tensor to feed, or seeded values of a shape such as "1,8,5,5". "=" before the shape makes them
// a constant, "~" lays them out channels-last, and "?" makes them booleans. "" leaves it out.
using LayerOperand = std::variant<std::string, Tensor>;

struct Layer {
  // With its attributes, in ONNX's text syntax. "~" before it lays the results out channels-last.
  std::string op;
  std::vector<LayerOperand> operands;
  int results = 1;
};

// Empty if every layer runs on the OpenCL device and gives what the evaluator gives.
std::string LayerFaults(const std::vector<Layer>& layers, DType dtype = DType::kFloat32);

}  // namespace tenon::testing
