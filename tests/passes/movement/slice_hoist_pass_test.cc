#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

PassRun Hoist(std::string_view operands, std::string_view nodes, std::string_view outputs = "y",
              const std::vector<std::string>& first = {}) {
  const std::string text = Format(R"(
    g ({}, float[64,64] w, float[64] b) => ({})
      <int64 first = {{0}}, int64 last = {{-1}}, int64 third = {{2}}, int64[1] zero = {{0}},
       int64[1] one = {{1}}, int64[1] two = {{2}}, int64[1] back = {{-1}}, int64[1] end = {{9223372036854775807}},
       int64[3] unfolded = {{70, 2, 32}}> {{ {} }})",
                                  operands, outputs, nodes);
  return RunPass("slice_hoist_pass", text, {"w", "b"}, {.target = "cpu", .first = first});
}

constexpr const char* kLayer = R"(
  n = LayerNormalization(x, b)  p = MatMul(n, w)  q = Add(p, b)  g = Gelu(q)  s = Add(g, x) )";

TEST_CASE("slice_hoist_pass: a layer computes only the token that is taken") {
  const PassRun run = Hoist("float[N,S,64] x", Format("{} y = Gather<axis=1>(s, first)", kLayer));
  CHECK(run.GoldenDiff("token") == "");
  CHECK(run.Mismatch({{"S", 5}}) == "");
  CHECK(run.Mismatch({{"S", 1}}) == "");
}

TEST_CASE("slice_hoist_pass: each way to take one position, before and after fusion") {
  for (const char* operand : {"float[N,S,64] x", "float[2,40,64] x"}) {
    for (const char* take :
         {"Gather<axis=1>(s, last)", "Gather<axis=-2>(s, back)", "Gather(s, last)",
          "Slice(s, zero, one, one)", "Slice(s, back, end, one)"}) {
      const std::string nodes = Format("{} y = {}", kLayer, take);
      for (const PassRun& run :
           {Hoist(operand, nodes), Hoist(operand, nodes + " z = Identity(y)", "z",
                                         {"fc_elementwise_add_act_fuse_pass"})}) {
        CHECK(run.Operators().starts_with("Slice"));
        CHECK(run.Mismatch({{"N", 3}, {"S", 4}}) == "");
      }
    }
  }
}

TEST_CASE("slice_hoist_pass: through moves, and both results of a norm") {
  const PassRun run = Hoist("float[64,70] x, float[70,1,64] r", R"(
    t = Transpose(x)  u = Unsqueeze(t, one)  s = Add(u, r)  n = LayerNormalization(s, b)
    p = MatMul(n, w)  a = Add(p, s)  v = Reshape(a, unfolded)  y = Gather(v, third))",
                            "y", {"skip_layernorm_fuse_pass"});
  CHECK(run.Operators() ==
        "Slice Transpose Unsqueeze Slice tenon.SkipLayerNorm MatMul Add Reshape Gather");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("slice_hoist_pass: attention keeps its keys, and one row of its mask") {
  for (const char* mask : {"float[2,1,40,40] m", "float[2,1,1,40] m"}) {
    const PassRun run =
        Hoist(Format("float[2,2,40,32] q, float[2,2,32,40] k, float[2,2,40,32] v, {}", mask), R"(
          s = MatMul(q, k)  t = Add(s, m)  p = Softmax(t)  a = MatMul(p, v)  y = Gather<axis=2>(a, third))",
              "y", {"multihead_matmul_fuse_pass"});
    CHECK(run.Operators().ends_with("Slice tenon.MultiHeadAttention Gather"));
    CHECK(run.Mismatch() == "");
  }
}

TEST_CASE("slice_hoist_pass: refusals") {
  const char* x = "float[70,64] x";
  CHECK(Hoist("float[3,64] x", "p = MatMul(x, w)  y = Gather(p, first)").MissedAt("p") ==
        "enough_work");
  CHECK(Hoist(x, "p = MatMul(x, w)  y = Gather(p, first)", "y, p").Unchanged());
  CHECK(
      Hoist(x, "p = MatMul(x, w)  y = Gather(p, first)  z = Gather(p, last)", "y, z").Unchanged());
  CHECK(Hoist(x, "p = MatMul(x, w)  y = Gather<axis=1>(p, first)").Unchanged());
  CHECK(Hoist(x, "p = MatMul(x, w)  y = Slice(p, zero, two)").Unchanged());
  CHECK(Hoist(x, "p = LayerNormalization<axis=0>(x, x)  y = Gather(p, first)").Unchanged());
  // Either operand may be broadcast.
  CHECK(Hoist("float[A,64] x, float[B,64] r", "p = Add(x, r)  y = Gather(p, last)").Unchanged());
}

}  // namespace
}  // namespace tenon::testing
