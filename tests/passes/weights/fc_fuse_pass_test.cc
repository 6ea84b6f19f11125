#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "fc_fuse_pass";

// `y = MatMul(x, w) + c`, for operands of these types.
PassRun Fuse(const char* x, const char* w, const char* c, const char* y, const char* outputs = "") {
  return RunPass(
      kPass, Format("g ({} x, {} w, {} c) => ({} y {}) {{ p = MatMul(x, w) y = Add(c, p) }}", x, w,
                    c, y, outputs));
}

TEST_CASE("a product of matrices takes in its Add and its Transposes") {
  const PassRun run = RunPass(kPass, R"(
    g (float[3,N] x, float[4,3] w, float[4] b) => (float[N,4] y) {
      xt = Transpose(x)
      wt = Transpose<perm = [1, 0]>(w)
      p = MatMul(xt, wt)
      y = Add(p, b)
    })",
                              {"w", "b"});
  CHECK(run.GoldenDiff("transposed") == "");
  CHECK(run.Mismatch({{"N", 2}}) == "");
}

TEST_CASE("a Gemm's flag flips, and its unused beta is forgotten") {
  const PassRun run = RunPass(kPass, R"(
    g (float[3,3] x, float[3,3] w, float[3,1] c) => (float[3,3] y) {
      wt = Transpose(w)
      p = Gemm<alpha = 2.0, beta = 5.0, transB = 1>(x, wt)
      y = Add(p, c)
    })");
  CHECK(run.Operators() == "Gemm");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("only a private product of float matrices becomes a Gemm") {
  CHECK(Fuse("float[3]", "float[3,4]", "float[4]", "float[4]").MissedAt("y") == "matrices");
  CHECK(Fuse("float[1,2,3]", "float[3,4]", "float[4]", "float[1,2,4]").MissedAt("y") == "matrices");
  CHECK(Fuse("float[2,3]", "float[3]", "float[2]", "float[2]").MissedAt("y") == "matrices");
  CHECK(Fuse("int32[2,3]", "int32[3,4]", "int32[4]", "int32[2,4]").MissedAt("y") == "float_type");
  CHECK(Fuse("float[N,3]", "float[3,4]", "float[2,4]", "float[2,4]").MissedAt("y") ==
        "term_fits_product");
  CHECK(Fuse("float[2,3]", "float[3,4]", "float[1,1,4]", "float[1,2,4]").MissedAt("y") ==
        "term_fits_product");
  CHECK(
      Fuse("float[2,3]", "float[3,4]", "float[4]", "float[2,4]", ", float[2,4] p").MissedAt("y") ==
      "no_outside_use");
}

TEST_CASE("a product with quantised weights stays a MatMul") {
  const PassRun run = RunPass(kPass, R"(
    g (float[2,3] x, int8[3,4] q, float step, float[4] b) => (float[2,4] y) {
      w = DequantizeLinear(q, step)
      p = MatMul(x, w)
      y = Add(p, b)
    })",
                              {"q", "step", "b"});
  CHECK(run.MissedAt("y") == "not_quantized");
}

}  // namespace
}  // namespace tenon::testing
