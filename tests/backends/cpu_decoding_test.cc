// Attention on a key/value cache, and the cache's growth from run to run.

#include "runtime/growing_tensor.h"
#include "support/make_error.h"
#include "tests/backends/cpu_run.h"

namespace tenon::testing {
namespace {

using Data = std::vector<Datum>;

std::string WithContrib(std::string_view graph) {
  return Format(R"(<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1, "tenon": 1]> {})",
                graph);
}

Tensor Int32s(Ints shape, const Ints& values) {
  return Tensor::FromInts(DType::kInt32, std::move(shape), values);
}

// The first entry of the batch has `missing` tokens too few.
std::string GroupedMismatch(int64_t queries, int64_t past, int64_t missing,
                            std::string_view attributes, std::string_view more = "") {
  const int64_t total = past + queries;
  const std::string text = Format(R"(
    g (float[2,{0},80] q, float[2,{0},40] k, float[2,{0},40] v, float[2,2,{1},20] past_k,
       float[2,2,{1},20] past_v, int32[2] last, float[460,8] cos, float[460,8] sin, int64[2,{0}] at,
       float[1,4,{0},{2}] bias, float[4] sink, float[20] q_norm, float[20] k_norm) => (y, keys, values)
      <int32 total = {{{2}}}> {{
      y, keys, values = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2{3}>(
          q, k, v, past_k, past_v, last, total{4}) }})",
                                  queries, past, total, attributes, more);
  return CpuMismatch(
      WithContrib(text),
      {.feeds = {{"last", Int32s({2}, {total - 1 - missing, total - 1})}}, .threads = 2});
}

TEST_CASE("GroupQueryAttention: prompts, single tokens, and keys in several parts") {
  for (const auto& [queries, past, missing] :
       {std::array{30, 0, 4}, {1, 0, 0}, {1, 450, 447}, {3, 230, 0}, {13, 40, 5}, {26, 330, 0}}) {
    CHECK(GroupedMismatch(queries, past, missing, "") == "");
    CHECK(GroupedMismatch(queries, past, missing,
                          ", do_rotary=1, local_window_size=21, softcap=0.5", ", cos, sin") == "");
    CHECK(GroupedMismatch(queries, past, missing, ", do_rotary=1, rotary_interleaved=1, scale=0.9",
                          R"(, cos, sin, at, bias, sink, "", "", q_norm, k_norm)") == "");
  }
  CHECK(GroupedMismatch(5, 3, 1, ", smooth_softmax=1, causal=0") == "");
}

// These take the new tokens, a mask of all tokens, and the two pasts.
constexpr std::string_view kGrouped = R"(
  g (float[B,S,32] x, int32[B,T] mask, float[B,2,P,4] past_k, float[B,2,P,4] past_v, float[200,2] cos,
     float[200,2] sin) => (y, keys, values) <int64[1] one = {1}, int32 first = {1}> {
    count = ReduceSum<keepdims=0>(mask, one)  last = Sub(count, first)
    shape = Shape<start=1>(mask)  length = Squeeze(shape)  total = Cast<to=6>(length)
    a, keys, values = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2, do_rotary=1>(
        x, "", "", past_k, past_v, last, total, cos, sin)
    y = Tanh(a) })";
constexpr std::string_view kStandard = R"(
  g (float[B,S,32] x, int32[B,T] mask, float[B,2,P,4] past_k, float[B,2,P,4] past_v, float[200,2] cos,
     float[200,2] sin) => (y, keys, values)
    <int64[4] heads = {0, 0, 8, 4}, int64[2] axes = {1, 2}, int64[1] zero = {0}> {
    start = Shape<start=2, end=3>(past_k)  end = Shape<start=1>(mask)
    rows = Slice(cos, start, end, zero)  place = ReduceSum(rows)
    moved = Add(x, place)  cut = Reshape(moved, heads)  all = Transpose<perm=[0,2,1,3]>(cut)
    q, k, v, unused = Split<axis=1, num_outputs=4>(all)
    keys = Concat<axis=2>(past_k, k)  values = Concat<axis=2>(past_v, v)
    wide = Unsqueeze(mask, axes)  flags = Cast<to=1>(wide)  logs = Log(flags)  bias = Add(logs, flags)
    turned = Transpose<perm=[0,1,3,2]>(keys)  raw = MatMul(q, turned)  scores = Add(raw, bias)
    weights = Softmax(scores)  y = MatMul(weights, values) })";

class Decoder {
 public:
  explicit Decoder(std::string_view graph)
      : model_(ParseWithWeights(WithContrib(graph), {"cos", "sin"})),
        dtype_(model_->graph().inputs()[0]->dtype()),
        executor_(CpuProgram(model_->Clone(),
                             {{"multihead_matmul_fuse_pass"}, {"runtime_context_cache_pass"}})) {}

  // Checks the step against the evaluator. The first entry of the batch sees all its tokens but
  // `hidden`. The mask ends in `spare` zeros.
  Data Step(const Data& before, int64_t tokens = 1, int64_t hidden = 0, int64_t spare = 0) {
    const Tensor none = Tensor::Zeros(dtype_, {2, 2, 0, 4});
    const Tensor keys = before.empty() ? none : before[1].tensor();
    const Tensor values = before.empty() ? none : before[2].tensor();
    const int64_t count = keys.dim(2) + tokens;
    Tensor mask = Tensor::Zeros(DType::kInt32, {2, count + spare});
    for (const int64_t row : {0, 1})
      std::fill_n(mask.mutable_data<int32_t>() + row * mask.dim(1), count, 1);
    std::fill_n(mask.mutable_data<int32_t>(), hidden, 0);
    const Data inputs = {Random(dtype_, {2, tokens, 32}, ++seed_), mask, keys, values};
    Data results = executor_.Run(inputs);
    expected_ = Reference()->Run(model_->graph(), inputs);
    CHECK(Mismatch(results[0], expected_[0], dtype_ == DType::kFloat16 ? 2e-2 : 1e-5) == "");
    return results;
  }

  const Data& expected() const { return expected_; }
  size_t plans_made() const { return executor_.plans_made(); }

 private:
  std::unique_ptr<Model> model_;
  DType dtype_;
  Executor executor_;
  Data expected_;
  uint64_t seed_ = 0;
};

bool GrewInPlace(const Data& before, const Data& after) {
  return FirstByte(before[1].tensor()) == FirstByte(after[1].tensor()) &&
         FirstByte(before[2].tensor()) == FirstByte(after[2].tensor());
}

TEST_CASE(
    "a cache that is fed back grows in place, under one plan, and old results keep their values") {
  for (const std::string_view graph : {kGrouped, kStandard}) {
    Decoder decoder(graph);
    std::vector<Data> steps = {decoder.Step({}, 5)}, expected = {decoder.expected()};
    int moves = 0;
    for (int token = 0; token < 100; ++token) {
      steps.push_back(decoder.Step(steps.back()));
      expected.push_back(decoder.expected());
      moves += GrewInPlace(steps[token], steps.back()) ? 0 : 1;
    }
    // Room doubles, so both are logarithms of the length.
    CHECK(moves <= 4);
    CHECK(decoder.plans_made() <= 8);
    for (size_t step = 0; step < steps.size(); ++step)
      CHECK(Mismatches(steps[step], expected[step]) == "");
  }
}

TEST_CASE("a float16 cache stays in float16, and grows in place") {
  constexpr std::string_view kFused = R"(
    g (float[B,S,32] x, int32[B,T] mask, float[B,2,P,4] past_k, float[B,2,P,4] past_v, float[1,1] cos,
       float[1,1] sin) => (y, keys, values) <int64[4] heads = {0, 0, 8, 4}> {
      cut = Reshape(x, heads)  all = Transpose<perm=[0,2,1,3]>(cut)
      q, k, v, unused = Split<axis=1, num_outputs=4>(all)
      keys = Concat<axis=2>(past_k, k)  values = Concat<axis=2>(past_v, v)
      y = tenon.MultiHeadAttention<q_axes="bhsd", k_axes="bhsd", v_axes="bhsd", y_axes="bhsd",
                                   steps=["Mul"]>(q, keys, values, cos) })";
  for (std::string graph : {std::string(kGrouped), std::string(kFused)}) {
    while (graph.find("float[") != std::string::npos) graph.insert(graph.find("float[") + 5, "16");
    Decoder decoder(graph);
    const Data past = decoder.Step(decoder.Step({}, 30));
    const Data last = decoder.Step(decoder.Step(past), 25);
    CHECK(GrewInPlace(past, last));
    CHECK(Mismatches(last, decoder.expected(), 2e-2) == "");
  }
}

TEST_CASE("one past is continued in several ways") {
  for (const std::string_view graph : {kGrouped, kStandard}) {
    Decoder decoder(graph);
    const Data past = decoder.Step(decoder.Step({}, 3));
    CHECK(GrewInPlace(past, decoder.Step(past)));
    const Data first = decoder.Step(past), expected_first = decoder.expected();
    const Data second = decoder.Step(past, 2), expected_second = decoder.expected();
    CHECK(GrewInPlace(past, first));
    CHECK(!GrewInPlace(past, second));
    CHECK(GrewInPlace(second, decoder.Step(second)));
    CHECK(Mismatches(first, expected_first) == "");
    CHECK(Mismatches(second, expected_second) == "");
  }
}

TEST_CASE("GroupQueryAttention: a short entry does not write into the past") {
  Decoder decoder(kGrouped);
  const Data past = decoder.Step(decoder.Step({}, 4)), expected = decoder.expected();
  const Data padded = decoder.Step(past, 1, /*hidden=*/2);
  CHECK(!GrewInPlace(past, padded));
  CHECK(Mismatches(padded, decoder.expected()) == "");
  CHECK(Mismatches(past, expected) == "");
}

TEST_CASE("GroupQueryAttention: the rows after the last token are zeros, whatever the room held") {
  Decoder decoder(kGrouped);
  const Data past = decoder.Step(decoder.Step({}, 4));
  decoder.Step(past, 6);
  const Data longer = decoder.Step(past, 1, /*hidden=*/0, /*spare=*/3);
  CHECK(Mismatches(longer, decoder.expected()) == "");
}

TEST_CASE("GroupQueryAttention: lengths that do not fit are errors, after which it runs on") {
  const auto model = ParseWithWeights(WithContrib(kGrouped), {"cos", "sin"});
  Executor executor(CpuProgram(model->Clone()));
  const auto run = [&](int64_t past, int64_t total, double flag) {
    const Tensor cache = Tensor::Zeros(DType::kFloat32, {1, 2, past, 4});
    return executor.Run(Data{Random(DType::kFloat32, {1, 1, 32}, 1),
                             Tensor::Full(DType::kInt32, {1, total}, flag), cache, cache});
  };
  CHECK_ERROR(run(3, 4, 2), "8 tokens, but there is room for 4");
  CHECK_ERROR(run(3, 6, 1), "5 past tokens, but the past has 3");
  CHECK_ERROR(run(200, 201, 1), "position 200 is outside cos_cache");
  CHECK(run(3, 4, 1)[1].tensor().dim(2) == 4);
}

TEST_CASE("ReduceSum of a mask") {
  for (const char* type : {"int32", "int64"}) {
    CHECK(CpuMismatch(Format(
              R"(g ({}[3,4,5] x) => (y, z) <int64[2] ends = {{0, 2}}, int64[1] middle = {{1}}> {{
                                  y = ReduceSum(x, ends)  z = ReduceSum<keepdims=0>(x, middle) }})",
              type)) == "");
  }
}

TEST_CASE("a cache grows along any axis, and may be read by any kernel") {
  for (const char* reader : {"Identity(x)", "Neg(all)", "Flatten(all)"}) {
    const auto model = Parse(Format(R"(
      g (float[A,B,C] past, float[D,E,F] x) => (all, y) {{ all = Concat<axis=-1>(past, x, x)  y = {} }})",
                                    reader));
    Executor executor(CpuProgram(model->Clone(), {{"runtime_context_cache_pass"}}));
    Data results = {Tensor::Zeros(DType::kFloat32, {2, 3, 0})}, expected = results;
    for (uint64_t step = 0; step < 30; ++step) {
      const Tensor x = Random(DType::kFloat32, {2, 3, 1}, step);
      results = executor.Run(Data{results[0], x});
      expected = Reference()->Run(model->graph(), Data{expected[0], x});
    }
    CHECK(Mismatches(results, expected) == "");
  }
}

}  // namespace
}  // namespace tenon::testing
