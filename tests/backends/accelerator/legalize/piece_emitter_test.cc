#include "tests/backends/accelerator/legalize/lowering.h"

namespace tenon::testing {
namespace {

TEST_CASE("no pass makes a table as large as a declared size") {
  const auto miss = [](const char* pass, const char* body) {
    return Legalize(Format("{}_legalize_pass", pass),
                    Format(R"(g (float[2,1,100000000000] x) => (y)
        <int64[1] zero = {{0}}, int64[1] two = {{2}}, int64[1] end = {{100000000000}},
         int64[6] pads = {{1,0,1,0,0,0}}, float[3] scales = {{1,1,2}}> {{ {} }})",
                           body),
                    {.target = AtOpset9()})
        .MissedAt("y");
  };
  CHECK(miss("movement", "y = Slice(x, zero, end, two, two)") == "fixed_sizes");
  CHECK(miss("pad", "y = Pad(x, pads)") == "fixed_sizes");
  CHECK(miss("pad", R"(y = Pad<mode="edge">(x, pads))") == "fixed_sizes");
  CHECK(miss("resize", "y = Resize(x, , scales)") == "fixed_sizes");
  CHECK(miss("reduce", "y = ReduceSum(x, two)") == "fixed_sizes");
  CHECK(miss("deviation", "q = Mul(x, x) s = ReduceSum(q, two) y = Sqrt(s)") == "fixed_sizes");
  CHECK(miss("window", "y = AveragePool<kernel_shape=[3], pads=[1,1]>(x)") == "fixed_sizes");
}

}  // namespace
}  // namespace tenon::testing
