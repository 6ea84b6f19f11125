#include "tests/backends/accelerator/legalize/lowering.h"

namespace tenon::testing {
namespace {

const char* const kPass = "resize_legalize_pass";

std::string Resize(const char* x, const char* attributes, const char* scales) {
  return Format("g ({} x) => (y) {{ s = Constant<value_floats=[{}]>() y = Resize<{}>(x, , s) }}", x,
                scales, attributes);
}

TEST_CASE("a cubic Resize is a matrix product per axis") {
  const PassRun run =
      Legalize(kPass, Resize("float[1,2,4,5]", R"(mode="cubic")", "1.0,1.0,2.0,1.5"));
  CHECK(run.GoldenDiff("cubic") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("resizing of every mode comes to fit") {
  CHECK(LoweringFault(Resize("float[1,2,5]", R"(mode="linear")", "1.0,1.0,3.0")) == "");
  CHECK(LoweringFault(Resize("float[1,2,12]", R"(mode="nearest")", "1.0,1.0,2.0")) == "");
  CHECK(LoweringFault(Resize("float[1,4,4,3]", R"(mode="nearest")", "1.0,2.0,0.5,1.0")) == "");
  CHECK(LoweringFault(
            Resize("float[1,2,9,9]", R"(mode="linear", antialias=1)", "1.0,1.0,0.4,0.5")) == "");
  CHECK(
      LoweringFault(Resize("float[1,2,4,4]",
                           R"(mode="linear", coordinate_transformation_mode="pytorch_half_pixel")",
                           "1.0,1.0,2.0,0.25")) == "");
}

TEST_CASE("a Resize that fits, or has no constant weights, is kept") {
  const char* cubic = R"(mode="cubic")";
  CHECK(
      Legalize(kPass, Resize("float[1,2,4,4]", R"(mode="linear")", "1.0,1.0,2.0,2.0")).Unchanged());
  CHECK(Legalize(kPass, "g (float[4] x, float[1] s) => (y) { y = Resize(x, , s) }").MissedAt("y") ==
        "constant_scales");
  CHECK(Legalize(kPass, Resize("float[L]", cubic, "2.0")).MissedAt("y") == "fixed_sizes");
  CHECK(Legalize(kPass, Resize("uint8[4]", cubic, "2.0")).MissedAt("y") == "float_type");
  CHECK(Legalize(kPass, Resize("float[9000]", cubic, "2.0")).MissedAt("y") == "small_matrix");
  CHECK(Legalize(kPass, Resize("float[4]", cubic, "2.0"),
                 {.target = ChipWithout({"Resize", "MatMul"})})
            .MissedAt("y") == "pieces_fit");
  CHECK(Legalize(kPass, R"(g (float[4] x) => (y) <float[2] r = {0.5, 1.5}, int64[1] n = {5}> {
    y = Resize<coordinate_transformation_mode="tf_crop_and_resize">(x, r, , n) })")
            .MissedAt("y") == "stays_inside");
}

}  // namespace
}  // namespace tenon::testing
