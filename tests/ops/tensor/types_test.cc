// What the tensor operators' rules know of sizes and values that are not numbers.
#include <limits>

#include "tests/harness/harness.h"
#include "tests/harness/run_op.h"

namespace tenon::testing {
namespace {

constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
constexpr int64_t kMin = std::numeric_limits<int64_t>::min();

Tensor List(const Ints& values) { return Tensor::OfInts(values); }

TEST_CASE("sizes flow through shape arithmetic as values") {
  const char* shape = "int64[3] = [batch, n, 768]";
  CHECK(TypeOp("Shape", {"float32[batch, n, 768]"}) == shape);
  CHECK(TypeOp("Shape", {"float32[batch, ?, 768]"}, {{"start", -2}}) == "int64[2] = [?, 768]");
  CHECK(TypeOp("Shape", {"float32[*]"}) == "int64[?]");
  CHECK(TypeOp("Size", {"float32[n, 3]"}) == "int64[] = [3*n]");
  CHECK(TypeOp("Identity", {shape}) == shape);
  CHECK(TypeOp("Gather", {shape, I64({}, {-2})}) == "int64[] = [n]");
  CHECK(TypeOp("Gather", {shape, "int64[3] = [2, n, 7]"}) == "int64[3] = [768, ?, ?]");
  CHECK(TypeOp("Slice", {shape, List({-1}), List({kMin}), "", List({-2})}) ==
        "int64[2] = [768, batch]");
  CHECK(TypeOp("Slice", {shape, "int64[1]", List({kMax})}) == "int64[?]");
  CHECK(TypeOp("Unsqueeze", {"int64[] = [n]", List({0})}) == "int64[1] = [n]");
  CHECK(TypeOp("Squeeze", {"int64[1] = [n]"}) == "int64[] = [n]");
  CHECK(TypeOp("Concat", {"int64[1] = [n]", "int64[0]", "int64[1]", List({-1})}, {{"axis", 0}}) ==
        "int64[3] = [n, ?, -1]");
  CHECK(TypeOp("Split", {shape, List({1, 2})}, {}, 2) == "int64[1] = [batch]; int64[2] = [n, 768]");
  CHECK(TypeOp("ConstantOfShape", {List({2})}, {{"value", List({7})}}) == "int64[2] = [7, 7]");
  CHECK(TypeOp("Range", {"int64[] = [n]", "int64[] = [n]", I64({}, {1})}).starts_with("int64[0]"));
}

TEST_CASE("values keep their places in a matrix") {
  const char* matrix = "int64[2, 2] = [a, b, c, d]";
  CHECK(TypeOp("Transpose", {matrix}) == "int64[2, 2] = [a, c, b, d]");
  CHECK(TypeOp("Reshape", {matrix, List({-1})}) == "int64[4] = [a, b, c, d]");
  CHECK(TypeOp("Flatten", {matrix}, {{"axis", 0}}) == "int64[1, 4] = [a, b, c, d]");
  CHECK(TypeOp("Gather", {matrix, List({1})}, {{"axis", 1}}) == "int64[2, 1] = [b, d]");
  CHECK(TypeOp("Concat", {matrix, I64({2, 1}, {5, 6})}, {{"axis", 1}}) ==
        "int64[2, 3] = [a, b, 5, c, d, 6]");
  CHECK(TypeOp("Tile", {matrix, List({1, 2})}) == "int64[2, 4] = [a, b, a, b, c, d, c, d]");
  CHECK(TypeOp("Expand", {"int64[2, 1] = [a, b]", List({1, 1, 2})}) ==
        "int64[1, 2, 2] = [a, a, b, b]");
}

TEST_CASE("Reshape works out 0, -1 and a lone unknown") {
  CHECK(TypeOp("Reshape", {"float32[b, n, 768]", "int64[4] = [b, n, -1, 64]"}) ==
        "float32[b, n, 12, 64]");
  CHECK(TypeOp("Reshape", {"float32[b, n, 768]", List({-1, 768})}) == "float32[b*n, 768]");
  CHECK(TypeOp("Reshape", {"float32[?, 3, 4]", List({0, -1})}) == "float32[?, 12]");
  CHECK(TypeOp("Reshape", {"float32[b, 12]", "int64[2] = [?, 4]"}) == "float32[3*b, 4]");
  CHECK(TypeOp("Reshape", {"float32[b, 12]", "int64[3]"}) == "float32[?, ?, ?]");
  CHECK(TypeOp("Reshape", {"float32[*]", List({0, -1, 2})}) == "float32[?, ?, 2]");
  CHECK(TypeOp("Reshape", {"float32[b]", "int64[?]"}) == "float32[*]");
  // Beside a size that may be zero, the element count says nothing.
  CHECK(TypeOp("Reshape", {"float32[b, 12]", "int64[2] = [b, ?]"}, {{"allowzero", 1}}) ==
        "float32[b, ?]");
}

TEST_CASE("a Slice to the end keeps a size, however the end is written") {
  for (const int64_t end : {kMax, kMax - 1, int64_t{std::numeric_limits<int32_t>::max()}}) {
    CHECK(TypeOp("Slice", {"float32[n]", List({0}), List({end})}) == "float32[n]");
  }
  CHECK(TypeOp("Slice", {"float32[n]", List({0}), "int64[1] = [n]"}) == "float32[n]");
  CHECK(TypeOp("Slice", {"float32[n]", List({-1}), List({kMin + 1}), "", List({-1})}) ==
        "float32[n]");
  CHECK(TypeOp("Slice", {"float32[n]", List({0}), List({1000})}) != "float32[n]");
  CHECK(TypeOp("Slice", {"float32[n, 4]", "int64[1]", "int64[1]", List({1})}) == "float32[n, ?]");
  CHECK(TypeOp("Slice", {"float32[n, 4]", "int64[1]", "int64[1]", "int64[1]"}) == "float32[?, ?]");
}

TEST_CASE("a size that may be 1 is neither squeezed nor expanded") {
  CHECK(TypeOp("Squeeze", {"float32[n, 1, 3]"}) == "float32[*]");
  CHECK(TypeOp("Squeeze", {"float32[n, 1, 3]", List({-3})}) == "float32[1, 3]");
  CHECK(TypeOp("Squeeze", {"float32[n, 1, 3]", "int64[1]"}) == "float32[?, ?]");
  CHECK(TypeOp("Expand", {"float32[n, 1, 3]", "int64[3]"}) == "float32[?, ?, 3]");
  CHECK(TypeOp("Expand", {"float32[n, 1]", "int64[3] = [b, 1, m]"}) == "float32[b, n, m]");
}

TEST_CASE("other results have symbolic sizes") {
  CHECK(TypeOp("Range", {I64({}, {0}), "int64[] = [n]", I64({}, {1})}) == "int64[n]");
  CHECK(TypeOp("ConstantOfShape", {"int64[2] = [n, 2]"}) == "float32[n, 2]");
  CHECK(TypeOp("Concat", {"float32[?, 2]", "float32[b, 3]"}, {{"axis", -1}}) == "float32[b, 5]");
  // A part that may have no length says nothing of the other sizes.
  CHECK(TypeOp("Concat", {"float32[?, n]", "float32[b, n]"}, {{"axis", -1}}) == "float32[?, 2*n]");
  CHECK(TypeOp("Concat", {"float32[*]", "float32[b, 1]"}, {{"axis", 1}}) == "float32[b, ?]");
  CHECK(TypeOp("Pad", {"float32[b, n]", "int64[2] = [n, 0]", "", List({-1})}) == "float32[b, 2*n]");
  CHECK(TypeOp("Tile", {"float32[b, 2]", "int64[2] = [3, n]"}) == "float32[3*b, 2*n]");
  CHECK(TypeOp("Transpose", {"float32[*]"}, {{"perm", Ints{1, 0}}}) == "float32[?, ?]");
  CHECK(TypeOp("GatherND", {"float32[b, 5, 6]", "int64[?, n, 1]"}, {{"batch_dims", 1}}) ==
        "float32[b, n, 6]");
  CHECK(TypeOp("OneHot", {"int64[b]", "int64[] = [n]", "float16[2]"}, {{"axis", 0}}) ==
        "float16[n, b]");
  CHECK(TypeOp("Unique", {"float32[n, 2]"}, {}, 4) == "float32[?]; int64[?]; int64[2*n]; int64[?]");
}

TEST_CASE("types that are only carried get shapes too") {
  CHECK(TypeOp("Gather", {"string[9]", "int64[n]"}) == "string[n]");
  CHECK(TypeOp("Transpose", {"int4[n, 3]"}) == "int4[3, n]");
}

TEST_CASE("operands that cannot be right are refused") {
  const char* x = "float32[2, 3]";
  CHECK_ERROR(TypeOp("Reshape", {x, List({4, -1})}), "element counts differ");
  CHECK_ERROR(TypeOp("Reshape", {x, List({-1, -1})}), "only one size may be -1");
  CHECK_ERROR(TypeOp("Reshape", {x, List({-2, -3})}), "a size is negative");
  CHECK_ERROR(TypeOp("Reshape", {x, List({2, 3, 0})}), "no size to copy");
  CHECK_ERROR(TypeOp("Reshape", {x, List({0, -1})}, {{"allowzero", 1}}), "worked out for the -1");
  CHECK_ERROR(TypeOp("Reshape", {x, "float32[2]"}), "must be a list of integers");
  CHECK_ERROR(TypeOp("Flatten", {x}, {{"axis", 3}}), "InvalidArgument");
  CHECK_ERROR(TypeOp("Squeeze", {x, List({0})}), "cannot squeeze axis 0");
  CHECK_ERROR(TypeOp("Unsqueeze", {x, List({0, -4})}), "axis 0 is given twice");
  CHECK_ERROR(TypeOp("Transpose", {x}, {{"perm", Ints{1, 1}}}), "not a permutation");
  CHECK_ERROR(TypeOp("Concat", {x, "float32[2, 4]"}, {{"axis", 0}}), "off the concatenation axis");
  CHECK_ERROR(TypeOp("Concat", {x, "float32[2]"}, {{"axis", 0}}), "must have rank 2");
  CHECK_ERROR(TypeOp("Concat", {x, "int8[2, 3]"}, {{"axis", 0}}), "float32 and int8");
  CHECK_ERROR(TypeOp("Split", {x, List({1, 2})}, {}, 2), "does not add up to 2");
  CHECK_ERROR(TypeOp("Split", {x, List({3, -1})}, {}, 2), "has the size -1");
  CHECK_ERROR(TypeOp("Split", {x, List({kMax, kMax, 4})}, {}, 3), "does not add up");
  CHECK_ERROR(TypeOp("Split", {x}, {{"axis", 1}}, 2), "a size of 3 into 2 parts");
  CHECK_ERROR(TypeOp("Split", {"float32[5]"}, {{"num_outputs", 4}}, 4), "a size of 5 into 4 parts");
  CHECK_ERROR(TypeOp("Split", {x}, {{"num_outputs", 1}}, 2), "num_outputs is 1");
  CHECK_ERROR(TypeOp("Slice", {x, List({0}), List({1}), "", List({0})}), "step must not be 0");
  CHECK_ERROR(TypeOp("Slice", {x, List({0, 0}), List({1})}), "ends must have 2 entries");
  CHECK_ERROR(TypeOp("Expand", {x, List({-1, 3})}), "must not be negative");
  CHECK_ERROR(TypeOp("Tile", {x, List({2})}), "repeats must have 2 entries");
  CHECK_ERROR(TypeOp("Pad", {x, List({-2, 0, -1, 0})}), "must not be negative");
  CHECK_ERROR(TypeOp("Pad", {x, "int64[4]", "int8[]"}), "InvalidArgument");
  CHECK_ERROR(TypeOp("Pad", {x, "int64[4]"}, {{"mode", "mirror"}}), "mode 'mirror'");
  CHECK_ERROR(TypeOp("Gather", {x, "float32[1]"}), "must hold integers");
  CHECK_ERROR(TypeOp("GatherElements", {x, "int64[1, 4]"}), "larger than the data");
  CHECK_ERROR(TypeOp("GatherND", {x, "int64[1, 3]"}), "cannot index the data");
  CHECK_ERROR(TypeOp("ScatterND", {x, "int64[4, 1]", "float32[4, 2]"}), "updates of shape [4, 3]");
  CHECK_ERROR(TypeOp("ScatterElements", {x, "int64[1, 3]", x}), "updates of shape [1, 3]");
  CHECK_ERROR(TypeOp("TensorScatter", {"int8[1, 2, 3]", "int8[1, 4, 3]"}), "does not fit");
  CHECK_ERROR(TypeOp("Range", {"int64[]", "int64[]", I64({}, {0})}), "delta must not be 0");
  CHECK_ERROR(TypeOp("Range", {F32({}, {0}), F32({}, {1e30}), F32({}, {1})}), "has no end");
  CHECK_ERROR(TypeOp("OneHot", {x, "int64[]", "float32[1]"}), "[off, on]");
  CHECK_ERROR(TypeOp("DepthToSpace", {"int8[1, 6, 2, 2]"}, {{"blocksize", 2}}), "blocks of 4");
  CHECK_ERROR(TypeOp("SpaceToDepth", {"int8[1, 6, 2, 2]"}, {{"blocksize", 0}}), "must be positive");
  CHECK_ERROR(TypeOp("ReverseSequence", {x, "int64[2]"}), "batch sizes");
  CHECK_ERROR(TypeOp("Trilu", {"float32[3]"}), "must be matrices");
}

}  // namespace
}  // namespace tenon::testing
