#include "tests/backends/accelerator/legalize/quantized.h"

namespace tenon::testing {
namespace {

const char* const kPass = "reduce_legalize_pass";

std::string Reduce(const char* x, std::string_view op, const char* axes) {
  return Format("g ({} x) => (y) {{ axes = Constant<value_ints=[{}]>() y = {}(x, axes) }}", x, axes,
                op);
}

std::string RunningSum(const char* x, const char* attributes = "") {
  return Format("g ({} x) => (y) <int64 axis = {{1}}> {{ y = CumSum{}(x, axis) }}", x, attributes);
}

TEST_CASE("a mean is a product with a constant column") {
  const PassRun run = Legalize(kPass, Reduce("float[N,4,5,200]", "ReduceMean<keepdims=0>", "1,3"));
  CHECK(run.GoldenDiff("mean") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("every reduction comes to fit, along any axes") {
  const Lowering positive = {.feeds = {{"x", Spread({2, 5, 3, 6}, 0.5, 1.6)}}, .tolerance = 1e-2};
  for (const char* op : {"ReduceSum", "ReduceMean", "ReduceL1", "ReduceL2", "ReduceSumSquare",
                         "ReduceProd", "ReduceLogSum"}) {
    for (const char* axes : {"-1", "1", "0,2"})
      CHECK(LoweringFault(Reduce("float[2,5,3,6]", Format("{}<keepdims=0>", op), axes), positive) ==
            "");
  }
  CHECK(LoweringFault(Reduce("int64[2,200]", "ReduceSum", "1")) == "");
  CHECK(LoweringFault(Reduce("float[2,9]", "ReduceLogSumExp", "1"),
                      {.target = ChipWithout({"ReduceLogSumExp"})}) == "");
  for (const char* op : {"GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool", "GlobalLpPool<p=3>"})
    CHECK(LoweringFault(Format("g (float[2,3,7] x) => (y) {{ y = {}(x) }}", op)) == "");
  for (const char* attributes : {"", "<exclusive=1>", "<reverse=1>", "<reverse=1, exclusive=1>"})
    CHECK(LoweringFault(RunningSum("float[2,9,2,3]", attributes)) == "");
  CHECK(LoweringFault(RunningSum("int64[2,9]")) == "");
}

TEST_CASE("no step leaves float16 where the result does not") {
  const auto fault = [](const char* op, double low, double high) {
    return LoweringFault(Reduce("float[2,70000]", op, "1"),
                         {.feeds = {{"x", Spread({2, 70000}, low, high)}}});
  };
  CHECK(fault("ReduceMean", 100, 900) == "");
  CHECK(fault("ReduceL2", 0.99, 1) == "");
  CHECK(fault("ReduceL2", -1e-3, 1e-3) == "");
  CHECK(LoweringFault(Reduce("float[2,9]", "ReduceL2", "1"),
                      {.feeds = {{"x", Spread({2, 9}, -9e3, 9e3)}}}) == "");
  CHECK(LoweringFault(Reduce("float[2,9]", "ReduceL2", "1"),
                      {.feeds = {{"x", Spread({2, 9}, 0, 0)}}}) == "");
}

TEST_CASE("a sum that is proved to fit is kept") {
  CHECK(Legalize(kPass, R"(g (float[2,9] x) => (y) <float k = {0.1}> {
    t = Tanh(x)
    small = Mul(t, k)
    y = ReduceSum(small) })")
            .Unchanged());
}

TEST_CASE("a reduction with no constant matrix is kept") {
  CHECK(Legalize(kPass, "g (float[2,9] x, int64[1] a) => (y) { y = ReduceSum(x, a) }")
            .MissedAt("y") == "constant_operands");
  CHECK(Legalize(kPass, Reduce("float[2,L]", "ReduceSum", "1")).MissedAt("y") == "fixed_sizes");
  CHECK(Legalize(kPass, Reduce("int32[2,9]", "ReduceMean", "1")).MissedAt("y") == "float_type");
  CHECK(Legalize(kPass, RunningSum("float[2,9000]")).MissedAt("y") == "small_matrix");
  CHECK(Legalize(kPass, RunningSum("float[2,9]"), {.target = ChipWithout({"CumSum", "MatMul"})})
            .MissedAt("y") == "pieces_fit");
}

TEST_CASE("on a quantised chip a mean is a pool, and no float matrix") {
  const auto mean = [](const char* axes, const char* pool) {
    return RunQuantized("reduce_legalize_pass",
                        Format("k = Constant<value_ints=[{}]>()  a = DQ(x, s, z)  e = "
                               "ReduceMean(a, k)  y = Q(e, s, z)",
                               axes),
                        Npu(Format(R"("{}",)", pool)));
  };
  for (const char* pool : {"GlobalAveragePool", "AveragePool"}) {
    const PassRun run = mean("2,3", pool);
    CHECK(run.Operators() == Format("DequantizeLinear {} QuantizeLinear", pool));
    CHECK(Inexact(run) == "");
  }
  CHECK(mean("3", "AveragePool").MissedAt("e") == "pieces_fit");
}

}  // namespace
}  // namespace tenon::testing
