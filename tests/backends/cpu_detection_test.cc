// The operators of detectors against the evaluator.

#include <cmath>

#include "support/make_error.h"
#include "tests/backends/cpu_run.h"

namespace tenon::testing {
namespace {

// Seeded whole numbers from `low` to `high`, so with many ties.
Tensor Whole(DType dtype, const Ints& shape, double low, double high, uint64_t seed = 1) {
  std::vector<double> values = Random(DType::kFloat64, shape, seed, low, high + 1).ToDoubles();
  for (double& value : values) value = std::floor(value);
  return Tensor::FromDoubles(dtype, shape, values);
}

// The same, with NaN, the infinities and -0 among them.
Tensor WithEdges(const Ints& shape) {
  std::vector<double> values = Whole(DType::kFloat32, shape, -9, 9).ToDoubles();
  const double edges[] = {NAN, INFINITY, -0.0, -INFINITY, 1e-42};
  for (size_t i = 3; i < values.size(); i += 17) values[i] = edges[i / 17 % 5];
  return F32(shape, values);
}

void Run(std::string_view text, const std::vector<Datum>& inputs) {
  Executor(CpuProgram(Parse(text))).Run(inputs);
}

TEST_CASE("RoiAlign, on regions that are inside, across the edge, outside and reversed") {
  const NamedTensors feeds = {{"r", Random(DType::kFloat32, {24, 4}, 3, -6, 30)},
                              {"b", Whole(DType::kInt64, {24}, 0, 1)}};
  for (const char* mode : {"avg", "max"}) {
    for (const char* origin : {"half_pixel", "output_half_pixel"}) {
      for (const int ratio : {0, 2}) {
        CHECK(CpuMismatch(Format(R"(g (float[2,70,9,12] x, float[24,4] r, int64[24] b) => (y) {{
          y = RoiAlign<mode="{}", coordinate_transformation_mode="{}", sampling_ratio={},
                       output_height=2, output_width=3, spatial_scale=0.5>(x, r, b) }})",
                                 mode, origin, ratio),
                          {.feeds = feeds, .threads = 2}) == "");
      }
    }
    CHECK(CpuMismatch(Format(R"(g (float[2,3,6,7] x, float[24,4] r, int64[24] b) => (y) {{
      y = RoiAlign<mode="{}", output_height=2, output_width=2>(x, r, b) }})",
                             mode),
                      {.feeds = {{"x", WithEdges({2, 3, 6, 7})},
                                 {"r", Whole(DType::kFloat32, {24, 4}, -1, 8)}}}) == "");
  }
  constexpr std::string_view kText =
      "g (float[1,1,2,2] x, float[1,4] r, int64[1] b) => (y) { y = RoiAlign(x, r, b) }";
  const Tensor x = F32({1, 1, 2, 2}, {1, 2, 3, 4});
  CHECK_ERROR(Run(kText, {x, F32({1, 4}, {0, 0, 1, 1}), I64({1}, {1})}), "in image 1");
  CHECK_ERROR(Run(kText, {x, F32({1, 4}, {0, 0, 1e30, 1}), I64({1}, {0})}), "samples a bin");
}

TEST_CASE("GridSample, in each mode and with one to three axes") {
  for (const char* mode : {"nearest", "linear", "cubic"}) {
    for (const char* padding : {"zeros", "border", "reflection"}) {
      for (const int corners : {0, 1}) {
        const auto check = [&](const char* x, const Ints& grid) {
          CHECK(CpuMismatch(Format(R"(g (float{} x, float{} grid) => (y) {{
            y = GridSample<mode="{}", padding_mode="{}", align_corners={}>(x, grid) }})",
                                   x, ToString(ToDims(grid)), mode, padding, corners),
                            {.feeds = {{"grid", Random(DType::kFloat32, grid, 2, -2.5, 2.5)}},
                             .threads = 2}) == "");
        };
        check("[2,3,5]", {2, 9, 1});
        check("[2,19,4,6]", {2, 9, 11, 2});
        check("[1,2,3,1,4]", {1, 2, 3, 4, 3});
      }
    }
  }
  CHECK(CpuMismatch(
            R"(g (float[1,2,5,5] x, float[1,9,9,2] grid) => (y) {
    y = GridSample<padding_mode="border">(x, grid) })",
            {.feeds = {{"x", WithEdges({1, 2, 5, 5})}, {"grid", WithEdges({1, 9, 9, 2})}}}) == "");
}

TEST_CASE("GridSample between convolutions, and on more points than a block has") {
  CHECK(CpuMismatch(R"(g (float[2,70,4,6] x, float[70,1,1,1] w, float[2,9,7,2] grid) => (y) {
    c = Conv<group=70>(x, w)  s = GridSample(c, grid)  y = Conv<group=70>(s, w) })",
                    {.weights = {"w"}, .threads = 2}) == "");
  CHECK(CpuMismatch("g (float[3,2,7,6] x, float[3,50,51,2] at) => (y) { y = GridSample(x, at) }",
                    {.threads = 2}) == "");
}

TEST_CASE("TopK keeps the order of ties, along any axis and across threads") {
  const auto check = [](const char* type, const Tensor& x, int axis, int k) {
    for (const int largest : {0, 1}) {
      CHECK(CpuMismatch(Format(R"(g ({}{} x) => (y, at) <int64[1] k = {{{}}}> {{
        y, at = TopK<axis={}, largest={}>(x, k) }})",
                               type, ToString(ToDims(x.shape())), k, axis, largest),
                        {.feeds = {{"x", x}}, .threads = 2}) == "");
    }
  };
  for (const int k : {1, 7, 20, 60}) check("float", WithEdges({3, 60, 50}), 1, k);
  for (const int k : {3, 5000}) check("float", WithEdges({9000}), 0, k);
  check("float", Random(DType::kFloat32, {1, 9000}, 4), -1, 100);
  check("int32", Whole(DType::kInt32, {40, 3}, -5, 5), 0, 4);
  check("int64", I64({4}, {INT64_MIN, INT64_MAX - 1, INT64_MAX, 0}), 0, 3);
  check("float16", Random(DType::kFloat16, {2, 50}, 5), 1, 4);
}

TEST_CASE("NonZero, of every width and rank") {
  const auto check = [](const char* type, const Tensor& x) {
    CHECK(CpuMismatch(
              Format("g ({}{} x) => (y) {{ y = NonZero(x) }}", type, ToString(ToDims(x.shape()))),
              {.feeds = {{"x", x}}, .threads = 2}) == "");
  };
  check("float", WithEdges({3, 5, 1, 7}));
  check("float16", WithEdges({90}).Cast(DType::kFloat16));
  check("bool", Whole(DType::kBool, {7, 3, 1001}, 0, 1));
  check("int64", I64({3, 1}, {INT64_MIN, 0, 1}));
  check("int32", Tensor::Zeros(DType::kInt32, {2, 3}));
  check("float", Tensor::Zeros(DType::kFloat32, {2, 0}));
  check("float", F32({}, {2}));
}

TEST_CASE("NonMaxSuppression, with ties in scores and in overlaps") {
  const NamedTensors feeds = {{"b", Whole(DType::kFloat32, {2, 200, 4}, 0, 9)},
                              {"s", WithEdges({2, 6, 200})}};
  for (const int by_centre : {0, 1}) {
    for (const char* rest : {"", ", few", ", all, half", ", all, third, half", ", few, , half"}) {
      CHECK(CpuMismatch(Format(R"(g (float[2,200,4] b, float[2,6,200] s) => (y)
        <int64 few = {{5}}, int64 all = {{9223372036854775807}}, float half = {{0.5}},
         float third = {{0.333333333}}> {{ y = NonMaxSuppression<center_point_box={}>(b, s{}) }})",
                               by_centre, rest),
                        {.feeds = feeds, .threads = 2}) == "");
    }
  }
  CHECK(CpuMismatch(R"(g (float[1,99,4] b, float[1,1,99] s) => (y)
    <int64 all = {99}, float most = {0.1}> { y = NonMaxSuppression(b, s, all, most) })",
                    {.feeds = {{"b", WithEdges({1, 99, 4})}}}) == "");
  CHECK(CpuMismatch(R"(g (float[1,0,4] b, float[1,2,0] s) => (y)
    <int64 all = {9}> { y = NonMaxSuppression(b, s, all) })") == "");
  CHECK_ERROR(Run("g (float[1,N,4] b, float[1,1,M] s) => (y) { y = NonMaxSuppression(b, s) }",
                  {Random(DType::kFloat32, {1, 2, 4}, 1), Random(DType::kFloat32, {1, 1, 3}, 1)}),
              "the scores");
}

TEST_CASE("ScatterElements applies repeated indices in order") {
  for (const int axis : {0, 1, 2}) {
    const auto check = [&](const char* type, DType dtype, const char* reduction) {
      const Ints shape = {9, 40, 50};
      CHECK(CpuMismatch(Format(R"(g ({0}[10,41,52] x, int32[9,40,50] i, {0}[9,40,50] u) => (y, z) {{
        y = ScatterElements<axis={1}, reduction="{2}">(x, i, u)
        z = GatherElements<axis={1}>(x, i) }})",
                               type, axis, reduction),
                        {.feeds = {{"x", Whole(dtype, {10, 41, 52}, -3, 3, 2)},
                                   {"i", Whole(DType::kInt32, shape, -10, 9)},
                                   {"u", dtype == DType::kFloat32 ? WithEdges(shape)
                                                                  : Whole(dtype, shape, -99, 99)}},
                         .threads = 2}) == "");
    };
    check("int8", DType::kInt8, "none");
    check("float", DType::kFloat32, axis == 0 ? "add" : axis == 1 ? "max" : "none");
    check("int64", DType::kInt64, axis == 0 ? "none" : "min");
    check("int32", DType::kInt32, "mul");
  }
  CHECK(CpuMismatch(R"(g (float[4,3] x, int64[0,3] i, float[0,3] u) => (y) {
    y = ScatterElements(x, i, u) })") == "");
  CHECK_ERROR(Run("g (float[2] x, int64[1] i, float[1] u) => (y) { y = ScatterElements(x, i, u) }",
                  {F32({2}, {1, 2}), I64({1}, {-3}), F32({1}, {0})}),
              "index -3 is outside");
}

TEST_CASE("reductions of integers") {
  for (const char* op : {"ReduceMax", "ReduceMin", "ReduceProd", "ReduceSum"}) {
    CHECK(CpuMismatch(Format(R"(g (int64[3,4,5] x, int32[2,6] n) => (y, z)
      <int64[2] axes = {{0,2}}> {{ y = {0}(x, axes)  z = {0}(n) }})",
                             op),
                      {.feeds = {{"x", Whole(DType::kInt64, {3, 4, 5}, -7, -1)},
                                 {"n", Whole(DType::kInt32, {2, 6}, 1, 4)}}}) == "");
  }
}

}  // namespace
}  // namespace tenon::testing
