#include "tests/passes/recurrent/projected_cell.h"

namespace tenon::testing {
namespace {

TEST_CASE("a Gemm between reshapes joins an LSTM") {
  const PassRun run = ProjectedCell{.cell = "LSTM",
                                    .body = R"(
      rows = Flatten<axis = 2>(x) ft = Transpose(f) p = Gemm<transB = 1>(rows, ft, b)
      leading = Shape<end = 2>(x) four = Constant<value_ints = [4]>()
      shape = Concat<axis = 0>(leading, four) q = Reshape<allowzero = 1>(p, shape)
      y, h, c = LSTM<hidden_size = 2, direction = "reverse">(q, w, r, biases))",
                                    .outputs = "y, h, c"}
                          .Run();
  CHECK(run.GoldenDiff("reshaped") == "");
  CHECK(run.Mismatch({{"T", 5}}) == "");
}

TEST_CASE("a Reshape to constant sizes gets the new length of a row") {
  const PassRun run = ProjectedCell{"LSTM", R"(
      p = MatMul(x, f) shape = Constant<value_ints = [-1, 1, 4]>() q = Reshape(p, shape)
      y = LSTM<hidden_size = 2>(q, w, r))"}
                          .Run();
  CHECK(run.Operators() == "Reshape LSTM");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("readers of the layer's shape do not keep it") {
  const PassRun run = ProjectedCell{.cell = "LSTM",
                                    .body = R"(
      p = MatMul(x, f) whole = Shape(p) q = Add(p, b) tail = Shape<start = -2>(q)
      t = Transpose<perm = [1, 0, 2]>(q) head = Shape<end = 1>(t)
      y = LSTM<hidden_size = 2>(t, w, r))",
                                    .depth = 5,
                                    .outputs = "y, whole, tail, head"}
                          .Run();
  CHECK(run.Operators().find("MatMul") == std::string::npos);
  CHECK(run.Mismatch({{"T", 2}}) == "");
}

TEST_CASE("a widening layer that is read elsewhere stays for that reader") {
  const PassRun run = ProjectedCell{.cell = "LSTM",
                                    .body = "p = MatMul(x, f) y = LSTM<hidden_size = 2>(p, w, r)",
                                    .outputs = "y, p"}
                          .Run();
  CHECK(!run.Unchanged());
  CHECK(run.Mismatch() == "");
}

TEST_CASE("each refusal at an LSTM is named") {
  const Refusals refusals("LSTM");
  CHECK(refusals.variable_weights == "constant_weights");
  CHECK(refusals.bottleneck == "saves_work");
  CHECK(refusals.layer_stays == "saves_work");
  CHECK(refusals.activation == "moves_steps");
  CHECK(refusals.torn_rows == "rows_stay_whole");
  CHECK(refusals.overflow == "weights_fit");
}

}  // namespace
}  // namespace tenon::testing
