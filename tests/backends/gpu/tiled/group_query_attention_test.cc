#include "support/make_error.h"
#include "tests/backends/gpu/gpu_run.h"

namespace tenon::testing {
namespace {

Tensor Int32s(const Ints& shape, const Ints& values) {
  return Tensor::FromInts(DType::kInt32, shape, values);
}

// Two entries of 40 columns to a head, of which 32 turn.
GpuRun Attend(std::string_view attributes, std::string_view more_operands, int64_t queries,
              int64_t past, const Ints& last_tokens) {
  const int64_t total = past + queries;
  return RunOnGpu(Format(R"(<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        g (float[2,S,320] x, float[2,2,P,40] k, float[2,2,P,40] v, int32[2] last, float[300,16] cos,
           float[300,16] sin, float[1,4,S,T] bias, float[4] sink, float[40] scale) => (y, keys, values)
          <int32 total = {{{}}}> {{
          y, keys, values = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2, do_rotary=1, {}>
              (x, "", "", k, v, last, total, cos, sin{}) }})",
                         total, attributes, more_operands),
                  {.feeds = {{"last", Int32s({2}, last_tokens)}},
                   .sizes = {{"S", queries}, {"P", past}, {"T", total}}});
}

TEST_CASE("grouped-query attention: a padded prompt with a window, a cap and norms") {
  const GpuRun run = Attend("local_window_size=70, softcap=2.0, rotary_interleaved=1",
                            R"(, "", "", "", "", "", scale, scale)", 150, 0, {149, 80});
  CHECK(run.mismatch == "");
  CHECK(run.kernels == "carry_cache append_tokens attention");
}

TEST_CASE("grouped-query attention: a token of a padded batch, with a bias and sinks") {
  const GpuRun run = Attend("scale=0.3", R"(, "", bias, sink)", 1, 260, {260, 30});
  CHECK(run.mismatch == "");
  CHECK(run.kernels == "carry_cache append_tokens attention attention_merge");
}

TEST_CASE("grouped-query attention: a length beyond the cache is an error") {
  Executor executor(GpuProgram(ParseWithWeights(R"(
    <ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
    g (float[1,1,12] x, float[1,1,2,4] past, int32[1] last) => (y, keys, values) <int32 total = {5}> {
      y, keys, values = com.microsoft.GroupQueryAttention<num_heads=1, kv_num_heads=1>
          (x, "", "", past, past, last, total) })",
                                                {})));
  const auto run = [&](int64_t last) {
    executor.Run(std::vector<Datum>{Random(DType::kFloat32, {1, 1, 12}, 1),
                                    Random(DType::kFloat32, {1, 1, 2, 4}, 2), Int32s({1}, {last})});
  };
  CHECK_NOTHROW(run(2));
  CHECK_ERROR(run(3), "than the 2 that the past has");
  for (const int64_t last : {5, -2, 2147483647}) CHECK_ERROR(run(last), "room for 5 tokens");
}

}  // namespace
}  // namespace tenon::testing
