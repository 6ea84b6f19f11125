#include "tests/backends/accelerator/legalize/quantized.h"

namespace tenon::testing {
namespace {

const char* const kPass = "channel_legalize_pass";

constexpr const char* kAligned = R"({"names": ["Conv", "Gemm", "MatMul"], "limits": [
  {"limit": "channels", "multiple_of": 8}, {"limit": "output_channels", "multiple_of": 4}]},)";

TEST_CASE("channel: a chain of groups has one Pad and one Slice") {
  const PassRun run = RunQuantized(kPass, R"(
    a = DQ(x, s, z)  f = DQ<axis=0>(w, ws, wz)  c = Conv(a, f, b)  q = Q(c, t, z)
    d = DQ(q, t, z)  g = DQ(depthwise, s, sz)  e = Conv<group=3>(d, g)  r = Q(e, t, z)
    h = DQ(r, t, z)  i = MaxPool<kernel_shape=[2,2]>(h)  u = Q(i, t, z)
    j = DQ(u, t, z)  k = Conv(j, f)  y = Q(k, t, z))",
                                   Npu(R"({"names": ["Conv"], "limits": [
      {"limit": "channels", "multiple_of": 4}, {"limit": "output_channels", "multiple_of": 4}]},)"));
  CHECK(Faults(run, "chain") == "");
}

TEST_CASE("channel: matrix products") {
  for (const char* product : {"Gemm(a, f, b)", "MatMul(a, f)"}) {
    const PassRun run = RunQuantized(
        kPass, Format("a = DQ(rows, s, z)  f = DQ(m, ws, wz)  p = {}  y = Q(p, t, z)", product),
        Npu(kAligned));
    CHECK(!run.Unchanged());
    CHECK(Inexact(run) == "");
  }
}

TEST_CASE("channel: a chip with floats") {
  const Lowering setup = {
      .weights = {"w", "b", "v", "m"},
      .target = ProfileFile(
          R"(["Pad", "Relu", "Slice", {"names": ["Conv", "ConvTranspose", "Gemm"], "limits": [
        {"limit": "channels", "multiple_of": 8}, {"limit": "output_channels", "among": [4, 16]}]}])")};
  CHECK(LoweringFault(R"(
    g (float[N,3,5,5] x, float[5,3,3,3] w, float[5] b, float[5,2,2,2] v, float[7,N] a, float[3,7] m) => (y, p) {
      c = Conv(x, w, b)  r = Relu(c)  y = ConvTranspose(r, v)  p = Gemm<transA=1, transB=1>(a, m) })",
                      setup) == "");
}

TEST_CASE("channel: refusals") {
  const auto refusal = [](const char* limit, const char* text) {
    const std::string target = ProfileFile(
        Format(R"([{{"names": ["Conv"], "limits": [{{"limit": "channels", {}}}]}}])", limit));
    return Legalize(kPass, text, {.weights = {"w"}, .target = target}).MissedAt("y");
  };
  const char* const grouped =
      "g (float[1,6,2,2] x, float[2,3,1,1] w) => (y) { y = Conv<group=2>(x, w) }";
  const char* const plain = "g (float[1,6,2,2] x, float[2,6,1,1] w) => (y) { y = Conv(x, w) }";
  CHECK(refusal(R"("multiple_of": 4)", grouped) == "plain_channels");
  CHECK(refusal(R"("multiple_of": 4, "max": 7)", plain) == "allowed_size");
}

}  // namespace
}  // namespace tenon::testing
