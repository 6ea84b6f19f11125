#include "tests/backends/accelerator/legalize/quantized.h"

namespace tenon::testing {
namespace {

std::string NpuWithOnly(std::string_view operators) {
  return ProfileFile(
      Format(R"({{"quantized": {{"activations": "uint8", "weights": "int8"}}, "operators": [{}]}})",
             operators));
}

// `nodes` make `e` of the activations `a` and the weights `f`.
PassRun Layer(const char* x, const char* nodes, const std::string& target) {
  return RunQuantized(
      "product_legalize_pass",
      Format("a = DQ({}, s, z)  f = DQ<axis=1>(m, ws, wz)  {}  y = Q(e, t, z)", x, nodes), target);
}

TEST_CASE("product: a bias joins its MatMul in a Gemm") {
  const char* const biased = "p = MatMul(a, f)  e = Add(p, b)";
  CHECK(Faults(Layer("rows", biased, Npu()), "matrix") == "");
  CHECK(Faults(Layer("x", biased, NpuWithOnly(R"("Gemm", "Reshape")")), "stack") == "");
  CHECK(Layer("stack", biased, Npu()).MissedAt("e") == "rows_of_a_matrix");
  const char* const shared = "p = MatMul(a, f)  k = Add(p, b)  e = Mul(k, p)";
  CHECK(Layer("rows", shared, Npu()).MissedAt("k") == "no_outside_use");
}

TEST_CASE("product: a MatMul becomes a Gemm only on a chip that lacks it") {
  const std::string chip = NpuWithOnly(R"("Gemm")");
  CHECK(Faults(Layer("rows", "e = MatMul(a, f)", chip), "unbiased") == "");
  CHECK(Layer("stack", "e = MatMul(a, f)", chip).MissedAt("e") == "rows_of_a_matrix");
  CHECK(Layer("rows", "e = MatMul(a, f)", Npu()).Unchanged());
}

TEST_CASE("product: a Gemm becomes a MatMul only on a chip that lacks it") {
  const std::string chip = NpuWithOnly(R"("Add", "MatMul")");
  const char* const two = "g = Gemm(a, f, b)  e = Gemm<transB=1>(g, f)";
  CHECK(Faults(Layer("rows", two, chip), "matmul") == "");
  CHECK(Layer("rows", two, Npu()).Unchanged());
  for (const char* gemm : {"e = Gemm<alpha=2.0>(a, f)", "e = Gemm<transA=1>(a, f)",
                           "e = Gemm(a, f, fed)", "e = Gemm<transB=1>(a, a)"})
    CHECK(Layer("rows", gemm, chip).MissedAt("e") == "plain_layer");
  CHECK(Layer("rows", "e = Gemm(a, f, b)", NpuWithOnly(R"("MatMul")")).MissedAt("e") ==
        "pieces_fit");
}

}  // namespace
}  // namespace tenon::testing
