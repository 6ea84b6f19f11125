#include <cmath>

#include "tests/harness/harness.h"
#include "tests/harness/run_op.h"

namespace tenon::testing {
namespace {

TEST_CASE("masked keys add nothing, whatever their values hold") {
  const Tensor zeros = F32({1, 1, 2, 1}, {0, 0});
  const Tensor mask = Tensor::FromInts(DType::kBool, {2, 2}, {1, 0, 0, 0});
  CHECK(Mismatch(RunOp("Attention", {zeros, zeros, F32({1, 1, 2, 1}, {3, NAN}), mask}),
                 F32({1, 1, 2, 1}, {3, 0})) == "");
}

TEST_CASE("a short mask hides the last keys, but one of length 1 broadcasts") {
  const auto mean_value = [](int64_t mask_length) {
    return RunOp("Attention",
                 {F32({1, 1, 1, 1}, {0}), F32({1, 1, 3, 1}, {0, 0, 0}),
                  F32({1, 1, 3, 1}, {2, 4, 9}), Tensor::Zeros(DType::kFloat32, {1, mask_length})})
        .DoubleAt(0);
  };
  CHECK(mean_value(2) == doctest::Approx(3));
  CHECK(mean_value(1) == doctest::Approx(5));
}

TEST_CASE("Attention unpacks heads and keeps symbolic sizes") {
  const Attributes heads = {{"q_num_heads", 4}, {"kv_num_heads", 2}};
  CHECK(TypeOp("Attention", {"float32[b, s, 32]", "float32[b, t, 16]", "float32[b, t, 6]"}, heads,
               4) ==
        "float32[b, s, 12]; float32[b, 2, t, 8]; float32[b, 2, t, 3]; float32[b, 4, s, t]");
  const char* token = "float32[b, 2, 1, 8]";
  const char* past = "float32[b, 2, p, 8]";
  CHECK(TypeOp("Attention", {token, token, token, "", past, past}, {}, 2) ==
        "float32[b, 2, 1, 8]; float32[b, 2, p + 1, 8]");
  CHECK(TypeOp("Attention", {"float32[*]", "float32[*]", "float32[*]"}) == "float32[*]");
}

TEST_CASE("Attention refuses operands that do not fit") {
  const char* q = "float32[1, 4, 5, 8]";
  const char* three_heads = "float32[1, 3, 5, 8]";
  const char* packed = "float32[1, 5, 8]";
  CHECK_ERROR(TypeOp("Attention", {q, "float32[1, 4, 5, 7]", q}), "K must have shape");
  CHECK_ERROR(TypeOp("Attention", {q, q, "float32[1, 4, 6, 8]"}), "V must have shape");
  CHECK_ERROR(TypeOp("Attention", {q, three_heads, three_heads}), "4, is not a multiple of 3");
  CHECK_ERROR(TypeOp("Attention", {q, q, q, "bool[5, 6]"}), "the mask, of shape [5, 6]");
  CHECK_ERROR(TypeOp("Attention", {q, q, q, "bool[2, 5]"}), "the mask, of shape [2, 5]");
  CHECK_ERROR(TypeOp("Attention", {q, q, q, "", q}), "must be given together");
  CHECK_ERROR(TypeOp("Attention", {packed, packed, packed}), "'q_num_heads' is needed");
}

TEST_CASE("RotaryEmbedding refuses caches and positions that do not fit") {
  const Tensor x = F32({1, 1, 1, 2}, {1, 2});
  const Tensor cache = F32({1, 1}, {1});
  CHECK_ERROR(RunOp("RotaryEmbedding", {x, cache, cache, I64({1, 1}, {1})}),
              "position 1 is outside");
  CHECK_ERROR(TypeOp("RotaryEmbedding", {x, "float32[9, 2]", "float32[9, 2]", "int64[1, 1]"}),
              "cos_cache must have shape [?, 1]");
  CHECK_ERROR(
      TypeOp("RotaryEmbedding", {x, "float32[*]", "float32[*]"}, {{"rotary_embedding_dim", 4}}),
      "a head has size 2");
}

}  // namespace
}  // namespace tenon::testing
