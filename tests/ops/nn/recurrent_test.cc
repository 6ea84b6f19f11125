#include "eval/indexing.h"
#include "tests/harness/harness.h"
#include "tests/harness/run_op.h"

namespace tenon::testing {
namespace {

using Strings = std::vector<std::string>;

TEST_CASE("GRU resets either the state, or the state after the weights and their bias") {
  // With no input and identity activations the gates are their biases: z = 0, r = (1/2, 1/4).
  // The candidate's weights swap the two units of the state (4, 8), and its bias is (16, 32).
  const std::vector<Datum> inputs = {F32({1, 1, 1}, {0}),
                                     Tensor::Zeros(DType::kFloat32, {1, 6, 1}),
                                     F32({1, 6, 2}, {0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 0}),
                                     F32({1, 12}, {0, 0, 0.5, 0.25, 0, 0, 0, 0, 0, 0, 16, 32}),
                                     {},
                                     F32({1, 1, 2}, {4, 8})};
  const Attributes linear = {{"activations", Strings{"Affine", "Affine"}}};
  CHECK(Mismatch(RunOp("GRU", inputs, linear), F32({1, 1, 1, 2}, {8.0 / 4 + 16, 4.0 / 2 + 32})) ==
        "");
  CHECK(Mismatch(RunOp("GRU", inputs, linear.With({{"linear_before_reset", 1}})),
                 F32({1, 1, 1, 2}, {(8.0 + 16) / 2, (4.0 + 32) / 4})) == "");
}

TEST_CASE("a reverse pass starts at each sequence's own end") {
  // The state is a running sum.
  const Tensor one = F32({1, 1, 1}, {1});
  const std::vector<Datum> results =
      RunOpResults("RNN",
                   {F32({3, 2, 1}, {1, 10, 2, 20, 4, 40}),
                    one,
                    one,
                    {},
                    Tensor::FromInts(DType::kInt32, {2}, {3, 2})},
                   {{"direction", "reverse"}, {"activations", Strings{"Relu"}}}, 2);
  CHECK(Mismatch(results[0], F32({3, 1, 2, 1}, {7, 30, 6, 20, 4, 0})) == "");
  CHECK(Mismatch(results[1], F32({1, 2, 1}, {7, 30})) == "");
}

TEST_CASE("layout 1 only moves the batch to the front") {
  const auto random = [](const Ints& shape, uint64_t seed) {
    return Random(DType::kFloat32, shape, seed);
  };
  std::vector<Datum> inputs = {
      random({5, 3, 4}, 1), random({2, 8, 4}, 2), random({2, 8, 2}, 3), {}, {},
      random({2, 3, 2}, 4), random({2, 3, 2}, 5)};
  const Attributes both_ways = {{"direction", "bidirectional"}};
  const std::vector<Datum> expected = RunOpResults("LSTM", inputs, both_ways, 3);
  for (const int i : {0, 5, 6}) inputs[i] = Transposed(inputs[i].tensor(), {1, 0, 2});
  const std::vector<Datum> actual =
      RunOpResults("LSTM", inputs, both_ways.With({{"layout", 1}}), 3);
  CHECK(Mismatch(actual[0], Transposed(expected[0].tensor(), {2, 0, 1, 3})) == "");
  for (const int i : {1, 2}) {
    CHECK(Mismatch(actual[i], Transposed(expected[i].tensor(), {1, 0, 2})) == "");
  }
}

TEST_CASE("recurrent operators keep symbolic sizes, and find the hidden size in R") {
  CHECK(TypeOp("LSTM", {"float32[t, b, 4]", "float32[2, 20, 4]", "float32[2, 20, 5]"},
               {{"direction", "bidirectional"}},
               3) == "float32[t, 2, b, 5]; float32[2, b, 5]; float32[2, b, 5]");
  CHECK(TypeOp("GRU", {"float32[*]", "float32[*]", "float32[*]"}, {{"hidden_size", 5}}) ==
        "float32[?, 1, ?, 5]");
}

TEST_CASE("recurrent operators refuse operands that do not fit") {
  const char* x = "float32[t, 3, 4]";
  const char* w = "float32[1, 15, 4]";
  const char* r = "float32[1, 15, 5]";
  CHECK_ERROR(TypeOp("LSTM", {x, w, r}), "W must have shape [1, 20, 4]");
  CHECK_ERROR(TypeOp("GRU", {x, w, r}, {{"direction", "bidirectional"}}), "W must have shape [2,");
  CHECK_ERROR(TypeOp("GRU", {x, w, r, "float32[1, 15]"}), "B must have shape [1, 30]");
  CHECK_ERROR(TypeOp("GRU", {x, w, r, "", "", "float32[1, 2, 5]"}), "initial_h must have shape");
  CHECK_ERROR(TypeOp("GRU", {x, w, r}, {{"activations", Strings{"Tanh"}}}), "must have 2 names");
  CHECK_ERROR(TypeOp("GRU", {x, w, r}, {{"activations", Strings{"Tanh", "Gelu"}}}),
              "'Gelu' is not");
  CHECK_ERROR(TypeOp("GRU", {x, w, r}, {{"clip", -1.0}}), "'clip' must be positive");
  const Tensor one = F32({1, 1, 1}, {1});
  CHECK_ERROR(RunOp("RNN", {one, one, one, {}, Tensor::FromInts(DType::kInt32, {1}, {2})}),
              "length must be from 0 to 1, not 2");
}

}  // namespace
}  // namespace tenon::testing
