#include <limits>

#include "backends/gpu/codegen/rows.h"
#include "backends/gpu/opencl/opencl_device.h"
#include "tests/backends/gpu/codegen/graphs.h"

namespace tenon::testing {
namespace {

constexpr float kInf = std::numeric_limits<float>::infinity();

TEST_CASE("every reduction, on rows with ties, infinities and NaN") {
  Tensor x = Random(DType::kFloat32, {6, 12}, 1, 0.5, 2);
  float* values = x.mutable_data<float>();
  values[2] = values[9] = 3;
  values[12 + 5] = std::numeric_limits<float>::quiet_NaN();
  values[24 + 7] = kInf;
  values[36 + 1] = -kInf;
  std::fill_n(values + 48, 12, -kInf);
  Calls calls = {"ArgMax<axis = 1>(x)", "ArgMin<axis = 1, select_last_index = 1, keepdims = 0>(x)",
                 "Softmax(x)", "LogSoftmax(x)", "Hardmax(x)"};
  for (const char* op : {"Sum", "Prod", "Max", "Min", "Mean", "L1", "L2", "LogSum", "LogSumExp"}) {
    calls.push_back(Format("Reduce{}(x, last)", op));
  }
  CHECK(GpuMismatch(EachOf("float[6,12] x", calls, List("last", {-1})), {.feeds = {{"x", x}}}) ==
        "");
}

TEST_CASE("rows that are long, ragged, strided or in pieces") {
  CHECK(GpuMismatch(EachOf("float[3,9001] a, float[5,768] b, float[2,70,3,5] c, int64[4,50] n",
                           {"Softmax(a)", "Softmax(b)", "Softmax<axis = 1>(c)",
                            "ReduceMean<keepdims = 0>(c, apart)", "ReduceSum(n)",
                            "GlobalMaxPool(c)", "GlobalLpPool<p = 3>(c)"},
                           List("apart", {0, 2})),
                    {.atol = 1e-7}) == "");
}

TEST_CASE("rows that are interleaved in memory, in any number") {
  CHECK(GpuMismatch(EachOf("float[2,49,37] a, float[3,700,3] b, float[1100,9] c, int64[90,20] n, "
                           "float[70,5,2] d",
                           {"Softmax<axis = 1>(a)", "ReduceMean(b, second)", "ArgMax<axis = 0>(c)",
                            "ReduceSum(n, first)", "ReduceMax(d, apart)"},
                           List("first", {0}) + List("second", {1}) + List("apart", {0, 2}))) ==
        "");
}

TEST_CASE("with the channels last, each sector of memory is one warp's") {
  constexpr int64_t kSector = 8;
  const auto model = Parse("g (float x) => (y) { y = Neg(x) }");
  const std::shared_ptr<GpuDevice> device = OpenOpenClDevice({});
  const std::unique_ptr<Stream> stream = device->OpenStream(nullptr);
  WeightCache weights(device.get());
  // A global pool; an instance norm, with long rows; and a group norm, with two channels to a row.
  for (const auto& [shape, groups] :
       {std::pair<Ints, int64_t>{{2, 64, 7, 7}, 64}, {{1, 16, 50, 60}, 16}, {{1, 32, 9, 9}, 16}}) {
    const TensorSpec spec = {DType::kInt32, shape, Layout::kChannelsLast};
    const KernelRequest request = {
        *model->graph().outputs()[0]->producer(), {}, {&spec, 1}, 128, weights};
    gpu::KernelWriter writer("warps", request);
    gpu::Rows rows(writer, {spec, gpu::AxesBetween(1, 4, 4), groups},
                   [](const gpu::Indices&) { return "0"; });
    rows.ForEachElement([&](const std::string&, const gpu::Indices& at) {
      writer.Write(writer.Output(), gpu::OffsetOf(spec, at), "GROUP_ID(0) * 8 + LOCAL_ID(0) / 32");
    });
    const std::shared_ptr<std::byte> memory = device->Allocate(spec.byte_size());
    device->Compile(rows.Finish())(*stream, std::array<const std::byte*, 1>{memory.get()}, {});
    Tensor warps = Tensor::Allocate(DType::kInt32, {spec.size()});
    stream->Download(warps.mutable_bytes(), memory.get(), spec.byte_size());
    int64_t strays = 0;
    for (int64_t i = 0; i < spec.size(); ++i)
      strays += warps.IntAt(i) != warps.IntAt(i - i % kSector);
    CHECK(strays == 0);
    CHECK(warps.IntAt(0) != warps.IntAt(spec.size() - 1));
  }
}

TEST_CASE("a row's maximum outlasts the sum that follows it, with few threads to a row") {
  CHECK(GpuMismatch(
            EachOf("float[39,2] a, float[6,12] b", {"Softmax<axis = 0>(a)", "Softmax(b)"})) == "");
}

TEST_CASE("norms") {
  const std::string text =
      R"(g (float[2,6,3,4] x, float[3,4] w, float[4] b, float[6] s) => (y, mean, inverse, r, g, i, l, m) {
    y, mean, inverse = LayerNormalization<axis = 2>(x, w, b)
    r = RMSNormalization(x, b)
    g = GroupNormalization<num_groups = 2>(x, s, s)
    i = InstanceNormalization(x, s, s)
    l = LpNormalization<axis = 1>(x)
    m = MeanVarianceNormalization(x)
  })";
  CHECK(GpuMismatch(text, {.opset = 23}) == "");
}

TEST_CASE("a large offset does not cancel the variance") {
  CHECK(GpuMismatch(EachOf("float[3,256] x, float[256] w", {"LayerNormalization(x, w)"}),
                    {.feeds = {{"x", Random(DType::kFloat32, {3, 256}, 1, 9999, 10001)}},
                     .atol = 5e-3}) == "");
}

TEST_CASE("float16 rows are summed in float32") {
  CHECK(GpuMismatch(EachOf("float16[2,4096] x", {"ReduceMean(x)"}),
                    {.feeds = {{"x", Random(DType::kFloat16, {2, 4096}, 1, 100, 200)}},
                     .rtol = 1e-3}) == "");
}

TEST_CASE("scans and dynamic quantisation") {
  const std::string text = R"(g (float[3,5,4] x, int64[2,7] n) => (a, b, q, scale, zero) {
    one = Constant<value_int = 1>()
    a = CumSum<reverse = 1, exclusive = 1>(x, one)
    b = CumSum(n, one)
    q, scale, zero = DynamicQuantizeLinear(x)
  })";
  CHECK(GpuMismatch(text) == "");
}

TEST_CASE("the fused operators of transformers") {
  const std::string text =
      R"(g (float[2,3,8] x, float[3,8] skip, float[8] w, float[8] b, float[5,8] table, int64[2,3] ids, float[3,4] pairs)
      => (y, sum, e, halves, neighbours) {
    y, sum = tenon.SkipLayerNorm(w, b, x, skip)
    e = tenon.EmbeddingLayerNorm<lookups = 1, centres = 0>(w, b, table, ids, skip)
    halves = tenon.Rotary(x, skip, skip)
    neighbours = tenon.Rotary<interleaved = 1>(x, pairs, pairs)
  })";
  CHECK(GpuMismatch(text) == "");
}

}  // namespace
}  // namespace tenon::testing
