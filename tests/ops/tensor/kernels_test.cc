// The edges that the standard's own operator tests leave out.
#include <cmath>
#include <limits>

#include "tests/harness/harness.h"
#include "tests/harness/run_op.h"

namespace tenon::testing {
namespace {

constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
constexpr int64_t kMin = std::numeric_limits<int64_t>::min();
constexpr int64_t kHuge = int64_t{1} << 40;

Tensor List(const Ints& values) { return Tensor::OfInts(values); }
Tensor Empty(Ints shape) { return Tensor::Allocate(DType::kInt64, std::move(shape)); }

TEST_CASE("a reshape shares its operand's bytes") {
  const Tensor x = Random(DType::kFloat32, {2, 1, 3}, 1);
  CHECK(RunOp("Reshape", {x, List({-1})}).bytes() == x.bytes());
  CHECK(RunOp("Squeeze", {x}).bytes() == x.bytes());
  CHECK(RunOp("Slice", {x, List({0}), List({kMax})}).bytes() == x.bytes());
}

TEST_CASE("zero is a real size") {
  const Tensor x = Empty({0, 3, 4});
  CHECK(RunOp("Reshape", {x, List({0, -1})}).shape() == Ints{0, 12});
  CHECK(RunOp("Reshape", {x, List({-1, 6})}).shape() == Ints{0, 6});
  CHECK(RunOp("Reshape", {x, List({5, 0})}, {{"allowzero", 1}}).shape() == Ints{5, 0});
  CHECK_ERROR(RunOp("Reshape", {x, List({5, 0})}), "element counts differ");
  CHECK(RunOp("Concat", {Empty({2, 0}), I64({2, 1}, {7, 8})}, {{"axis", 1}}) ==
        I64({2, 1}, {7, 8}));
  CHECK(RunOp("Pad", {Empty({0}), List({1, 1}), I64({}, {9})}) == List({9, 9}));
  CHECK(RunOp("Gather", {List({1, 2}), Empty({0, 5})}).shape() == Ints{0, 5});
  CHECK(RunOp("ScatterND", {List({1, 2}), Empty({0, 1}), Empty({0})}) == List({1, 2}));
  CHECK(RunOp("Unique", {x}).shape() == Ints{0});
  CHECK(RunOp("NonZero", {x}).shape() == Ints{3, 0});
}

TEST_CASE("an empty tensor takes no time, however long its other axes") {
  const Tensor x = Empty({kHuge, 0});
  CHECK(RunOp("Transpose", {x}).shape() == Ints{0, kHuge});
  CHECK(RunOp("Concat", {x, x}, {{"axis", 1}}).shape() == x.shape());
  CHECK(RunOp("Tile", {x, List({2, 2})}).shape() == Ints{2 * kHuge, 0});
  CHECK(RunOp("Pad", {x, List({1, 0, 0, 0})}, {{"mode", "edge"}}).shape() == Ints{kHuge + 1, 0});
  CHECK(RunOp("Trilu", {x}).shape() == x.shape());
  CHECK(RunOp("EyeLike", {x}).shape() == x.shape());
  CHECK(RunOp("GatherND", {x, Empty({kHuge, 0})}, {{"batch_dims", 1}}).shape() == x.shape());
}

TEST_CASE("a size that overflows is an error") {
  CHECK_ERROR(RunOp("Tile", {List({1, 2}), List({kMax})}), "InvalidArgument");
  CHECK_ERROR(RunOp("Pad", {List({1}), List({kMax, kMax})}), "InvalidArgument");
  CHECK_ERROR(RunOp("ConstantOfShape", {List({kHuge, kHuge})}), "ResourceExhausted");
}

TEST_CASE("Concat takes 100,000 operands") {
  Ints expected;
  std::vector<Datum> parts;
  for (int64_t i = 0; i < 100'000; ++i) {
    expected.push_back(i);
    parts.emplace_back(List({i}));
  }
  CHECK(RunOp("Concat", parts, {{"axis", 0}}) == List(expected));
}

TEST_CASE("Slice takes the most extreme steps") {
  const Tensor x = I64({2, 2}, {1, 2, 3, 4});
  CHECK(RunOp("Slice", {x, List({0}), List({kMax}), {}, List({kMax})}) == I64({1, 2}, {1, 2}));
  CHECK(RunOp("Slice", {x, List({kMax}), List({kMin}), {}, List({kMin})}) == I64({1, 2}, {3, 4}));
}

TEST_CASE("Pad crops before it pads, and goes round more than once") {
  const auto pad = [](const char* mode, int64_t before, int64_t after) {
    return RunOp("Pad", {List({1, 2, 3}), List({before, after})}, {{"mode", mode}}).ToInts();
  };
  CHECK(pad("reflect", 5, 0) == Ints{2, 1, 2, 3, 2, 1, 2, 3});
  CHECK(pad("wrap", 4, 1) == Ints{3, 1, 2, 3, 1, 2, 3, 1});
  CHECK(pad("reflect", -1, 2) == Ints{2, 3, 2, 3});
  CHECK(pad("reflect", -2, 1) == Ints{3, 3});
  CHECK(pad("edge", 1, -1) == Ints{1, 1, 2});
  CHECK(pad("constant", -1, 1) == Ints{2, 3, 0});
  CHECK(pad("constant", -4, 3) == Ints{0, 0});
  CHECK(pad("constant", 5, -6) == Ints{0, 0});
  CHECK_ERROR(pad("edge", -3, 1), "no element to pad with");
}

TEST_CASE("every index is checked") {
  const Tensor x = I64({2, 2}, {1, 2, 3, 4});
  for (const int64_t bad : {int64_t{2}, int64_t{-3}, kMin, kMax}) {
    const Tensor index = I64({1, 1}, {bad});
    CHECK_ERROR(RunOp("Gather", {x, index}), "(OutOfRange)");
    CHECK_ERROR(RunOp("GatherElements", {x, index}), "(OutOfRange)");
    CHECK_ERROR(RunOp("GatherND", {x, index}), "(OutOfRange)");
    CHECK_ERROR(RunOp("ScatterElements", {x, index, index}), "(OutOfRange)");
    CHECK_ERROR(RunOp("ScatterND", {x, index, I64({1, 2}, {0, 0})}), "(OutOfRange)");
    CHECK_ERROR(RunOp("TensorScatter", {x, I64({2, 1}, {0, 0}), List({0, bad})}, {{"axis", 1}}),
                "(OutOfRange)");
  }
  CHECK_ERROR(RunOp("ReverseSequence", {x, List({1, 3})}), "(OutOfRange)");
  CHECK(RunOp("Compress", {List({7}), Tensor::Full(DType::kBool, {2}, 1)}).ToInts() == Ints{7});
}

TEST_CASE("a circular cache wraps its steps, and not its batch") {
  const Tensor cache = Tensor::Zeros(DType::kInt64, {3, 2});
  CHECK(RunOp("TensorScatter", {cache, I64({3, 1}, {1, 2, 3}), List({3, -2, kMax})},
              {{"axis", 1}, {"mode", "circular"}}) == I64({3, 2}, {0, 1, 2, 0, 0, 3}));
}

TEST_CASE("a scatter reduces in the element type, and leaves its operand alone") {
  const auto scatter = [](const char* reduction, DType dtype, const Ints& updates) {
    const Tensor data = Tensor::Full(dtype, {1}, 1);
    const Tensor result =
        RunOp("ScatterElements", {data, List({0, -1}), Tensor::FromInts(dtype, {2}, updates)},
              {{"reduction", reduction}});
    CHECK(data.IntAt(0) == 1);
    return result.IntAt(0);
  };
  CHECK(scatter("add", DType::kInt64, {kMax - 3, 1}) == kMax - 1);
  CHECK(scatter("mul", DType::kUInt8, {16, 17}) == 16);
  CHECK(scatter("max", DType::kUInt64, {-1, 5}) == -1);
  CHECK(scatter("min", DType::kInt8, {-1, 5}) == -1);
  CHECK(scatter("add", DType::kBool, {1, 0}) == 1);
}

TEST_CASE("OneHot leaves an index that is out of range all off") {
  const Tensor result = RunOp("OneHot", {List({-4, -3, 2, 3, kMin}), I64({}, {3}), List({5, 9})});
  CHECK(result == I64({5, 3}, {5, 5, 5, 9, 5, 5, 5, 5, 9, 5, 5, 5, 5, 5, 5}));
  CHECK(RunOp("OneHot", {F32({1}, {1.9}), F32({1}, {2.5}), List({0, 1})}) == I64({1, 2}, {0, 1}));
}

TEST_CASE("Range is exact on large integers, and counts floats as numpy does") {
  CHECK(RunOp("Range", {I64({}, {kMax - 2}), I64({}, {kMax}), I64({}, {1})}) ==
        List({kMax - 2, kMax - 1}));
  CHECK(RunOp("Range", {I64({}, {3}), I64({}, {1}), I64({}, {1})}).size() == 0);
  CHECK(RunOp("Range", {F32({}, {0.1}), F32({}, {0.4}), F32({}, {0.1})}).size() == 3);
}

TEST_CASE("a diagonal may lie far outside the matrix") {
  const Tensor x = I64({1, 2}, {1, 2});
  CHECK(RunOp("Trilu", {x, I64({}, {kMin})}) == x);
  CHECK(RunOp("Trilu", {x, I64({}, {kMax})}) == I64({1, 2}, {0, 0}));
  CHECK(RunOp("Trilu", {x, I64({}, {kMax})}, {{"upper", 0}}) == x);
  CHECK(RunOp("EyeLike", {x}, {{"k", kMin}}) == I64({1, 2}, {0, 0}));
}

TEST_CASE("Unique orders negative numbers, both zeros, NaN and the largest integers") {
  const std::vector<Datum> results =
      RunOpResults("Unique", {F32({6}, {NAN, 0.0, -1, -0.0, -2, NAN})}, {}, 4);
  CHECK(results[1].tensor() == List({4, 2, 1, 0}));
  CHECK(results[2].tensor() == List({3, 2, 1, 2, 0, 3}));
  CHECK(results[3].tensor() == List({1, 1, 2, 2}));
  CHECK(RunOp("Unique", {List({kMax, kMax - 1})}) == List({kMax - 1, kMax}));
  CHECK(RunOp("Unique", {Tensor::FromInts(DType::kUInt64, {2}, {-1, 1})}).ToInts() == Ints{1, -1});
}

TEST_CASE("Dropout runs only where it drops nothing") {
  const Tensor x = F32({2}, {1, 2});
  const Tensor training = Tensor::Scalar(DType::kBool, 1);
  CHECK(RunOp("Dropout", {x, F32({}, {0}), training}) == x);
  CHECK_ERROR(RunOp("Dropout", {x, {}, training}), "(Unimplemented)");
}

}  // namespace
}  // namespace tenon::testing
