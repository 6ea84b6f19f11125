// What the tests of the legalising passes share.
#pragma once

#include <string>
#include <string_view>

#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {

// The path of a profile that holds `json`.
std::string ProfileFile(std::string_view json);

// A chip that has tensorturbo's plain operators but for those `lacked`, with no limits on them.
// `more` is further members of the profile, each followed by a comma.
std::string ChipWithout(std::initializer_list<std::string_view> lacked, std::string_view more = "");

// tensorturbo, with a compiler that reads no later opset.
std::string AtOpset9();

struct Lowering {
  Weights weights = {};
  std::string target = "tensorturbo";
  NamedTensors feeds = {};
  int64_t opset = 21;
  // Of the simulated run, relative to an output's largest magnitude.
  double tolerance = 4e-3;
};

PassRun Legalize(const std::string& pass, std::string_view text, const Lowering& setup = {});

// Runs the target's whole list, with no calibration data. Empty if the text had a node that the
// chip refuses and now has none, gives the same results in float32, and gives nearly the same on
// the simulated device.
std::string LoweringFault(std::string_view text, const Lowering& setup = {});

// Seeded floats in [low, high).
inline Tensor Spread(Ints shape, double low, double high) {
  return Random(DType::kFloat32, std::move(shape), /*seed=*/1, low, high);
}

}  // namespace tenon::testing
