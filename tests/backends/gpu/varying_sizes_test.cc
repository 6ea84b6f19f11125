// One kernel serves every size, and a cache that is fed back grows where it lies.
#include <algorithm>

#include "backends/gpu/gpu_backend.h"
#include "pass_manager/pass_manager.h"
#include "runtime/growing_tensor.h"
#include "support/make_error.h"
#include "support/text.h"
#include "tests/backends/gpu/gpu_run.h"
#include "tests/backends/gpu/recording_device.h"
#include "tests/harness/jobs.h"

namespace tenon::testing {
namespace {

using Data = std::vector<Datum>;

const std::vector<PassEntry> kFusion = {{"gpu_layout_pass"},
                                        {"gpu_row_fuse_pass"},
                                        {"gpu_epilogue_fuse_pass"},
                                        {"gpu_pointwise_fuse_pass"}};

// Runs a model on a device of its own, and checks each run against the evaluator.
class Server {
 public:
  explicit Server(std::string_view text, const std::vector<PassEntry>& passes = kFusion)
      : model_(Parse(text)), executor_(Lowered(passes)) {}

  Data Run(const Sizes& sizes, const NamedTensors& feeds = {}) {
    const Data inputs = SeededInputs(*model_, sizes, feeds);
    profile_.clear();
    device_->uploaded = device_->downloaded = 0;
    Data actual = executor_.Run(inputs, {.profile = &profile_});
    const Data expected = Reference()->Run(model_->graph(), inputs);
    for (size_t index = 0; index < expected.size(); ++index) {
      INFO(model_->graph().outputs()[index]->name());
      CHECK(Mismatch(actual[index], expected[index], 1e-4, 1e-4) == "");
    }
    return actual;
  }

  // The kernels that the sizes after the first have to compile.
  std::string NewKernels(const std::vector<std::pair<int64_t, int64_t>>& sizes) {
    std::set<std::string> seen;
    std::vector<std::string> added;
    for (const auto& [a, b] : sizes) {
      INFO(a, " by ", b);
      Run({{"A", a}, {"B", b}});
      CHECK(std::ranges::count(profile_, "opencl", &KernelTime::backend) == std::ssize(profile_));
      for (const std::string& symbol : device_->symbols) {
        if (!seen.empty() && !seen.contains(symbol))
          added.push_back(Format("{}@{}x{}", symbol.substr(0, symbol.rfind('_')), a, b));
      }
      seen = device_->symbols;
    }
    return Join(added, " ");
  }

  const RecordingDevice& device() const { return *device_; }
  Executor& executor() { return executor_; }
  bool Launched(std::string_view kernel) const {
    return std::ranges::count(profile_, kernel, &KernelTime::kernel) > 0;
  }

 private:
  std::shared_ptr<const Program> Lowered(const std::vector<PassEntry>& passes) const {
    // Filling the cache would take PoCL twice as long.
    setenv("TENON_KERNEL_CACHE", "", /*overwrite=*/0);
    std::unique_ptr<Model> model = model_->Clone();
    ManagerFor("opencl").Run(passes, *model);
    const auto open = [device = device_](const GpuOptions&) { return device; };
    return std::make_shared<Program>(std::move(model),
                                     std::vector{MakeGpuBackend("opencl", open, {})}, Reference(),
                                     ProgramOptions{.threads = 1});
  }

  std::shared_ptr<RecordingDevice> device_ = std::make_shared<RecordingDevice>();
  std::unique_ptr<Model> model_;
  Executor executor_;
  std::vector<KernelTime> profile_;
};

// Some are 1, whole vectors or tiles, equal to each other, or equal to a fixed size.
const std::vector<std::pair<int64_t, int64_t>> kSizes = {
    {3, 7}, {1, 2}, {2, 1}, {4, 4}, {8, 8}, {2, 64}, {5, 33}, {16, 3}, {3, 3}, {2, 129}};

TEST_CASE("kernels that move and gather serve every size") {
  Server server(R"(g (float[A, B, 8] x, float[A, 1, 8] r, float[A, B] m, float[5, 8] t)
      => (y1, y2, y3, y4, y5, y6, y7, y8)
      <int64[4] heads = {0, 0, 2, 4}, int64[1] end = {-1}, int64[1] far = {-9999}, int64[1] one = {1},
       int64[6] pads = {0, 2, 0, 0, 1, 0}, int64[3] times = {1, 2, 1}, int64 axis = {1}, int64 zero = {0},
       int64 five = {5}> {
      a = Add(x, r)  b = Reshape(a, heads)  y1 = Transpose<perm = [0, 2, 1, 3]>(b)
      y2 = Transpose<perm = [0, 2, 1]>(x)
      c = Slice(x, end, far, one, end)  d = Neg(x)  e = Concat<axis = 1>(c, r, d)  y3 = Abs(e)
      f = Pad(x, pads)  y4 = Pad<mode = "wrap">(f, pads)
      y5 = Tile(x, times)
      s = Shape(x)  n = Gather(s, axis)  nf = Cast<to = 1>(n)  y6 = Mul(m, nf)
      ms = Cast<to = 7>(m)  shifted = Add(ms, n)  index = Mod(shifted, five)  y7 = Gather(t, index)
      y8 = Trilu(m, n) })");
  CHECK(server.NewKernels(kSizes) == "");
  server.Run({{"A", 1}, {"B", 1}});
  server.Run({{"A", 0}, {"B", 3}});
}

TEST_CASE("reductions and products serve every size, but for one row") {
  Server server(R"(g (float[A, B, 8] x, float[8] g, float[8, 12] w, float[A, B] m)
      => (y1, y2, y3, y4, y5, y6) <int64[1] one = {1}, int64 axis = {1}> {
      y1 = LayerNormalization(x, g)
      y2 = ReduceMean(x, one)
      y3 = ArgMax<axis = 1>(m)
      y4 = CumSum<reverse = 1>(m, axis)
      p = MatMul(x, w)  y5 = Transpose<perm = [1, 0, 2]>(p)
      k = Transpose<perm = [0, 2, 1]>(x)  s = MatMul(x, k)  t = Softmax(s)  y6 = MatMul(t, x) })");
  CHECK(server.NewKernels(kSizes) == "product@2x1 product@2x1");
  server.Run({{"A", 1}, {"B", 1}});
  server.Run({{"A", 0}, {"B", 2}});
}

TEST_CASE("windows and recurrences serve every size") {
  Server server(
      R"(g (float[2, 4, A, B] x, float[8, 4, 3, 3] w, float[8, 1, 3, 3] d, float[A, B, 4] s,
                      float[1, 12, 4] u, float[1, 12, 4] r) => (y1, y2, y3, y4)
      <float[4] scales = {1, 1, 2, 2}> {
      c = Conv<pads = [1, 1, 1, 1]>(x, w)  e = Conv<group = 8, strides = [2, 2], auto_pad = "SAME_UPPER">(c, d)
      y1 = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(e)
      y2 = Resize<mode = "linear">(x, "", scales)
      y3 = ConvTranspose<strides = [2, 2]>(c, w)
      y4 = GRU<hidden_size = 4>(s, u, r) })");
  CHECK(server.NewKernels(kSizes) == "");
}

TEST_CASE("sizes that may broadcast are right whether they do or not") {
  Server server("g (float[A, 4] x, float[B, 4] z) => (y) { y = Add(x, z) }");
  for (const auto& [x, z] : {std::pair(3, 3), {1, 3}, {3, 1}, {1, 1}}) {
    server.Run(
        {}, {{"x", Random(DType::kFloat32, {x, 4}, 1)}, {"z", Random(DType::kFloat32, {z, 4}, 2)}});
  }
}

TEST_CASE("a transposition of an axis that happens to have one entry is a view") {
  Server server(
      "g (float[A, B, 2, 4] x) => (y) { t = Transpose<perm = [0, 2, 1, 3]>(x)  y = Neg(t) }", {});
  for (const int64_t length : {1, 3}) {
    server.Run({{"B", length}});
    CHECK(server.Launched("transpose") == (length > 1));
  }
}

constexpr const char* kCache = R"(g (float[2, 3, P, 4] past, float[2, 3, S, 4] x) => (present, y) {
    k = Neg(x)  present = Concat<axis = 2>(past, k)  y = ReduceSumSquare(present) })";
constexpr size_t kEntryBytes = size_t{2} * 3 * 4 * sizeof(float);

Tensor Step(Server& server, const Tensor& past, int64_t count = 1) {
  return server.Run({{"S", count}}, {{"past", past}})[0].tensor();
}

TEST_CASE("a cache that is fed back crosses to and from the device only as its new entries") {
  Server server(kCache);
  Tensor cache = Step(server, Step(server, Tensor::Allocate(DType::kFloat32, {2, 3, 0, 4}), 5));
  const size_t kernels = server.device().symbols.size();
  int moves = 0;
  for (int token = 0; token < 64; ++token) {
    const int64_t count = token == 30 ? 3 : 1;
    cache = Step(server, cache, count);
    CHECK(server.device().uploaded == count * kEntryBytes);
    CHECK(server.device().downloaded == count * kEntryBytes + sizeof(float));
    moves += server.Launched("carry_over");
  }
  CHECK(moves == 2);
  CHECK(server.device().symbols.size() == kernels);
  CHECK(server.executor().plans_made() <= 8);
}

TEST_CASE("a decoder's plan grows with its views, known values, host steps and transfers") {
  Server server(R"(g (float[2, 3, P, 4] past, float[2, 3, S, 4] x, float[T] mask)
      => (present, y1, y2, y3, y4, y5) <int64 zero = {0}, int64 one = {1}, int64[1] flat = {-1},
                                        int64[1] from = {-4}, int64[1] to = {9999}> {
      present = Concat<axis = 2>(past, x)
      n = Size(mask)  seen = Range(zero, n, one)  f = Cast<to = 1>(seen)  y1 = Mul(f, mask)
      row = Reshape(present, flat)  tail = Slice(row, from, to)  y2 = Neg(tail)
      t = Transpose<perm = [2, 0, 1, 3]>(present)  y3 = Abs(t)
      d = Cast<to = 11>(y3)  e = Sqrt(d)  h = Cast<to = 1>(e)  y4 = Add(h, t)
      y5 = Softmax<axis = 2>(present) })",
                {});
  Tensor cache = Random(DType::kFloat32, {2, 3, 9, 4}, 1);
  for (int64_t total = 10; total < 50; ++total)
    cache = server.Run({{"S", 1}, {"T", total}}, {{"past", cache}})[0].tensor();
  CHECK(server.executor().plans_made() <= 4);
}

TEST_CASE("a slice of a cache is right as it turns from a view to a kernel and back") {
  Server server(R"(g (float[P] past, float[S] x) => (present, y)
      <int64[1] from = {-4}, int64[1] to = {9999}> {
      present = Concat<axis = 0>(past, x)  tail = Slice(present, from, to)  y = Neg(tail) })",
                {});
  Tensor cache = Random(DType::kFloat32, {70}, 1);
  for (int token = 0; token < 10; ++token)
    cache = server.Run({{"S", 1}}, {{"past", cache}})[0].tensor();
}

TEST_CASE("a plan grows with a cache that stays on the device, and its faults name the new sizes") {
  Server server(R"(g (float[2, P, 4] past, float[2, 1, 4] x, int64[1] at) => (present, y) {
      present = Concat<axis = 1>(past, x)  y = Gather<axis = 1>(present, at) })");
  Executor& executor = server.executor();
  std::vector<Located> results = {{Random(DType::kFloat32, {2, 20, 4}, 1)}};
  const auto step = [&](const Tensor& x, int64_t at) {
    results = executor.RunInPlace(
        std::vector<Located>{results[0], {x}, {Tensor::FromInts(DType::kInt64, {1}, Ints{at})}});
  };
  for (int64_t past = 20; past < 30; ++past) {
    const Tensor x = Random(DType::kFloat32, {2, 1, 4}, past);
    step(x, past);
    executor.ToHost(results[1]);
    CHECK(Mismatch(results[1].host, x) == "");
  }
  CHECK_THROWS_WITH(step(Random(DType::kFloat32, {2, 1, 4}, 0), 31),
                    doctest::Contains("an axis of size 31"));
  CHECK(executor.plans_made() == 2);
}

TEST_CASE("grouped-query attention extends its cache in place, unless it writes inside the past") {
  Server server(R"(<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
    g (float[2, S, 24] x, float[2, 1, P, 8] k, float[2, 1, P, 8] v, int32[2] last, bool[T] mask)
        => (keys, values, y) {
      count = Size(mask)  total = Cast<to = 6>(count)
      y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1>
          (x, "", "", k, v, last, total) })");
  Data caches = {Random(DType::kFloat32, {2, 1, 2, 8}, 1),
                 Random(DType::kFloat32, {2, 1, 2, 8}, 2)};
  std::set<size_t> traffic;
  for (int64_t past = 2; past < 12; ++past) {
    const bool padded = past == 7;
    const Tensor last = Tensor::FromInts(DType::kInt32, {2}, Ints{past, padded ? 3 : past});
    caches = server.Run({{"S", 1}, {"T", past + 1}},
                        {{"k", caches[0].tensor()}, {"v", caches[1].tensor()}, {"last", last}});
    const bool in_place = past > 3 && !padded && past != 8;
    CHECK(server.Launched("carry_cache") == !in_place);
    if (in_place) traffic.insert(server.device().uploaded + server.device().downloaded);
  }
  CHECK(traffic.size() == 1);
}

TEST_CASE("a cache on a device may be continued twice, by another executor, or after a change") {
  Server server(kCache), other(kCache);
  const Tensor first = Step(server, Random(DType::kFloat32, {2, 3, 2, 4}, 1));
  std::fill_n(reinterpret_cast<float*>(Tensor(first).mutable_bytes()), 4, 9.0F);
  const Tensor past = Step(server, first);
  const Tensor left = Step(server, past, 2), right = Step(server, past, 3);
  CHECK(FirstByte(left) == FirstByte(past));
  CHECK(FirstByte(right) != FirstByte(past));
  Step(server, right);
  Step(server, Step(other, Step(server, left)));
  Step(server, left, 0);

  const Tensor x = Random(DType::kFloat32, {2, 3, 1, 4}, 2);
  std::vector<Located> results = server.executor().RunInPlace(std::vector<Located>{{past}, {x}});
  results = server.executor().RunInPlace(std::vector<Located>{results[0], {x}});
  server.executor().ToHost(results[0]);
  const auto fed = [&](const Tensor& cache) {
    return server.Run({}, {{"past", cache}, {"x", x}})[0].tensor();
  };
  CHECK(Mismatch(results[0].host, fed(fed(past))) == "");
}

}  // namespace
}  // namespace tenon::testing
