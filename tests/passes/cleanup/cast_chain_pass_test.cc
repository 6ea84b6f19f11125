#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "cast_chain_pass";

TEST_CASE("a middle type that holds every value is skipped") {
  const PassRun run = RunPass(kPass, R"(
    g (bool[N] mask, float16[N] x) => (float[N] y, float16[N] z, float16[N] same_shape) {
      wide = Cast<to = 7>(mask)
      y = Cast<to = 1>(wide)
      single = Cast<to = 1>(x)
      half = Cast<to = 10>(single)
      z = Neg(half)
      sizes = Shape(x)
      narrow = Cast<to = 6>(sizes)
      back = Cast<to = 7>(narrow)
      same_shape = Reshape(z, back)
    })");
  CHECK(run.GoldenDiff("lossless") == "");
  CHECK(run.Mismatch({{"N", 8}}) == "");
}

TEST_CASE("a middle type that may lose a value stays") {
  for (const auto& [type, middle] : {std::pair{DType::kFloat32, DType::kFloat16},
                                     {DType::kFloat32, DType::kInt64},
                                     {DType::kFloat16, DType::kBFloat16},
                                     {DType::kInt32, DType::kFloat32},
                                     {DType::kInt8, DType::kUInt64},
                                     {DType::kInt64, DType::kInt32},
                                     {DType::kUInt8, DType::kBool}}) {
    const PassRun run = RunPass(kPass, Format(R"(
      g ({0}[2] x) => ({0}[2] y) {{ m = Cast<to = {1}>(x) y = Cast<to = {2}>(m) }})",
                                              type == DType::kFloat32 ? "float" : ToString(type),
                                              static_cast<int>(middle), static_cast<int>(type)));
    CHECK(run.MissedAt("y") == "lossless_middle_type");
  }
}

}  // namespace
}  // namespace tenon::testing
