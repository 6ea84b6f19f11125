#include <cmath>

#include "tests/harness/harness.h"
#include "tests/harness/run_op.h"

namespace tenon::testing {
namespace {

TEST_CASE("Resize keeps symbolic sizes") {
  const char* x = "float32[n, 3, h, w]";
  CHECK(TypeOp("Resize", {x, "", F32({4}, {1, 1, 2, 3})}) == "float32[n, 3, 2*h, 3*w]");
  CHECK(TypeOp("Resize", {x, "", F32({1}, {0.3})}, {{"axes", Ints{-1}}}) == "float32[n, 3, h, ?]");
  CHECK(TypeOp("Resize", {x, "", "float32[1]"}, {{"axes", Ints{2}}}) == "float32[n, 3, ?, w]");
  CHECK(TypeOp("Resize", {x, "", "float32[0]", "int64[4] = [n, 3, s, 7]"}) ==
        "float32[n, 3, s, 7]");
  CHECK(TypeOp("Resize", {"float32[*]", "", "", "int64[2] = [s, 7]"}) == "float32[s, 7]");
  CHECK(TypeOp("Resize", {x, "", "", "int64[2] = [8, 8]"},
               {{"axes", Ints{2, 3}}, {"keep_aspect_ratio_policy", "not_larger"}}) ==
        "float32[n, 3, ?, ?]");
}

TEST_CASE("Resize multiplies a size by its scale in float32, where 10 times 0.7 is 7") {
  CHECK(RunOp("Resize", {Tensor::Zeros(DType::kFloat32, {10}), {}, F32({1}, {0.7})}).size() == 7);
  // The standard makes it 6, so the graph relies on neither.
  CHECK(TypeOp("Resize", {"float32[10]", "", F32({1}, {0.7})}) == "float32[?]");
}

TEST_CASE("align_corners keeps the corners when a scale gives a fractional size") {
  const Tensor y = RunOp("Resize", {F32({4}, {1, 2, 3, 4}), {}, F32({1}, {0.6})},
                         {{"mode", "linear"}, {"coordinate_transformation_mode", "align_corners"}});
  CHECK(Mismatch(y, F32({2}, {1, 4})) == "");
}

TEST_CASE("a nearest Resize is exact for integers that a double cannot hold") {
  const int64_t odd = (int64_t{1} << 60) + 1;
  CHECK(RunOp("Resize", {I64({1}, {odd}), {}, F32({1}, {2})}).ToInts() == Ints{odd, odd});
}

TEST_CASE("a cubic Resize of integers saturates where it overshoots") {
  const Tensor edge = Tensor::FromInts(DType::kUInt8, {4}, {0, 0, 255, 255});
  const Ints y = RunOp("Resize", {edge, {}, F32({1}, {2})}, {{"mode", "cubic"}}).ToInts();
  CHECK(y[2] == 0);
  CHECK(y[5] == 255);
}

TEST_CASE("Resize refuses operands that do not fit") {
  const char* x = "float32[2, 0]";
  CHECK_ERROR(TypeOp("Resize", {x}), "exactly one of");
  CHECK_ERROR(TypeOp("Resize", {x, "", "float32[2]", "int64[2]"}), "exactly one of");
  CHECK_ERROR(TypeOp("Resize", {x, "", "float32[3]"}), "the scales must have shape [2]");
  CHECK_ERROR(TypeOp("Resize", {x, "", F32({2}, {NAN, 1})}), "positive and finite");
  CHECK_ERROR(TypeOp("Resize", {x, "", F32({2}, {1e30, 1})}), "would have a size");
  CHECK_ERROR(TypeOp("Resize", {x, "", "", "int64[2] = [-1, 0]"}), "the sizes cannot be");
  CHECK_ERROR(TypeOp("Resize", {x, "", "", "int64[2] = [2, 3]"}), "axis 1 is empty");
  CHECK_ERROR(TypeOp("Resize", {x, "", "float32[2]"}, {{"axes", Ints{1, -1}}}), "axis 1 twice");
  CHECK_ERROR(TypeOp("Resize", {x, "", "float32[2]"}, {{"mode", "area"}}), "'mode' must be one of");
  CHECK_ERROR(TypeOp("Resize", {x, "float32[2]", "float32[2]"},
                     {{"coordinate_transformation_mode", "tf_crop_and_resize"}}),
              "the roi must have shape [4]");
}

TEST_CASE("GridSample stays inside the image at any coordinate") {
  const std::vector<Datum> inputs = {F32({1, 1, 2}, {5, 7}),
                                     F32({1, 3, 1}, {-1e30, INFINITY, NAN})};
  CHECK(Mismatch(RunOp("GridSample", inputs), F32({1, 1, 3}, {0, 0, 0})) == "");
  CHECK(Mismatch(RunOp("GridSample", inputs, {{"padding_mode", "border"}}),
                 F32({1, 1, 3}, {5, 7, 5})) == "");
}

TEST_CASE("GridSample's cost does not double with each axis of size 1") {
  Ints shape(42, 1);
  const Tensor x = F32(shape, {3});
  shape.back() = 40;
  const Tensor grid = Tensor::Full(DType::kFloat32, shape, 0.5);
  CHECK(Mismatch(RunOp("GridSample", {x, grid}, {{"padding_mode", "border"}}), x) == "");
}

TEST_CASE("grids and regions keep symbolic sizes") {
  const char* x = "float32[n, 3, h, w]";
  CHECK(TypeOp("AffineGrid", {"float32[n, 2, 3]", "int64[4] = [n, 3, h, w]"}) ==
        "float32[n, h, w, 2]");
  CHECK(TypeOp("GridSample", {x, "float32[n, p, 5, 2]"}) == "float32[n, 3, p, 5]");
  CHECK(TypeOp("RoiAlign", {x, "float32[r, 4]", "int64[r]"}, {{"output_width", 7}}) ==
        "float32[r, 3, 1, 7]");
  CHECK(TypeOp("NonMaxSuppression", {"float32[n, r, 4]", "float32[n, c, r]"}) == "int64[?, 3]");
}

TEST_CASE("grids and regions refuse operands that do not fit") {
  const Tensor x = F32({1, 1, 1, 1}, {1});
  CHECK_ERROR(TypeOp("GridSample", {x, "float32[1, 2, 2, 3]"}), "the grid must have shape");
  CHECK_ERROR(TypeOp("AffineGrid", {"float32[1, 2, 3]", "int64[5]"}), "must have shape [4]");
  CHECK_ERROR(TypeOp("NonMaxSuppression", {"float32[1, 5, 4]", "float32[1, 1, 6]"}),
              "the scores must have shape");
  CHECK_ERROR(RunOp("RoiAlign", {x, F32({1, 4}, {0, 0, 1, 1}), I64({1}, {1})}), "in image 1");
  CHECK_ERROR(RunOp("RoiAlign", {x, F32({1, 4}, {0, 0, 1e30, 1}), I64({1}, {0})}), "samples a bin");
  CHECK_ERROR(
      RunOp("MaxRoiPool", {x, F32({1, 5}, {-1, 0, 0, 1, 1})}, {{"pooled_shape", Ints{1, 1}}}),
      "in image -1");
}

}  // namespace
}  // namespace tenon::testing
