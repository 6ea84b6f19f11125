#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "matmul_affine_fuse_pass";

// Every size is 4, so that a mistaken axis or flag gives other numbers rather than an error.
PassRun Fuse(const std::string& body, const char* target = "onnx") {
  return RunPass(kPass,
                 Format(R"(
    g (float[4,4] x, float[N,4,4] cube, float[4] live, float[4,4] w, float[4] b, float[4] s,
       float[4,1] column) => (float[?] flat)
        <float two = {{2}}, float zero = {{0}}, float[4] negative = {{-1, -1, -1, -1}},
         int64[1] all = {{-1}}> {{
      {}
      flat = Reshape(y, all)
    }})",
                        body),
                 {"w", "b", Positive("s"), Positive("column")}, {.target = target});
}

TEST_CASE("BatchNormalization on both sides of a Gemm goes into it") {
  const PassRun run = Fuse(R"(
    p = BatchNormalization(x, s, b, b, s)
    g = Gemm<alpha = 0.5, beta = 2.0, transB = 1>(p, w, b)
    y = BatchNormalization(g, s, b, b, s))");
  CHECK(run.GoldenDiff("gemm") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("a batched MatMul keeps its Add") {
  const PassRun run = Fuse("p = Sub(cube, b) m = MatMul(p, w) a = Add(b, m) y = Div(a, s)");
  CHECK(run.GoldenDiff("batched") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("alpha, beta and the transposes are carried through every step") {
  const auto check = [](const std::string& body) {
    CAPTURE(body);
    const PassRun run = Fuse(body);
    CHECK(run.model().graph().node_count() == 2);
    CHECK(run.Mismatch() == "");
  };
  for (const char* flags : {"alpha = 0.5, beta = 3.0", "transB = 1, alpha = -2.0", "transA = 1"}) {
    for (const char* c : {"", ", b", ", two"}) {
      for (const char* step : {"Mul(g, s)", "Sub(b, g)", "BatchNormalization(g, s, b, b, s)"})
        check(Format("g = Gemm<{}>(x, w{}) y = {}", flags, c, step));
      const char* along = flags == std::string_view("transA = 1") ? "column" : "s";
      for (const char* op : {"Mul", "Add"})
        check(Format("p = {}(x, {}) y = Gemm<{}>(p, w{})", op, along, flags, c));
    }
  }
  check("m = MatMul(x, w) y = BatchNormalization(m, s, b, b, s)");
  check("m = MatMul(cube, w) y = Mul(m, s)");
  check("p = Div(cube, s) y = MatMul(p, w)");
}

TEST_CASE("a step along the rows stays") {
  for (const char* body :
       {"m = MatMul(cube, w) y = BatchNormalization(m, s, b, b, s)",
        "m = MatMul(x, w) y = Mul(m, column)", "g = Gemm(x, w, column) y = Mul(g, s)",
        "p = BatchNormalization(x, s, b, b, s) y = Gemm<transA = 1>(p, w)"}) {
    CHECK(Fuse(body).MissedAt("y") == "per_channel");
  }
}

TEST_CASE("a step stays unless everything is constant, finite and private") {
  CHECK(Fuse("p = Add(cube, b) y = MatMul(p, w)").MissedAt("y") == "bias_takes_shift");
  CHECK(Fuse("g = Gemm(x, w, live) y = Mul(g, s)").MissedAt("y") == "constant_weights");
  CHECK(Fuse("g = Gemm(x, w) y = Div(g, zero)").MissedAt("y") == "fits_type");
  CHECK(Fuse("g = Gemm(x, w) r = Mul(g, s) y = Max(g, r)").MissedAt("r") == "no_outside_use");
  const auto before = [](const char* norm) { return Fuse(Format("g = Gemm(x, w) {}", norm)); };
  CHECK(before("y = BatchNormalization(g, s, b, live, s)").MissedAt("y") == "constant_statistics");
  CHECK(before("y = BatchNormalization(g, s, b, b, negative)").MissedAt("y") ==
        "positive_variance");
  CHECK(before("y, m, v = BatchNormalization<training_mode = 1>(g, s, b, b, s)").MissedAt("y") ==
        "inference_mode");
}

TEST_CASE("the scale of a spelt-out normalisation stays, unless the model is to be run") {
  const char* body = "r = Sqrt(s) n = Div(cube, r) k = Div(n, cube) p = Mul(k, s) y = MatMul(p, w)";
  CHECK(Fuse(body).MissedAt("y") == "not_end_of_formula");
  CHECK(Fuse(body, "cpu").Operators() == "Sqrt Div Div MatMul Reshape");
}

TEST_CASE("large shared weights are not copied") {
  const PassRun run = RunPass(kPass, R"(
    g (int64[2] ids, float[160,160] w) => (float[2,160] y) {
      e = Gather(w, ids)
      m = MatMul(e, w)
      y = Neg(m)
    })",
                              {"w"});
  CHECK(run.MissedAt("y") == "unshared_weights");
}

TEST_CASE("a step stays if large terms would then have to cancel") {
  const auto run = [](const char* body) {
    return RunPass(kPass, Format(R"(
      g (float[3,2] x) => (float[3,2] y)
          <float[2,2] w = {{1, 0, 0, 1}}, float centre = {{-37.77}}, float gain = {{1000}}> {{ {} }})",
                                 body));
  };
  CHECK(run("p = Add(x, centre) q = Mul(p, gain) y = MatMul(q, w)").MissedAt("y") ==
        "no_cancellation");
  CHECK(run("p = Add(x, centre) q = MatMul(p, w) y = Mul(q, gain)").MissedAt("y") ==
        "no_cancellation");
  CHECK(run("p = Gemm(x, w, centre) y = Mul(p, gain)").MissedAt("y") == "no_cancellation");
}

TEST_CASE("a shift that float16 would round stays before a product that has no bias") {
  const PassRun run = RunPass("matmul_affine_fuse_pass", R"(
      g (float16[3,2] x, float16[2] shift, float16[2,2] w) => (float16[3,2] y) {
        p = Add(x, shift)
        y = MatMul(p, w)
      })",
                              {"w", {"shift", 20, 22}});
  CHECK(run.MissedAt("y") == "bias_takes_shift");
}

TEST_CASE("a large bias that is taken away again rounds, so both stay") {
  for (const char* layer : {"g = Gemm(x, w, large)", "m = MatMul(x, w) g = Add(m, large)"}) {
    const PassRun run = RunPass("matmul_affine_fuse_pass", Format(R"(
      g (float[3,2] x) => (float[3,2] y) <float[2,2] w = {{1, 2, 3, 4}}, float large = {{12582912}}> {{
        {}
        y = Sub(g, large)
      }})",
                                                                  layer));
    CHECK(run.MissedAt("y") == "bias_takes_shift");
  }
}

}  // namespace
}  // namespace tenon::testing
