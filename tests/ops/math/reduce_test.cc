#include <cmath>

#include "tests/ops/math/values.h"

namespace tenon::testing {
namespace {

TEST_CASE("reductions type what they can") {
  const Attributes drop = {{"keepdims", 0}};
  CHECK(TypeOp("ReduceMean", {"float32[n, s, 8]", Integers({-1})}) == "float32[n, s, 1]");
  CHECK(TypeOp("ReduceMean", {"float32[n, s, 8]", Integers({0, -3})}, drop) == "float32[s, 8]");
  CHECK(TypeOp("ReduceSum", {"float32[*]"}, drop) == "float32[]");
  CHECK(TypeOp("ReduceSum", {"float32[n, 3]", "int64[0]"}) == "float32[1, 1]");
  CHECK(TypeOp("ReduceSum", {"float32[n, 1]", "int64[1]"}) == "float32[?, 1]");
  CHECK(TypeOp("ReduceSum", {"float32[n, 3]", "int64[1]"}, drop) == "float32[?]");
  CHECK(TypeOp("ReduceSum", {"float32[n, 3]", "int64[k]"}, drop) == "float32[*]");
  CHECK(TypeOp("ArgMax", {"float32[n, s]"}, {{"axis", -1}}) == "int64[n, 1]");
  CHECK(TypeOp("TopK", {"float32[n, s]", "int64[1] = [k]"}, {}, 2) == "float32[n, k]; int64[n, k]");
}

TEST_CASE("axes and counts are checked") {
  CHECK_ERROR(TypeOp("ReduceSum", {"float32[2]", Integers({1})}), "axis 1 is out of range");
  CHECK_ERROR(TypeOp("ReduceSum", {"float32[2]", Floats({0})}), "tensor of integers");
  CHECK_ERROR(TypeOp("ReduceSum", {"bool[2]"}), "tensor of numbers");
  CHECK_ERROR(TypeOp("Softmax", {"float32[]"}), "out of range");
  CHECK_ERROR(RunOp("ArgMax", {F32({0, 2}, {})}), "is empty");
  CHECK_ERROR(RunOp("CumSum", {Floats({1}), Integers({})}), "single value");
  CHECK_ERROR(RunOp("CumSum", {Floats({1}), Integers({-2})}), "out of range");
  CHECK_ERROR(RunOp("TopK", {Floats({1}), Integers({2})}), "only 1 elements");
  CHECK_ERROR(RunOp("TopK", {Floats({1}), Integers({-1})}), "at least 0");
}

TEST_CASE("a reduction over no axes still does its other steps") {
  const Attributes noop = {{"noop_with_empty_axes", 1}};
  CHECK_GIVES(RunOp("ReduceSum", {Floats({-2, 3})}, noop), Floats({-2, 3}));
  CHECK_GIVES(RunOp("ReduceSumSquare", {Floats({-2, 3})}, noop), Floats({4, 9}));
  CHECK_GIVES(RunOp("ReduceL2", {Floats({-2, 3}), Integers({})}, noop), Floats({2, 3}));
  CHECK_GIVES(RunOp("ReduceL1", {F32({}, {-2})}), F32({}, {2}));
}

TEST_CASE("a reduction of nothing gives its identity") {
  CHECK_GIVES(RunOp("ReduceMax", {Floats({})}), Floats({-kInf}));
  CHECK_GIVES(RunOp("ReduceMax", {Integers({})}), Integers({kMin}));
  CHECK_GIVES(RunOp("ReduceMin", {Integers({})}), Integers({kMax}));
  CHECK_GIVES(RunOp("ReduceMin", {U64({})}), U64({-1}));
  CHECK_GIVES(RunOp("ReduceMin", {I8({})}), I8({127}));
  CHECK_GIVES(RunOp("ReduceMin", {Bools({})}), Bools({1}));
  CHECK_GIVES(RunOp("ReduceMax", {Bools({})}), Bools({0}));
  CHECK_GIVES(RunOp("ReduceProd", {Integers({})}), Integers({1}));
  CHECK_GIVES(RunOp("ReduceMean", {Integers({})}), Integers({0}));
  CHECK_GIVES(RunOp("ReduceSum", {F32({0, 3}, {}), Integers({1})}), F32({0, 1}, {}));
}

TEST_CASE("integer reductions are exact") {
  CHECK_GIVES(RunOp("ReduceSum", {Integers({kMax, -2, 1})}), Integers({kMax - 1}));
  CHECK_GIVES(RunOp("ReduceMean", {Integers({kMax, kMax - 2})}), Integers({kMax - 1}));
  CHECK_GIVES(RunOp("ReduceMean", {Integers({-3, -4})}), Integers({-3}));
  CHECK_GIVES(RunOp("ReduceMax", {U64({1, -5})}), U64({-5}));
  CHECK_GIVES(RunOp("ArgMax", {Integers({kMax - 1, kMax})}), Integers({1}));
  CHECK_GIVES(RunOp("CumSum", {Integers({kMax - 1, 1, 1}), I64({}, {0})}),
              Integers({kMax - 1, kMax, kMin}));
  CHECK_GIVES(
      RunOp("CumProd", {Integers({2, -3, 4}), I64({}, {0})}, {{"exclusive", 1}, {"reverse", 1}}),
      Integers({-12, 4, 1}));
}

TEST_CASE("NaN is the extreme of any line") {
  const Tensor x = Floats({1, kNan, 3, kNan, 0});
  CHECK_GIVES(RunOp("ReduceMax", {x}), Floats({kNan}));
  CHECK_GIVES(RunOp("ReduceMin", {x}), Floats({kNan}));
  CHECK_GIVES(RunOp("ArgMin", {x}), Integers({1}));
  CHECK_GIVES(RunOp("ArgMax", {x}, {{"select_last_index", 1}}), Integers({3}));
  CHECK_GIVES(RunOpResults("TopK", {x, Integers({4})}, {}, 2)[1], Integers({1, 3, 2, 0}));
}

TEST_CASE("Softmax and its kin are stable on large operands") {
  const Tensor x = F32({3, 2}, {1e30, 1e30, -2e4, -1e4, 5e3, -kInf});
  const double log2 = std::log(2);
  CHECK_GIVES(RunOp("Softmax", {x}), F32({3, 2}, {0.5, 0.5, 0, 1, 1, 0}));
  CHECK_GIVES(RunOp("LogSoftmax", {x}), F32({3, 2}, {-log2, -log2, -1e4, 0, 0, -kInf}));
  CHECK_GIVES(RunOp("Hardmax", {x}), F32({3, 2}, {1, 0, 0, 1, 1, 0}));
  CHECK_GIVES(
      RunOp("ReduceLogSumExp", {F32({3, 2}, {1e3, 1e3, -kInf, -kInf, kInf, 0}), Integers({1})}),
      F32({3, 1}, {1e3 + log2, -kInf, kInf}));
  CHECK_GIVES(RunOp("Softmax", {F32({2, 0}, {})}), F32({2, 0}, {}));
}

TEST_CASE("TopK finds the few among a million, earliest first among equals") {
  std::vector<double> values(1'000'000);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i % 400'000);
  const Tensor x = Floats(values);
  const std::vector<Datum> top = RunOpResults("TopK", {x, Integers({3})}, {}, 2);
  CHECK_GIVES(top[0], Floats({399'999, 399'999, 399'998}));
  CHECK_GIVES(top[1], Integers({399'999, 799'999, 399'998}));
  CHECK_GIVES(RunOpResults("TopK", {x, Integers({4})}, {{"largest", 0}}, 2)[1],
              Integers({0, 400'000, 800'000, 1}));
}

TEST_CASE("TopK takes none, all, or a leading axis") {
  const Tensor x = F32({3, 2}, {1, 6, 3, 5, 2, 4});
  CHECK_GIVES(RunOp("TopK", {x, Integers({0})}), F32({3, 0}, {}));
  CHECK_GIVES(RunOp("TopK", {x, Integers({2})}), F32({3, 2}, {6, 1, 5, 3, 4, 2}));
  CHECK_GIVES(RunOp("TopK", {x, Integers({2})}, {{"axis", 0}}), F32({2, 2}, {3, 6, 2, 5}));
}

}  // namespace
}  // namespace tenon::testing
