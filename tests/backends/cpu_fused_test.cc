// The kernels of operators that only passes make, at sizes that leave every tile and vector ragged.

#include "support/make_error.h"
#include "tests/backends/cpu_run.h"

namespace tenon::testing {
namespace {

// The launches after `passes`, then any difference from the evaluator's results before them.
std::string Fused(const std::vector<PassEntry>& passes, const std::string& text,
                  const Weights& weights = {}) {
  const std::unique_ptr<Model> model = ParseWithWeights(text, weights);
  const std::vector<Datum> inputs = SeededInputs(*model);
  Executor executor(CpuProgram(model->Clone(), passes, {.threads = 2}));
  return Launches(executor, inputs) +
         Mismatches(executor.Run(inputs), Reference()->Run(model->graph(), inputs));
}

TEST_CASE("attention, over several tiles and for one query") {
  for (const int queries : {1, 101}) {
    CHECK(
        Fused({{"multihead_matmul_fuse_pass"}},
              Format(
                  R"(g (float[3,{0},21] q, float[3,131,21] k, float[3,131,67] v, bool[{0},131] keep,
                             float[3,1,131] bias) => (y) <float low = {{-1e9}}> {{
                  t = Transpose<perm = [0, 2, 1]>(k) s = MatMul(q, t) a = Add(s, bias)
                  m = Where(keep, a, low) p = Softmax(m) y = MatMul(p, v) }})",
                  queries)) == "tenon.MultiHeadAttention");
  }
}

TEST_CASE("rotation, in each pairing and with each width of table") {
  const auto rotary = [](int width, const std::string& body) {
    return Fused({{"rotary_embedding_fuse_pass"}},
                 Format(R"(g (float[2,3,5,38] x, float[2,1,5,{0}] c, float[5,{0}] s) => (y)
                   <int64[1] i0 = {{0}}, int64[1] i1 = {{1}}, int64[1] i2 = {{2}}, int64[1] end = {{38}},
                    int64[1] last = {{-1}}, int64[4] flat = {{2, 3, 5, 38}}> {{ {1} }})",
                        width, body));
  };
  for (const bool interleaved : {false, true}) {
    const std::string parts =
        interleaved ? "a = Slice(x, i0, end, last, i2) b = Slice(x, i1, end, last, i2) "
                    : "a, b = Split<axis = 3, num_outputs = 2>(x) ";
    const auto join = [&](const char* second, const char* result) {
      return interleaved ? Format(R"( e = Unsqueeze(u, last) f = Unsqueeze({}, last)
                                      w = Concat<axis = 4>(e, f) {} = Reshape(w, flat) )",
                                  second, result)
                         : Format(" {} = Concat<axis = 3>(u, {}) ", result, second);
    };
    CHECK(rotary(38, parts + "u = Neg(b)" + join("a", "j") +
                         "p = Mul(x, c) q = Mul(j, s) y = Add(p, q)") == "tenon.Rotary");
    CHECK(rotary(19, parts + "p = Mul(a, c) q = Mul(b, s) u = Sub(p, q) m = Mul(a, s) " +
                         "n = Mul(b, c) v = Add(m, n)" + join("v", "y")) == "tenon.Rotary");
  }
}

TEST_CASE("a shuffle of channels, plain and between convolutions") {
  const auto between = [](int groups, const char* before, const char* after) {
    return Fused({{"shuffle_channel_detect_pass"}, {"cpu_layout_pass"}},
                 Format(R"(g (float[2,54,5,7] x, float[54,54,1,1] w) => (y)
                   <int64[5] into = {{2, {}, -1, 5, 7}}, int64[4] back = {{2, 54, 5, 7}}> {{
                     c = {} r = Reshape(c, into) t = Transpose<perm = [0, 2, 1, 3, 4]>(r)
                     s = Reshape(t, back) y = {} }})",
                        groups, before, after),
                 {"w"});
  };
  for (const int groups : {2, 3}) {
    CHECK(between(groups, "Relu(x)", "Relu(s)") == "Relu tenon.ChannelShuffle Relu");
    CHECK(between(groups, "Conv(x, w)", "Conv(s, w)") ==
          "tenon.Reorder Conv tenon.ChannelShuffle Conv tenon.Reorder");
  }
}

TEST_CASE("group normalisation") {
  for (const char* shape : {"[2,6]", "[2,6,5,7]"}) {
    CHECK(Fused({}, Format("g (float{} x, float[6] g, float[6] b) => (y) {{ "
                           "y = GroupNormalization<num_groups = 2>(x, g, b) }}",
                           shape)) == "GroupNormalization");
  }
}

}  // namespace
}  // namespace tenon::testing
