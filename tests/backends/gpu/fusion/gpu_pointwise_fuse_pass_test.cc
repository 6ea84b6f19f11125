#include "backends/gpu/fusion/grouping.h"
#include "rewrite/rewriter.h"
#include "tests/backends/gpu/fusion/fusing.h"

namespace tenon::testing {
namespace {

const std::string kPass = "gpu_pointwise_fuse_pass";

TEST_CASE("a gate over the halves of a transposed tensor is one kernel, on symbolic sizes") {
  const std::string text = R"(g (float[N,8,S] x, float[4] bias) => (y) {
    t = Transpose<perm = [0, 2, 1]>(x)
    a, b = Split<axis = 2, num_outputs = 2>(t)
    shifted = Add(a, bias)
    gate = LeakyRelu<alpha = 0.1>(b)
    y = Mul(shifted, gate)
  })";
  const PassRun run = Fused(kPass, text);
  CHECK(run.GoldenDiff("gate") == "");
  CHECK(run.Mismatch({{"S", 5}}) == "");
  const GpuRun device = RunOnGpu(text, {.passes = {{kPass}}});
  CHECK(device.mismatch == "");
  CHECK(device.launch_count == 1);
}

TEST_CASE("shape arithmetic stays outside, and a Reshape by it goes inside") {
  const std::string text = R"(g (float[N,6] x, float[N,2,3] like) => (y) {
    shape = Shape(like)
    n = Size(like)
    count = Cast<to = 1>(n)
    a = Neg(x)
    b = Reshape(a, shape)
    y = Div(b, count)
  })";
  const PassRun run = Fused(kPass, text);
  CHECK(run.Operators() == "Shape Size Cast tenon.Region");
  CHECK(run.MissedAt("count") == "not_shape_arithmetic");
  CHECK(GpuMismatch(text, {.passes = {{kPass}}}) == "");
}

TEST_CASE("an empty part of a fused Concat is skipped") {
  CHECK(
      GpuMismatch(
          "g (float[2,P] past, float[2,4] x) => (y) { a = Neg(x)  y = Concat<axis = 1>(past, a) }",
          {.sizes = {{"P", 0}}, .passes = {{kPass}}}) == "");
}

TEST_CASE("a reshape and one node are left as they are") {
  CHECK(Fused(kPass,
              "g (float[2,3] x) => (y) { a = Flatten<axis = 0>(x)  b = Neg(a)  y = Flatten(b) }")
            .Unchanged());
}

TEST_CASE("a target that tenon does not run gets no region") {
  CHECK(RunPass(kPass, "g (float[4] x) => (y) { a = Neg(x)  y = Exp(a) }").Unchanged());
}

TEST_CASE("a value that is read elsewhere is not fused, so no cycle can arise") {
  const PassRun run =
      Fused(kPass, "g (float[4,4] x) => (y) { a = Neg(x)  b = MatMul(a, a)  y = Add(a, b) }");
  CHECK(run.Unchanged());
  CHECK(run.MissedAt("a") == "no_outside_use");
}

TEST_CASE("a costly node is not computed once for each element that it is broadcast to") {
  const auto with = [](const char* op) {
    return Fused(kPass,
                 Format("g (float[8,8] x, float[8] s) => (y) {{ a = {}(s)  y = Mul(x, a) }}", op));
  };
  CHECK(with("Exp").MissedAt("a") == "no_recomputation");
  CHECK(with("Neg").Operators() == "tenon.Region");
}

TEST_CASE("reads at two places do not double at every step") {
  std::string text;
  for (int step = 0; step < 12; ++step)
    text += Format("t{0} = Transpose(v{0})  v{1} = Add(v{0}, t{0})\n", step, step + 1);
  const PassRun run = Fused(kPass, "g (float[3,3] v0) => (v12) {" + text + "}");
  CHECK(run.model().graph().node_count() == 4);
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a Dropout among the nodes does no harm") {
  CHECK(
      Fused(kPass, "g (float[4] x) => (y) { a = Neg(x)  b = Dropout(a)  y = Exp(b) }").Mismatch() ==
      "");
}

TEST_CASE("a Slice by data is not fused") {
  CHECK(Fused(kPass,
              "g (float[8] x, int64[1] s, int64[1] e) => (y) { a = Slice(x, s, e)  y = Neg(a) }")
            .MissedAt("a") == "known_sizes");
}

TEST_CASE("pointwise nodes are not fused across a border") {
  CHECK(Fused(kPass, AcrossABranch("Neg(x)", "Exp(a)")).MissedAt("a") == "same_partition");
}

TEST_CASE("a part on the host keeps the nodes on either side of it apart") {
  const auto groups_with_host_at = [](const std::string& host) {
    const auto model = Parse("g (float[4] x) => (y, z) { a = Neg(x)  z = Abs(x)  y = Exp(a) }");
    Rewriter rewriter(*model);
    rewriter.ForEachNode([&](Node& node) {
      rewriter.Rewrite(node, [&] {
        rewriter.SetPlacement(node, node.source_name() == host ? "host: asked for" : "gpu");
      });
    });
    return gpu::FindGroups(model->graph(), gpu::Core::kNone).groups.size();
  };
  CHECK(groups_with_host_at("none") == 1);
  for (const char* host : {"a", "z", "y"}) CHECK(groups_with_host_at(host) == 0);
}

TEST_CASE("a region is placed where its nodes were") {
  const std::string text = "g (float[4] x) => (y) { a = Neg(x)  b = Abs(a)  y = Exp(b) }";
  const PassRun run =
      RunPass(kPass, text, {}, {.target = "opencl", .first = {"gpu_partition_pass"}});
  CHECK(run.Operators() == "tenon.Region");
  CHECK(run.model().graph().first()->placement() ==
        Fused("gpu_partition_pass", text).model().graph().first()->placement());
}

TEST_CASE("a long chain is cut into bounded regions") {
  const PassRun run = Fused(kPass, "g (float[4] v0) => (y) {" + LongChain(33) + "}");
  CHECK(run.Operators() == "Neg tenon.Region");
  CHECK(run.MissedAt("v1") == "within_limits");
  CHECK(Fused(kPass, "g (float[4] v0) => (y) {" + LongChain(3200) + "}")
            .model()
            .graph()
            .node_count() == 100);
}

}  // namespace
}  // namespace tenon::testing
