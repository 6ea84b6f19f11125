#include "tests/ops/math/values.h"

namespace tenon::testing {
namespace {

Attributes Equation(const char* text) { return {{"equation", text}}; }

TEST_CASE("matrix products keep symbolic sizes") {
  CHECK(TypeOp("MatMul", {"float32[b, 1, s, 8]", "float32[h, 8, t]"}) == "float32[b, h, s, t]");
  CHECK(TypeOp("MatMul", {"float32[8]", "float32[b, 8, t]"}) == "float32[b, t]");
  CHECK(TypeOp("MatMul", {"float32[k]", "float32[k]"}) == "float32[]");
  CHECK(TypeOp("MatMul", {"float32[*]", "float32[8, 4]"}) == "float32[*]");
  CHECK(TypeOp("Gemm", {"float32[*]", "float32[4, 8]"}, {{"transB", 1}}) == "float32[?, 4]");
  CHECK(TypeOp("Det", {"float32[b, n, n]"}) == "float32[b]");
}

TEST_CASE("matrix products refuse sizes that do not fit") {
  CHECK_ERROR(TypeOp("MatMul", {"float32[2, 3]", "float32[4, 2]"}), "inner sizes");
  CHECK_ERROR(TypeOp("MatMul", {"float32[2, 1]", "float32[4, 2]"}), "inner sizes");
  CHECK_ERROR(TypeOp("MatMul", {"float32[2, 1, 1]", "float32[3, 1, 1]"}), "do not broadcast");
  CHECK_ERROR(TypeOp("MatMul", {"float32[]", "float32[1]"}), "no scalars");
  CHECK_ERROR(TypeOp("Gemm", {"float32[1, 2, 3]", "float32[3, 2]"}), "A must have rank 2");
  CHECK_ERROR(TypeOp("Gemm", {"float32[1, 3]", "float32[3, 2]", "float32[4, 2]"}), "C has shape");
  CHECK_ERROR(TypeOp("Det", {"float32[2, 3]"}), "square");
}

TEST_CASE("a product over an empty axis is zero") {
  CHECK_GIVES(RunOp("MatMul", {F32({2, 0}, {}), F32({0, 1}, {})}), F32({2, 1}, {0, 0}));
  CHECK_GIVES(RunOp("Gemm", {F32({2, 0}, {}), F32({0, 1}, {}), Floats({3})}), F32({2, 1}, {3, 3}));
  CHECK_GIVES(RunOp("Einsum", {F32({2, 0}, {})}, Equation("ij->i")), Floats({0, 0}));
  CHECK_GIVES(RunOp("MatMul", {F32({0, 1, 1}, {}), F32({1, 1}, {1})}), F32({0, 1, 1}, {}));
}

TEST_CASE("integer products are exact") {
  const Tensor a = I64({1, 2}, {kMax / 3, -1});
  const Tensor b = I64({2, 1}, {3, 5});
  CHECK_GIVES(RunOp("MatMul", {a, b}), I64({1, 1}, {kMax - 6}));
  CHECK_GIVES(RunOp("Einsum", {a, b}, Equation("ij,jk")), I64({1, 1}, {kMax - 6}));
  CHECK_GIVES(RunOp("Gemm", {a, b, Integers({2})}, {{"beta", -2.0}}), I64({1, 1}, {kMax - 10}));
  CHECK_GIVES(RunOp("Gemm", {I64({1, 2}, {2, 1}), b}, {{"alpha", 0.5}}), I64({1, 1}, {5}));
}

TEST_CASE("Gemm does not read C when beta is 0") {
  CHECK_GIVES(RunOp("Gemm", {F32({1, 1}, {2}), F32({1, 1}, {3}), Floats({kNan})}, {{"beta", 0.0}}),
              F32({1, 1}, {6}));
}

TEST_CASE("MatMul broadcasts batches as Einsum does") {
  const Tensor a = Random(DType::kFloat32, {2, 1, 3, 70}, 1);
  const Tensor b = Random(DType::kFloat32, {4, 70, 5}, 2);
  CHECK_GIVES(RunOp("MatMul", {a, b}), RunOp("Einsum", {a, b}, Equation("...ij,...jk")));
  const Tensor v = Random(DType::kFloat32, {70}, 3);
  CHECK_GIVES(RunOp("MatMul", {v, b}), RunOp("Einsum", {v, b}, Equation("j,bjk")));
  CHECK_GIVES(RunOp("MatMul", {a, v}), RunOp("Einsum", {a, v}, Equation("...j,j")));
}

TEST_CASE("Det pivots, and knows singular and empty matrices") {
  CHECK_GIVES(RunOp("Det", {F32({3, 3}, {0, 2, 1, 3, 0, 0, 1, 1, 4})}), F32({}, {-21}));
  CHECK_GIVES(RunOp("Det", {F32({2, 2, 2}, {1, 2, 2, 4, 0, 1, kNan, 1})}), Floats({0, kNan}));
  CHECK_GIVES(RunOp("Det", {F32({0, 0}, {})}), F32({}, {1}));
}

TEST_CASE("Einsum reads the whole grammar") {
  const Tensor m = F32({2, 2}, {1, 2, 3, 4});
  const Tensor transposed = F32({2, 2}, {1, 3, 2, 4});
  CHECK_GIVES(RunOp("Einsum", {m}, Equation("ii")), F32({}, {5}));
  CHECK_GIVES(RunOp("Einsum", {m}, Equation(" i i -> i ")), Floats({1, 4}));
  CHECK_GIVES(RunOp("Einsum", {m}, Equation("ba")), transposed);
  CHECK_GIVES(RunOp("Einsum", {m}, Equation("aB")), transposed);
  CHECK_GIVES(RunOp("Einsum", {m}, Equation("i...")), transposed);
  CHECK_GIVES(RunOp("Einsum", {m}, Equation("...i->i")), Floats({4, 6}));
  CHECK_GIVES(RunOp("Einsum", {F32({}, {2}), m}, Equation(",ij->")), F32({}, {20}));
  CHECK_GIVES(RunOp("Einsum", {Floats({2}), m}, Equation("j,ij->i")), Floats({6, 14}));
  CHECK_GIVES(RunOp("Einsum", {m, m, m}, Equation("ij,jk,kl")), F32({2, 2}, {37, 54, 81, 118}));
}

TEST_CASE("a chain of matrices is not one loop over all of its labels") {
  const std::vector<Datum> chain(8, Tensor::Full(DType::kFloat32, {16, 16}, 0.0625));
  CHECK_GIVES(RunOp("Einsum", chain, Equation("ab,bc,cd,de,ef,fg,gh,hi")), chain[0]);
}

TEST_CASE("Einsum is typed, or refused by its fault") {
  CHECK(TypeOp("Einsum", {"float32[b, h, s, 8]", "float32[b, h, t, 8]"},
               Equation("...id,...jd->...ij")) == "float32[b, h, s, t]");
  CHECK(TypeOp("Einsum", {"float32[*]", "float32[k, 4]"}, Equation("ij,jk")) == "float32[?, 4]");
  CHECK(TypeOp("Einsum", {"float32[*]"}, Equation("...i->...")) == "float32[*]");
  const auto type = [](const char* text) {
    return TypeOp("Einsum", {"float32[2, 3]"}, Equation(text));
  };
  CHECK_ERROR(type("ij,jk"), "2 terms for 1 operands");
  CHECK_ERROR(type("i"), "has rank 2");
  CHECK_ERROR(type("ijk..."), "has rank 2");
  CHECK_ERROR(type("ii"), "diagonal");
  CHECK_ERROR(type("ij->k"), "the output's 'k'");
  CHECK_ERROR(type("ij->ii"), "the output's 'i'");
  for (const char* text : {"i1", "..ij", "...i...", "ij->i->j", "ij-i"}) {
    CHECK_ERROR(type(text), "must be letters");
  }
  CHECK_ERROR(TypeOp("Einsum", {"float32[2]", "float32[3]"}, Equation("i,i")), "do not broadcast");
}

}  // namespace
}  // namespace tenon::testing
