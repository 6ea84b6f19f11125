// Convolution and pooling. Expected values are worked out by hand, on ramps and powers of ten that
// show which pixels went into each sum.

#include <cstdint>

#include "tests/harness/harness.h"
#include "tests/harness/run_op.h"

namespace tenon::testing {
namespace {

Tensor Row(const std::vector<double>& values) {
  return F32({1, 1, static_cast<int64_t>(values.size())}, values);
}

TEST_CASE("SAME padding puts Conv's odd pad at the end for UPPER and at the start for LOWER") {
  const auto run = [](const char* mode, const Attributes& others) {
    return RunOp("Conv", {Row({1, 2, 3, 4}), Row({10, 1})}, others.With({{"auto_pad", mode}}));
  };
  CHECK(Mismatch(run("SAME_UPPER", {}), Row({12, 23, 34, 40})) == "");
  CHECK(Mismatch(run("SAME_LOWER", {}), Row({1, 12, 23, 34})) == "");
  CHECK(Mismatch(run("SAME_UPPER", {{"strides", Ints{3}}}), Row({12, 40})) == "");
  CHECK(Mismatch(run("SAME_LOWER", {{"strides", Ints{3}}}), Row({1, 34})) == "");
  CHECK(Mismatch(run("SAME_UPPER", {{"dilations", Ints{3}}}), Row({3, 14, 20, 30})) == "");
  CHECK(Mismatch(run("SAME_LOWER", {{"dilations", Ints{3}}}), Row({2, 3, 14, 20})) == "");
}

TEST_CASE("SAME padding is never negative when the stride passes the kernel") {
  const Attributes attributes = {{"auto_pad", "SAME_UPPER"}, {"strides", Ints{3}}};
  CHECK(Mismatch(RunOp("Conv", {Row({1, 2, 3, 4, 5, 6}), Row({1})}, attributes), Row({1, 4})) ==
        "");
}

TEST_CASE("each of Conv's four pads goes to its own side") {
  const Tensor y = RunOp("Conv", {F32({1, 1, 1, 2}, {1, 2}), F32({1, 1, 1, 1}, {1})},
                         {{"pads", Ints{1, 0, 0, 2}}});
  CHECK(Mismatch(y, F32({1, 1, 2, 4}, {0, 0, 0, 0, 1, 2, 0, 0})) == "");
}

TEST_CASE("ConvTranspose crops and extends the full result, which is 1 10 102 20 200") {
  const auto run = [](const Attributes& others) {
    return RunOp("ConvTranspose", {Row({1, 2}), Row({1, 10, 100})},
                 others.With({{"strides", Ints{2}}}));
  };
  CHECK(Mismatch(run({{"auto_pad", "SAME_UPPER"}}), Row({1, 10, 102, 20})) == "");
  CHECK(Mismatch(run({{"auto_pad", "SAME_LOWER"}}), Row({10, 102, 20, 200})) == "");
  CHECK(Mismatch(run({{"output_shape", Ints{4}}}), Row({10, 102, 20, 200})) == "");
  CHECK(Mismatch(run({{"output_shape", Ints{1, 1, 6}}}), Row({1, 10, 102, 20, 200, 0})) == "");
  CHECK(Mismatch(run({{"pads", Ints{2, 1}}, {"output_padding", Ints{1}}}), Row({102, 20, 200})) ==
        "");
}

TEST_CASE("SAME padding in a pool is neither a maximum nor, unless asked, part of an average") {
  const auto run = [](const char* op, const char* mode, const Attributes& others) {
    return RunOp(
        op, {Row({-2, -4, -6})},
        others.With({{"auto_pad", mode}, {"kernel_shape", Ints{2}}, {"strides", Ints{2}}}));
  };
  CHECK(Mismatch(run("MaxPool", "SAME_UPPER", {}), Row({-2, -6})) == "");
  CHECK(Mismatch(run("MaxPool", "SAME_LOWER", {}), Row({-2, -4})) == "");
  CHECK(Mismatch(run("AveragePool", "SAME_UPPER", {}), Row({-3, -6})) == "");
  CHECK(Mismatch(run("AveragePool", "SAME_LOWER", {}), Row({-2, -5})) == "");
  CHECK(Mismatch(run("AveragePool", "SAME_LOWER", {{"count_include_pad", 1}}), Row({-1, -5})) ==
        "");
}

TEST_CASE("an average counts declared pads but not the margin that ceil_mode adds") {
  const Tensor y = RunOp("AveragePool", {Row({3, 6, 9, 12})},
                         {{"kernel_shape", Ints{3}},
                          {"strides", Ints{2}},
                          {"pads", Ints{1, 1}},
                          {"ceil_mode", 1},
                          {"count_include_pad", 1}});
  CHECK(Mismatch(y, Row({3, 9, 6})) == "");
}

TEST_CASE("a pool's cost does not grow with its padding") {
  const int64_t vast = 2'000'000'000;
  const Attributes attributes = {{"kernel_shape", Ints{vast}}, {"pads", Ints{vast - 2, 0}}};
  CHECK(Mismatch(RunOp("AveragePool", {Row({1, 3, 8})}, attributes), Row({2, 4})) == "");
}

TEST_CASE("MaxUnpool puts each maximum back where MaxPool found it") {
  const Attributes attributes = {{"kernel_shape", Ints{2, 2}}, {"strides", Ints{2, 2}}};
  const Tensor x = F32({1, 1, 3, 3}, {1, 2, 0, 3, 4, 0, 0, 0, 0});
  const std::vector<Datum> pooled = RunOpResults("MaxPool", {x}, attributes, 2);
  CHECK(Mismatch(RunOp("MaxUnpool", {pooled[0], pooled[1], Tensor::OfInts(x.shape())}, attributes),
                 F32({1, 1, 3, 3}, {0, 0, 0, 0, 4, 0, 0, 0, 0})) == "");
  CHECK_ERROR(RunOp("MaxUnpool", {pooled[0], pooled[1]}, attributes), "index 4 is outside");
}

TEST_CASE("an empty batch is not walked, however large its images") {
  const Tensor x = Tensor::Zeros(DType::kFloat32, {0, 1, 1 << 30, 1 << 30});
  CHECK(RunOp("Conv", {x, F32({1, 1, 1, 1}, {1})}).shape() == x.shape());
}

TEST_CASE("windows keep symbolic sizes") {
  const char* x = "float32[n, 4, h, w]";
  CHECK(TypeOp("Conv", {x, "float32[8, 2, 3, 3]"}, {{"group", 2}, {"pads", Ints{1, 1, 1, 1}}}) ==
        "float32[n, 8, h, w]");
  CHECK(TypeOp("Conv", {x, "float32[8, 4, 4, 2]"}, {{"auto_pad", "SAME_LOWER"}}) ==
        "float32[n, 8, h, w]");
  CHECK(TypeOp("ConvTranspose", {x, "float32[4, 3, 3, 3]"},
               {{"group", 2}, {"strides", Ints{2, 2}}, {"auto_pad", "SAME_UPPER"}}) ==
        "float32[n, 6, 2*h, 2*w]");
  CHECK(TypeOp("MaxPool", {x}, {{"kernel_shape", Ints{1, 1}}, {"ceil_mode", 1}}, 2) ==
        "float32[n, 4, h, w]; int64[n, 4, h, w]");
  CHECK(TypeOp("GlobalAveragePool", {x}) == "float32[n, 4, 1, 1]");
  CHECK(TypeOp("Col2Im", {"float32[n, 12, ?]", "int64[2] = [h, w]", "int64[2] = [2, 2]"}) ==
        "float32[n, 3, h, w]");
}

TEST_CASE("the weights or the kernel give the rank of a window over an unranked input") {
  CHECK(TypeOp("Conv", {"float32[*]", "float32[8, 4, 3]"}) == "float32[?, 8, ?]");
  CHECK(TypeOp("Conv", {"float32[*]", "float32[*]"}) == "float32[*]");
  CHECK(TypeOp("LpPool", {"float32[*]"}, {{"kernel_shape", Ints{2}}}) == "float32[?, ?, ?]");
}

TEST_CASE("convolutions refuse operands that do not fit") {
  const char* x = "float32[1, 4, 8]";
  const char* w = "float32[6, 4, 3]";
  CHECK_ERROR(TypeOp("Conv", {x, "float32[6, 3, 3]"}), "channels per group");
  CHECK_ERROR(TypeOp("Conv", {x, "float32[6, 4, 3, 3]"}), "the weights must have shape");
  CHECK_ERROR(TypeOp("Conv", {x, "float32[6, 4, 9]"}), "the window spans 9");
  CHECK_ERROR(TypeOp("Conv", {x, "float32[6, 4, 0]"}), "a kernel cannot have shape");
  CHECK_ERROR(TypeOp("Conv", {x, w, "float32[5]"}), "the bias must have shape [6]");
  CHECK_ERROR(TypeOp("Conv", {x, "float32[6, 1, 3]"}, {{"group", 4}}), "6, is not a multiple of 4");
  CHECK_ERROR(TypeOp("Conv", {"int32[1, 4, 8]", "int32[6, 4, 3]"}), "expected a float type");
  CHECK_ERROR(TypeOp("ConvTranspose", {x, w}), "the input's and the weights' channels");
  CHECK_ERROR(TypeOp("ConvInteger", {"uint8[1, 4, 8]", "uint8[6, 4, 3]", "", "uint8[4]"}),
              "w_zero_point");
  CHECK_ERROR(TypeOp("DeformConv", {x, w, "float32[1, 2, 6]"}),
              "offsets must have shape [1, 3, 6]");
  CHECK_ERROR(TypeOp("Col2Im", {"float32[1, 2, 5]", Tensor::OfInts({4}), Tensor::OfInts({2})}),
              "counts of blocks");
}

TEST_CASE("windows refuse malformed attributes") {
  const auto conv = [](const Attributes& attributes) {
    return TypeOp("Conv", {"float32[1, 4, 8]", "float32[6, 4, 3]"}, attributes);
  };
  CHECK_ERROR(conv({{"group", 0}}), "'group' must be from 1");
  CHECK_ERROR(conv({{"strides", Ints{0}}}), "each of 'strides'");
  CHECK_ERROR(conv({{"dilations", Ints{INT64_MAX}}}), "each of 'dilations'");
  CHECK_ERROR(conv({{"pads", Ints{-1, 0}}}), "each of 'pads'");
  CHECK_ERROR(conv({{"pads", Ints{1}}}), "'pads' must have 2 values");
  CHECK_ERROR(conv({{"kernel_shape", Ints{2}}}), "'kernel_shape' is [2]");
  CHECK_ERROR(conv({{"auto_pad", "SAME"}}), "'auto_pad' must be one of");
  CHECK_ERROR(TypeOp("MaxPool", {"float32[1, 4]"}, {{"kernel_shape", Ints{}}}), "is empty");
}

}  // namespace
}  // namespace tenon::testing
